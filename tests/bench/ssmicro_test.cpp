#include "tests/support/tool_fixture.hpp"

namespace streamfile::testing {
namespace {

using Ssmicro = ToolTest;

// The benchmarks of the C interface are left out, because they always write for many seconds.
TEST_F(Ssmicro, TheBenchmarksOfTheLibrarysPartsRunToTheirEnd) {
    const Finished finished =
        run({built("bench/ssmicro"), "--benchmark_min_time=0.001", "--benchmark_filter=-^c_"});
    EXPECT_EQ(finished.status, 0) << finished.err;
    for (const char* name : {"encode_block", "dispatch/in_batches", "fire_and_schedule"}) {
        EXPECT_THAT(finished.out, ::testing::HasSubstr(name));
    }
}

}  // namespace
}  // namespace streamfile::testing
