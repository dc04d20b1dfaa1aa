#include "tests/support/tool_fixture.hpp"

#include <streamfile/maintenance.hpp>
#include <streamfile/overview.hpp>

#include <csignal>
#include <nlohmann/json.hpp>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class SsdumpInspect : public ToolTest {
protected:
    void SetUp() override {
        store({{.key = "orders", .payload = "first order", .timestamp = at_second(2)},
               {.key = "audit", .payload = "a note", .timestamp = at_second(3)},
               {.key = "orders", .payload = "second order", .timestamp = at_second(1)}});
    }

    [[nodiscard]] json info_json() const {
        return json::parse(run(dump_command("info", {"--json"})).out);
    }

    [[nodiscard]] std::string info_text(const Words& flags = {}) const {
        const Finished finished = run(dump_command("info", flags));
        expect_ended(finished, 0);
        return finished.out;
    }

    /// Returns an `ssctl consume` command for the key `orders`, with `rest` as its last arguments.
    [[nodiscard]] Command consumer(const std::string& name, const Words& rest) const {
        return joined({built("tools/ssctl"), "consume", file, "--key", "orders", "--name", name},
                      rest);
    }

    void catch_up(const std::string& name) const {
        expect_ended(run(consumer(name, {"--until-idle", "--", "true"})), 0);
    }

    /// Sets the policy of a key, or that of the whole file if `key` is empty.
    void retain(const std::string& key, const Retention& policy) const {
        Store opened = Store::open(file).value();
        ASSERT_TRUE(key.empty() ? set_retention(opened, policy)
                                : set_retention(opened, key, policy));
    }

    [[nodiscard]] PolicyUse first_policy(Timestamp now = std::chrono::system_clock::now()) const {
        return overview(Store::open(file, {.read_only = true}).value(), now).value().policies.at(0);
    }

    const Words commands{"cat", "info", "verify", "frames"};
};

TEST_F(SsdumpInspect, InfoListsTheKeys) {
    const Finished finished = run(dump_command("info"));
    expect_ended(finished, 0);
    EXPECT_THAT(finished.out, HasSubstr("3 records, 2 keys, 0 subscriptions"));
    EXPECT_THAT(finished.out, ContainsRegex("\norders +2 +1 +2 +[0-9]+ B +[0-9]+% +#+\\.+ +"
                                            "2026-01-01T00:00:02Z\n"));
    EXPECT_THAT(finished.out, ContainsRegex("B kept, .* on disk, .*; no retention\n"));
}

TEST_F(SsdumpInspect, InfoAsJsonHasTheSameFacts) {
    const json info = info_json();
    EXPECT_EQ(info.at("format"), 2);
    EXPECT_EQ(info.at("size_bytes"), std::filesystem::file_size(file));
    EXPECT_EQ(info.at("subscriptions"), json::array());
    ASSERT_EQ(info.at("keys").size(), 2U);
    json orders = info.at("keys").at(1);
    orders.erase("stored_bytes");
    EXPECT_EQ(orders, json::parse(R"({"key":"orders","first":1,"last":2,"records":2,
                                      "latest":"2026-01-01T00:00:02.000000000Z"})"));
}

TEST_F(SsdumpInspect, InfoShowsHowFarASubscriptionIsBehind) {
    catch_up("billing");
    append({"--key", "orders"}, "one\ntwo\n");
    EXPECT_THAT(info_text(), ContainsRegex("\nbilling +orders +stopped +2 +#{5}\\.{5} +0\n"));
    EXPECT_EQ(info_json().at("subscriptions").at(0),
              json::parse(R"({"name":"billing","key":"orders","lag":2,"waiting_retries":0,
                              "settled":2,"oldest_needed":3,"running":false})"));
}

