#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile::testing {

struct Target {
    /// Runs the target on one input. It must return promptly, whatever the input is.
    void (*run)(std::string_view input);
    /// Returns valid inputs for the fuzzer to start from.
    std::vector<std::string> (*seeds)();
};

extern const Target file_target;
extern const Target replica_target;
extern const Target seastreamer_target;
extern const Target envelope_target;
extern const Target pipe_line_target;

inline void insist(bool condition, const char* what) {
    if (condition) return;
    (void)std::fprintf(stderr, "not so: %s\n", what);
    std::abort();
}

}  // namespace streamfile::testing
