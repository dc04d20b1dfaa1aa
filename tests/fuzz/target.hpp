#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile::testing {

struct Target {
    /// Must return for any input, and soon.
    void (*run)(std::string_view input);
    /// Sound inputs to start from.
    std::vector<std::string> (*seeds)();
};

extern const Target file_target;
extern const Target seastreamer_target;
extern const Target envelope_target;
extern const Target pipe_line_target;

inline void insist(bool condition, const char* what) {
    if (condition) return;
    (void)std::fprintf(stderr, "not so: %s\n", what);
    std::abort();
}

}  // namespace streamfile::testing
