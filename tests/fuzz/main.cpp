// libFuzzer's entry points. FUZZ_TARGET names the target, and FUZZ_SEEDS a folder for its seeds.

#include "tests/fuzz/target.hpp"

#include <cstdint>
#include <fstream>
#include <map>

namespace {

using namespace streamfile::testing;

const Target* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these names are libFuzzer's.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    const std::map<std::string, const Target*> targets{{"file", &file_target},
                                                       {"replica", &replica_target},
                                                       {"seastreamer", &seastreamer_target},
                                                       {"envelope", &envelope_target},
                                                       {"pipe_line", &pipe_line_target}};
    const char* const name = std::getenv("FUZZ_TARGET");
    insist(name != nullptr && targets.contains(name),
           "FUZZ_TARGET is file, replica, seastreamer, envelope or pipe_line");
    chosen = targets.at(name);
    if (const char* const folder = std::getenv("FUZZ_SEEDS")) {
        int count = 0;
        for (const std::string& seed : chosen->seeds()) {
            std::ofstream out{std::string{folder} + "/seed-" + std::to_string(++count)};
            insist(static_cast<bool>(out << seed << std::flush), "FUZZ_SEEDS can be written to");
        }
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    chosen->run({reinterpret_cast<const char*>(data), size});
    return 0;
}
// NOLINTEND(readability-identifier-naming)
