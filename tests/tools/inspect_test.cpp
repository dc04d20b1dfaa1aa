#include "tests/tools/tool_test.hpp"

#include <nlohmann/json.hpp>

namespace streamfile::testing {
namespace {

using nlohmann::json;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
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

    const Words commands{"cat", "info", "verify", "frames"};
};

TEST_F(SsdumpInspect, InfoListsTheKeys) {
    const Finished finished = run(dump_command("info"));
    expect_ended(finished, 0);
    EXPECT_THAT(finished.out, HasSubstr("3 records, 2 keys, 0 subscriptions"));
    EXPECT_THAT(finished.out, ContainsRegex("\norders +2 +1 +2 +[0-9]+ B +2026-01-01T00:00:02"));
}

TEST_F(SsdumpInspect, InfoAsJsonHasTheSameFacts) {
    const json info = info_json();
    EXPECT_EQ(info.at("format"), 1);
    EXPECT_EQ(info.at("size_bytes"), std::filesystem::file_size(file));
    EXPECT_EQ(info.at("subscriptions"), json::array());
    ASSERT_EQ(info.at("keys").size(), 2U);
    json orders = info.at("keys").at(1);
    orders.erase("stored_bytes");
    EXPECT_EQ(orders, json::parse(R"({"key":"orders","first":1,"last":2,"records":2,
                                      "latest":"2026-01-01T00:00:02.000000000Z"})"));
}

TEST_F(SsdumpInspect, InfoShowsHowFarASubscriptionIsBehind) {
    file = dir / "shipping.ss";
    expect_ended(run({built("examples/shipping/shipping"), file}), 0);
    append({"--key", "orders"}, "one\ntwo\n");
    EXPECT_THAT(run(dump_command("info")).out, ContainsRegex("\nshipping.orders +orders +2 +0\n"));
    EXPECT_EQ(
        info_json().at("subscriptions").at(0),
        json::parse(R"({"name":"shipping.orders","key":"orders","lag":2,"waiting_retries":0})"));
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