TEST_F(SsdumpInspect, InfoTellsWhichSubscriptionRunsAndCreatesNoLockFile) {
    catch_up("audit");
    {
        Child billing{consumer("billing", {"--", "echo", "handled"})};
        ASSERT_EQ(billing.read_line(), "handled");
        const json subscribed = info_json().at("subscriptions");
        EXPECT_EQ(subscribed.at(0).at("running"), false);
        EXPECT_EQ(subscribed.at(1).at("running"), true);
        EXPECT_THAT(info_text(), ContainsRegex("\nbilling +orders +running "));
        billing.signal(SIGKILL);
        billing.wait();
    }
    EXPECT_EQ(info_json().at("subscriptions").at(1).at("running"), false);

    const std::string locks = file + ".lock";
    ASSERT_TRUE(std::filesystem::remove(locks));
    EXPECT_EQ(info_json().at("subscriptions").at(1).at("running"), false);
    EXPECT_FALSE(std::filesystem::exists(locks));

    // Make the lock file impossible to open, even for root: a symbolic link that points to itself.
    std::filesystem::create_symlink(locks, locks);
    EXPECT_EQ(info_json().at("subscriptions").at(1).at("running"), nullptr);
    EXPECT_THAT(info_text(), ContainsRegex("\nbilling +orders +unknown "));
}

TEST_F(SsdumpInspect, InfoCountsEachKeyTowardsOnePolicy) {
    retain("", {.max_bytes = 1 << 20});
    retain("audit", {});
    retain("later", {.max_age = 36h, .discard_unread = true});
    const json info = info_json();
    json shared = json::parse(R"({"key":null,"max_bytes":1048576,"max_age_ms":null,"consumed":false,
                                  "discard_unread":false,"needed_bytes":0,"held_back_by":null})");
    shared["used_bytes"] = info.at("keys").at(1).at("stored_bytes");
    EXPECT_EQ(info.at("retention").at(0), shared);
    EXPECT_EQ(info.at("retention").at(1).at("used_bytes"),
              info.at("keys").at(0).at("stored_bytes"));
    EXPECT_EQ(info.at("retention").at(2).at("max_age_ms"), 36 * 3'600'000);
    EXPECT_THAT(info_text(), ContainsRegex("\n\\(file\\) +1.0 MiB +[0-9]+ B +1% +#\\.{9} +0 B +-\n"
                                           "audit +keep all .*\nlater +36h, discard-unread "));
}

