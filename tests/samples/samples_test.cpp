#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>

#include "tests/support/process.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sstream>

namespace streamfile::testing::samples {
namespace {

using namespace runtime;
using Json = nlohmann::json;

const std::filesystem::path samples = STREAMFILE_SOURCE_DIR "/tests/samples";

/// Returns `value` without the fields that `pattern` lacks, since a later release may print more
/// fields.
Json cut_to(const Json& pattern, Json value) {
    if (pattern.is_array() && value.is_array() && !pattern.empty()) {
        for (Json& row : value) row = cut_to(pattern.front(), row);
    }
    if (!pattern.is_object()) return value;
    Json cut;
    for (const auto& [name, part] : pattern.items()) cut[name] = cut_to(part, value[name]);
    return cut;
}

class VersionOne : public FileTest {
protected:
    void copy_sample(const std::string& name) {
        write_file(path, read_file(samples / "v1" / (name + ".ss")));
        expected = Json::parse(read_file(samples / "v1" / (name + ".json")));
    }

    [[nodiscard]] std::string dump(const Command& words) const {
        Command command{built("tools/ssdump")};
        command.insert(command.end(), words.begin(), words.end());
        command.push_back(path);
        const Finished finished = run(command);
        EXPECT_EQ(finished.status, 0) << finished.err;
        return finished.out;
    }

    /// Reads the records one key at a time, which goes through the index.
    [[nodiscard]] Json records_by_key() const {
        Json records = Json::array();
        for (const Json& key : expected["keys"]) {
            std::istringstream lines{dump({"cat", "--format", "ndjson", "--key", key["key"]})};
            for (std::string line; std::getline(lines, line);) records.push_back(Json::parse(line));
        }
        return records;
    }

    /// Reads the records of all keys at once, which walks the frames.
    [[nodiscard]] std::vector<Json> records_scanned() const {
        std::vector<Json> records;
        std::istringstream lines{dump({"cat", "--format", "ndjson"})};
        for (std::string line; std::getline(lines, line);) records.push_back(Json::parse(line));
        std::ranges::sort(records, {}, [](const Json& record) {
            return std::pair<std::string, Sequence>{record["key"], record["sequence"]};
        });
        return records;
    }

    Json expected;
};

class VersionOneSample : public VersionOne, public ::testing::WithParamInterface<const char*> {
protected:
    void SetUp() override { copy_sample(GetParam()); }
};

TEST_P(VersionOneSample, OpensWhole) {
    EXPECT_EQ(records_by_key(), expected["records"]);
    EXPECT_EQ(Json(records_scanned()), expected["records"]);
    EXPECT_THAT(dump({"verify"}), HasSubstr("ok"));
    expected.erase("records");
    EXPECT_EQ(cut_to(expected, Json::parse(dump({"info", "--json"}))), expected);
}

TEST_P(VersionOneSample, KeepsItsRecordsThroughACompactionAndGoesOnCounting) {
    Store store = must(Store::open(path));
    must(compact(store));
    EXPECT_EQ(records_by_key(), expected["records"]);
    for (const Json& key : expected["keys"]) {
        EXPECT_EQ(must(store.append(key["key"].get<std::string>(), "new")).sequence,
                  key["last"].get<Sequence>() + 1);
    }
    EXPECT_THAT(must(verify(store)).damage, IsEmpty());
    must(store.close());
    EXPECT_EQ(must(info(store)).format, 1U);
}

TEST_P(VersionOneSample, TakesAppendsThatAReaderOfFormatOneUnderstands) {
    must(must(Store::open(path)).append("new", "x"));
    const Finished finished = run({"/usr/bin/python3", samples / "read_ss.py", path});
    ASSERT_EQ(finished.status, 0) << finished.err;
    const Json read = Json::parse(finished.out);
    EXPECT_EQ(read["format"], 1);
    EXPECT_EQ(read["records"].size(), expected["records"].size() + 1);
}

TEST_P(VersionOneSample, UpgradesWhole) {
    EXPECT_EQ(run({built("tools/ssctl"), "upgrade", path}).out, "format: 2, was 1\n");
    EXPECT_EQ(run({built("tools/ssctl"), "upgrade", path}).out, "format: 2 already\n");
    EXPECT_EQ(records_by_key(), expected["records"]);
    EXPECT_EQ(Json(records_scanned()), expected["records"]);
    EXPECT_THAT(dump({"verify"}), HasSubstr("ok"));
    const Json described = cut_to(expected, Json::parse(dump({"info", "--json"})));
    for (const char* field : {"id", "keys", "subscriptions", "retention", "dead_letters"}) {
        EXPECT_EQ(described.value(field, Json{}), expected.value(field, Json{})) << field;
    }
}

TEST_P(VersionOneSample, IsReadByAProgramThatKnowsOnlyTheFormatsPage) {
    // Debian's own Python, which is the one that has Debian's modules.
    const Finished finished = run({"/usr/bin/python3", samples / "read_ss.py", path});
    ASSERT_EQ(finished.status, 0) << finished.err;
    EXPECT_EQ(Json::parse(finished.out), expected);
}

INSTANTIATE_TEST_SUITE_P(Each, VersionOneSample,
                         ::testing::Values("records", "checkpoints", "subscriptions", "retention",
                                           "compacted", "repaired"),
                         [](const auto& sample) { return sample.param; });

TEST_F(VersionOne, ASubscriptionGoesOnWithItsGapItsChargeItsRetriesAndItsRedrive) {
    copy_sample("subscriptions");
    const auto handler = [this](const Record& record, Context& context) {
        seen.add(fmt::format("{}, id {}, attempt {}", record.payload, context.id().sequence,
                             context.attempt()));
        return ack();
    };
    must(run_until_idle([&](FileBroker& file) {
        file.subscribe("orders", handler).name("shop.orders").max_attempts(5);
    }));
    EXPECT_THAT(seen.lines(), ::testing::UnorderedElementsAre(
                                  "open, id 4, attempt 2", "fails, id 2, attempt 1",
                                  "waits, id 6, attempt 2", "waits too, id 8, attempt 3"));

    Store store = must(Store::open(path));
    const Redriven redriven = must(redrive(store, "orders.dead"));
    EXPECT_EQ(redriven.done_before, 1);
    EXPECT_THAT(redriven.sent, ElementsAre(Redriven::Route{"orders", "shop.orders", 1}));
}

TEST_F(VersionOne, TheEndOfTheStreamIsMarked) {
    copy_sample("records");
    Reader reader = must(must(Store::open(path, {.read_only = true})).read_all(Position::end()));
    EXPECT_FALSE(must(reader.next()));
    EXPECT_TRUE(reader.at_end_of_stream());
}

}  // namespace
}  // namespace streamfile::testing::samples
