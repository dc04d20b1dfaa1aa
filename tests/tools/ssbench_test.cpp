#include "tests/tools/tool_test.hpp"

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

namespace streamfile::testing {
namespace {

using ::testing::ContainsRegex;

class Ssbench : public ToolTest {
protected:
    [[nodiscard]] Command ssbench(Words flags) const {
        flags.insert(flags.begin(), {built("bench/ssbench"), dir.path()});
        return flags;
    }

    void TearDown() override { EXPECT_TRUE(std::filesystem::is_empty(dir.path())); }
};

TEST_F(Ssbench, JsonHasOneMedianForEachWorkAndSystem) {
    const Finished finished = run(ssbench({"--size", "3M", "--runs", "3", "--json"}));
    expect_ended(finished, 0);
    const auto report = nlohmann::json::parse(finished.out);
    Words measured;
    for (const auto& result : report.at("results")) {
        measured.push_back(result.value("work", "") + " " + result.value("system", ""));
        std::vector<double> runs = result.at("runs");
        std::ranges::sort(runs);
        EXPECT_EQ(result.at("median"), runs.at(1));
        EXPECT_EQ(result.at("unit"), "MiB/s");
    }
    EXPECT_EQ(measured, (Words{"append-bulk streamfile", "append-bulk raw", "scan-cold streamfile",
                               "scan-cold raw", "scan-warm streamfile", "scan-warm raw"}));
}

TEST_F(Ssbench, TheTableNamesTheIoPath) {
    const Finished finished = run(ssbench({"--size", "1M", "--runs", "1", "--io", "plain"}));
    expect_ended(finished, 0);
    EXPECT_THAT(finished.out, ContainsRegex("\nappend-bulk +streamfile +plain calls +[0-9]+ "));
}

TEST_F(Ssbench, AnInterruptionLeavesNoFiles) {
    Child running{ssbench({"--size", "4M", "--runs", "1000000"})};
    // Its directory appears only once it catches signals.
    for (int wait = 0; wait < 60'000 && std::filesystem::is_empty(dir.path()); ++wait) {
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    running.signal(SIGINT);
    expect_ended(running.wait(), 1, {"interrupted"});
}

TEST_F(Ssbench, RefusesWhatItCannotMeasure) {
    expect_ended(run(ssbench({"--size", "1000000T"})), 1, {"free", "--size"});
    expect_ended(run(ssbench({"--size", "0"})), 2, {"--size"});
    expect_ended(run(ssbench({"--runs", "0"})), 2, {"--runs"});
    expect_ended(run({built("bench/ssbench"), dir / "missing"}), 1, {"missing", "No such file"});
}

}  // namespace
}  // namespace streamfile::testing