TEST_F(SsdumpInspect, ASubscriptionHoldsALimitBackOnlyWhenItLeavesLittleToFree) {
    catch_up("slow");
    retain("orders", {.consumed = true});
    store({{"orders", std::string(9000, 'x')}});
    catch_up("quick");
    retain("orders", {.max_bytes = 20'000});
    EXPECT_EQ(first_policy().needed_bytes, first_policy().used_bytes);
    EXPECT_EQ(first_policy().held_back_by, "");

    retain("orders", {.max_bytes = 10'000});
    EXPECT_EQ(info_json().at("retention").at(0).at("held_back_by"), "slow");
    EXPECT_THAT(info_text(), ContainsRegex(" 9[0-9]% +#{9}\\. +[0-9.]+ KiB +slow\n"));
}

TEST_F(SsdumpInspect, ASubscriptionHoldsAnAgeBackOnlyWhenItNeedsAnOlderRecord) {
    catch_up("slow");
    store({{"orders", "unread"}});
    retain("", {.max_age = 24h});
    const Timestamp later = std::chrono::system_clock::now() + 25h;
    EXPECT_EQ(first_policy().held_back_by, "");
    EXPECT_EQ(first_policy(later).held_back_by, "slow");
    retain("", {.max_age = 24h, .discard_unread = true});
    EXPECT_EQ(first_policy(later).held_back_by, "");
}

TEST_F(SsdumpInspect, AWaitingRetryHoldsConsumedRecordsBack) {
    catch_up("quick");
    Child failing{consumer("failing", {"--retry-after", "1d", "--", "false"})};
    Child watch{dump_command("watch", {"--interval", "5ms", "--count", "10000"})};
    const auto has_two_waiting = ::testing::Matches(ContainsRegex("^failing .* 2$"));
    while (!has_two_waiting(watch.read_line().value())) continue;
    Store opened = Store::open(file).value();
    ASSERT_TRUE(set_retention(opened, {.consumed = true}));
    const json info = info_json();
    EXPECT_EQ(info.at("subscriptions").at(0).at("lag"), 0);
    EXPECT_EQ(info.at("subscriptions").at(0).at("oldest_needed"), 1);
    EXPECT_EQ(info.at("retention").at(0).at("held_back_by"), "failing");
}

TEST_F(SsdumpInspect, AKeyWithNothingKeptHasNoDate) {
    catch_up("billing");
    retain("orders", {.consumed = true});
    EXPECT_THAT(info_text(), ContainsRegex("\norders +0 +- +2 +0 B +0% +\\.{10} +-\n"));
    EXPECT_EQ(info_json().at("keys").at(1),
              json::parse(R"({"key":"orders","first":3,"last":2,"records":0,"stored_bytes":0,
                              "latest":null})"));
}

TEST_F(SsdumpInspect, OfManyKeysInfoShowsTheLargestUnlessAskedForAll) {
    Batch batch;
    for (int number = 0; number < 500; ++number) batch.add("k" + std::to_string(number), "");
    batch.add("the-largest", std::string(1000, 'x'));
    ASSERT_TRUE(Store::open(file).value().commit(batch));
    const std::string text = info_text();
    EXPECT_THAT(text, ContainsRegex("\nthe-largest [^\n]*\nand 483 more"));
    EXPECT_EQ(std::ranges::count(text, '\n'), 26);
    EXPECT_EQ(std::ranges::count(info_text({"--all"}), '\n'), 508);
    EXPECT_EQ(info_json().at("keys").size(), 503U);
}

TEST_F(SsdumpInspect, WhatRetentionHasPunchedOutIsNoDamage) {
    const std::string payload(1 << 20, 'x');
    for (int round = 0; round < 8; ++round) {
        store({{.key = "bulk", .payload = payload, .timestamp = Timestamp{1s}}});
    }
    store({{"bulk", "the survivor"}});
    retain("bulk", {.max_age = 24h});
    ASSERT_LT(info_json().at("disk_bytes"), 4 << 20);

    const Finished verified = run(dump_command("verify"));
    expect_ended(verified, 0);
    EXPECT_THAT(verified.out, StartsWith("ok: 4 records, 4 blocks"));
    const Finished frames = run(dump_command("frames"));
    expect_ended(frames, 0);
    EXPECT_THAT(frames.out, ContainsRegex("freed +(bulk 8-8|returned by retention)\n"));
    EXPECT_THAT(frames.out, ContainsRegex("block +bulk 9-9\n"));
    EXPECT_THAT(frames.out, Not(ContainsRegex("block +bulk [1-8]-[1-8]\n")));
}

TEST_F(SsdumpInspect, VerifyFindsAFlippedBit) {
    const Finished sound = run(dump_command("verify"));
    expect_ended(sound, 0);
    EXPECT_THAT(sound.out, StartsWith("ok: 3 records, 3 blocks"));

    damage("second order");
    const Finished damaged = run(dump_command("verify"));
    expect_ended(damaged, 3, {"orders"});
    EXPECT_THAT(damaged.out, StartsWith("damaged, 1 fault"));
}

TEST_F(SsdumpInspect, FramesShowsEachBlock) {
    const Finished finished = run(dump_command("frames"));
    expect_ended(finished, 0);
    EXPECT_THAT(finished.out, ContainsRegex("data .*block +orders 1-1\n.*data .*block +audit 1-1\n"
                                            ".*data .*block +orders 2-2\n"));
}

TEST_F(SsdumpInspect, ATornTailIsMentionedAndLeftAlone) {
    const std::string torn = read_file(file) + "the start of a frame";
    write_file(file, torn);
    for (const std::string& command : commands) {
        SCOPED_TRACE(command);
        expect_ended(run(dump_command(command)), 0, {"torn tail"});
    }
    EXPECT_EQ(read_file(file), torn);
}

TEST_F(SsdumpInspect, ATruncatedFileIsDamage) {
    std::filesystem::resize_file(file, read_file(file).find("second order"));
    for (const std::string& command : commands) {
        SCOPED_TRACE(command);
        expect_ended(run(dump_command(command)), 3, {"truncated"});
    }
}

}  // namespace
}  // namespace streamfile::testing
