#include "tests/support/tool_fixture.hpp"

#include <algorithm>
#include <csignal>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

namespace streamfile::testing {
namespace {

using ::testing::ContainsRegex;

class Ssbench : public ToolTest {
protected:
    [[nodiscard]] Command ssbench(Words flags, const Words& command = {}) const {
        flags.insert(flags.begin(), dir.path());
        flags.insert(flags.begin(), command.begin(), command.end());
        flags.insert(flags.begin(), built("bench/ssbench"));
        return flags;
    }

    [[nodiscard]] nlohmann::json results(const Words& command, Words flags) const {
        flags.insert(flags.end(), {"--size", "3M", "--json"});
        const Finished finished = run(ssbench(flags, command));
        expect_ended(finished, 0);
        return nlohmann::json::parse(finished.out).at("results");
    }

    void TearDown() override { EXPECT_TRUE(std::filesystem::is_empty(dir.path())); }
};

TEST_F(Ssbench, JsonHasOneMedianForEachWorkAndSystem) {
    std::map<std::string, Words> systems;
    std::map<std::string, std::set<std::string>> units;
    for (const auto& result : results({}, {"--runs", "3", "--duration", "20ms"})) {
        systems[result.at("work")].push_back(result.at("system"));
        units[result.at("work")].insert(result.value("unit", ""));
        std::vector<double> runs = result.at("runs");
        std::ranges::sort(runs);
        EXPECT_EQ(result.at("median"), runs.at(1));
        EXPECT_EQ(result.contains("p99"), result.at("unit") == "us");
    }
    for (const char* work : {"append-bulk", "append-large", "append-written", "append-durable",
                             "append-durable-16", "scan-warm", "scan-cold", "scan-lone",
                             "deliver-json", "tail-latency", "reader-spin", "timers"}) {
        EXPECT_EQ(systems[work], (Words{"streamfile", "raw"})) << work;
        EXPECT_EQ(units[work].size(), 1U) << work;
    }
    EXPECT_EQ(systems["hash-warm"], Words{"raw"});
    EXPECT_EQ(units["deliver-raw"], units["scan-warm"]);
}

TEST_F(Ssbench, CompareAddsThePeersOrSaysHowToGetThem) {
    const Words flags{"--runs",    "1",         "--duration", "20ms",
                      "--threads", "2",         "--work",     "append-bulk",
                      "--work",    "scan-cold", "--work",     "append-durable"};
    if (!STREAMFILE_HAS_PEERS) {
        return expect_ended(run(ssbench(flags, {"compare"})), 2, {"-Dpeers=true"});
    }
    std::map<std::string, Words> systems;
    for (const auto& result : results({"compare"}, flags)) {
        systems[result.at("work")].push_back(result.at("system"));
    }
    const Words all{"streamfile", "rocksdb", "sqlite", "lmdb", "raw"};
    EXPECT_EQ(systems, (std::map<std::string, Words>{
                           {"append-bulk", all}, {"append-durable", all}, {"scan-cold", all}}));
}

TEST_F(Ssbench, SharingWakesEveryWaiterAndKeepsEveryWritersRecords) {
    std::map<std::string, std::set<std::string>> settings;
    for (const auto& result : results({"sharing"}, {"--runs", "1", "--duration", "20ms"})) {
        settings[result.at("work")].insert(result.at("setting"));
        EXPECT_GT(result.at("median"), 0) << result;
    }
    EXPECT_EQ(settings["shared-append"].size(), 5U);
    for (const char* work : {"least-share", "waiter-cpu", "wake-latency"}) {
        EXPECT_EQ(settings[work].size(), 2U) << work;
    }
}

TEST_F(Ssbench, GrowthGivesEachCostAtTwoSizesAndTwoNumbersOfKeys) {
    std::map<std::string, std::set<std::string>> settings;
    for (const auto& result : results({"growth"}, {"--keys", "2000", "--duration", "10ms"})) {
        settings[result.at("work")].insert(result.value("setting", ""));
        EXPECT_GT(result.at("median"), 0) << result;
    }
    for (const char* work : {"memory", "open-killed", "open-closed", "seek-time", "read-key"}) {
        EXPECT_EQ(settings[work].size(), 4U) << work;
    }
    for (const char* work : {"one-key-read", "one-key-memory", "worst-append", "append-reads",
                             "compact-stall", "commit-memory", "value-read", "value-write"}) {
        EXPECT_FALSE(settings[work].empty()) << work;
    }
}

TEST_F(Ssbench, SubscriptionsMeasuresEachSettingAndEachPeerThatIsThere) {
    const Finished finished = run(
        ssbench({"--size", "8M", "--keys", "2000", "--runs", "1", "--duration", "20ms", "--json"},
                {"subscriptions"}));
    ASSERT_EQ(finished.status, 0) << finished.err;
    const auto report = nlohmann::json::parse(finished.out);
    std::map<std::string, std::set<std::string>> rows;
    for (const auto& result : report.at("results")) {
        rows[result.at("work")].insert(result.value("setting", result.at("system")));
        EXPECT_GT(result.at("median"), 0) << result;
    }
    for (const char* work : {"app-threads", "app-memory", "key-latency", "settlement-bytes"}) {
        EXPECT_EQ(rows[work].size(), 3U) << work;
    }
    std::set<std::string> relays{"streamfile", "4 workers"};
    if (STREAMFILE_HAS_PEERS) {
        relays.insert("sqlite");
        for (const std::string server : {"nats", "redis"}) {
            if (finished.err.find(server + "-server") == std::string::npos) relays.insert(server);
        }
    }
    EXPECT_EQ(rows["relay"], relays);
}

/// Counts the rows of each work, and expects each to have a positive figure.
std::map<std::string, int> positive_rows(const Finished& finished) {
    std::map<std::string, int> rows;
    for (const auto report = nlohmann::json::parse(finished.out);
         const auto& result : report.at("results")) {
        ++rows[result.at("work")];
        EXPECT_GT(result.at("median"), 0) << result;
    }
    return rows;
}

TEST_F(Ssbench, JobsMeasuresEachSetting) {
    const Finished finished = run(
        ssbench({"--size", "8M", "--keys", "500", "--runs", "1", "--duration", "20ms", "--json"},
                {"jobs"}));
    ASSERT_EQ(finished.status, 0) << finished.err;
    const std::map<std::string, int> expected{
        {"waiting-memory", 2}, {"waiting-start", 2}, {"overdue-time", 3}, {"overdue-read", 3},
        {"shared-rate", 3},    {"uneven-jobs", 2},   {"handover", 3}};
    EXPECT_EQ(positive_rows(finished), expected);
}

TEST_F(Ssbench, ReplicationMeasuresEachSetting) {
    const Finished finished = run(
        ssbench({"--size", "8M", "--keys", "500", "--runs", "1", "--duration", "10ms", "--json"},
                {"replication"}));
    ASSERT_EQ(finished.status, 0) << finished.err;
    const std::map<std::string, int> expected{{"replicated-rate", 4},
                                              {"replica-lag", 2},
                                              {"replica-bytes", 2},
                                              {"replica-memory", 4},
                                              {"restore-speed", 6}};
    EXPECT_EQ(positive_rows(finished), expected);
}

TEST_F(Ssbench, TheTableNamesTheIoPath) {
    const Finished finished =
        run(ssbench({"--size", "1M", "--runs", "1", "--io", "plain", "--work", "append-bulk"}));
    expect_ended(finished, 0);
    EXPECT_THAT(finished.out, ContainsRegex("\nappend-bulk +streamfile +plain calls +[0-9.]+ "));
}

TEST_F(Ssbench, AnInterruptionLeavesNoFiles) {
    Child running{ssbench({"--size", "4M", "--runs", "1000000"})};
    // Wait for ssbench's scratch directory, which it creates only after it has begun to catch
    // signals.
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
    expect_ended(run(ssbench({"--work", "sprint"})), 2, {"sprint", "append-bulk"});
    expect_ended(run(ssbench({"--work", "zstd-size"})), 2, {"--text"});
    expect_ended(run({built("bench/ssbench"), dir / "missing"}), 1, {"missing", "No such file"});
}

}  // namespace
}  // namespace streamfile::testing
