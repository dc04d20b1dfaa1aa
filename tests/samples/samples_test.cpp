#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>
#include <streamfile/replication.hpp>
#include <streamfile/trace.hpp>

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

class Samples : public FileTest {
protected:
    void copy_sample(const std::string& name) {
        write_file(path, read_file(samples / (name + ".ss")));
        expected = Json::parse(read_file(samples / (name + ".json")));
    }

    [[nodiscard]] std::string dump(const Command& words) const {
        Command command{built("tools/ssdump")};
        command.insert(command.end(), words.begin(), words.end());
        command.push_back(path);
        const Finished finished = run(command);
        EXPECT_EQ(finished.status, 0) << finished.err;
        return finished.out;
    }

    [[nodiscard]] std::vector<Json> lines_of(const Command& words) const {
        std::vector<Json> parsed;
        std::istringstream lines{dump(words)};
        for (std::string line; std::getline(lines, line);) parsed.push_back(Json::parse(line));
        return parsed;
    }

    /// Reads the records one key at a time, which goes through the index.
    [[nodiscard]] Json records_by_key() const {
        Json records = Json::array();
        for (const Json& key : expected["keys"]) {
            std::ranges::copy(lines_of({"cat", "--format", "ndjson", "--key", key["key"]}),
                              std::back_inserter(records));
        }
        return records;
    }

    /// Reads the records of all keys at once, which walks the frames.
    [[nodiscard]] std::vector<Json> records_scanned() const {
        std::vector<Json> records = lines_of({"cat", "--format", "ndjson"});
        std::ranges::sort(records, {}, [](const Json& record) {
            return std::pair<std::string, Sequence>{record["key"], record["sequence"]};
        });
        return records;
    }

    /// Checks the file against all of `expected`.
    void expect_whole() const {
        EXPECT_EQ(records_by_key(), expected["records"]);
        EXPECT_EQ(Json(records_scanned()), expected["records"]);
        EXPECT_EQ(Json(lines_of({"state", "--json"})), expected.value("values", Json::array()));
        EXPECT_THAT(dump({"verify"}), HasSubstr("ok"));
        Json described = expected;
        described.erase("records");
        described.erase("values");
        EXPECT_EQ(cut_to(described, Json::parse(dump({"info", "--json"}))), described);
    }

    Json expected;
};

class Sample : public Samples, public ::testing::WithParamInterface<const char*> {
protected:
    void SetUp() override { copy_sample(GetParam()); }
};

TEST_P(Sample, OpensWhole) {
    expect_whole();
}

TEST_P(Sample, KeepsItsRecordsThroughACompactionAndGoesOnCounting) {
    Store store = must(Store::open(path));
    must(compact(store));
    EXPECT_EQ(records_by_key(), expected["records"]);
    for (const Json& key : expected["keys"]) {
        EXPECT_EQ(must(store.append(key["key"].get<std::string>(), "new")).sequence,
                  key["last"].get<Sequence>() + 1);
    }
    EXPECT_THAT(must(verify(store)).damage, IsEmpty());
    must(store.close());
    EXPECT_EQ(must(info(store)).format, expected["format"]);
}

TEST_P(Sample, TakesAppendsThatAReaderOfItsFormatUnderstands) {
    must(must(Store::open(path)).append("new", "x"));
    const Finished finished = run({"/usr/bin/python3", samples / "read_ss.py", path});
    ASSERT_EQ(finished.status, 0) << finished.err;
    const Json read = Json::parse(finished.out);
    EXPECT_EQ(read["format"], expected["format"]);
    EXPECT_EQ(read["records"].size(), expected["records"].size() + 1);
}

TEST_P(Sample, UpgradesWhole) {
    if (expected["format"] == 1) {
        EXPECT_EQ(run({built("tools/ssctl"), "upgrade", path}).out, "format: 2, was 1\n");
    }
    EXPECT_EQ(run({built("tools/ssctl"), "upgrade", path}).out, "format: 2 already\n");
    EXPECT_EQ(records_by_key(), expected["records"]);
    EXPECT_EQ(Json(records_scanned()), expected["records"]);
    EXPECT_THAT(dump({"verify"}), HasSubstr("ok"));
    const Json described = cut_to(expected, Json::parse(dump({"info", "--json"})));
    for (const char* field : {"id", "keys", "subscriptions", "retention", "dead_letters"}) {
        EXPECT_EQ(described.value(field, Json{}), expected.value(field, Json{})) << field;
    }
}

TEST_P(Sample, IsReadByAProgramThatKnowsOnlyTheFormatsPage) {
    // Debian's own Python, which is the one that has Debian's modules.
    const Finished finished = run({"/usr/bin/python3", samples / "read_ss.py", path});
    ASSERT_EQ(finished.status, 0) << finished.err;
    EXPECT_EQ(Json::parse(finished.out), expected);
}

std::string without_folder(const ::testing::TestParamInfo<const char*>& sample) {
    return std::filesystem::path{sample.param}.filename();
}

INSTANTIATE_TEST_SUITE_P(FormatOne, Sample,
                         ::testing::Values("v1/records", "v1/checkpoints", "v1/subscriptions",
                                           "v1/retention", "v1/compacted", "v1/repaired"),
                         without_folder);
INSTANTIATE_TEST_SUITE_P(FormatTwo, Sample,
                         ::testing::Values("v2/catalog", "v2/retention", "v2/restored", "v2/queue"),
                         without_folder);

TEST_F(Samples, ASubscriptionGoesOnWithItsGapItsChargeItsRetriesAndItsRedrive) {
    copy_sample("v1/subscriptions");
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

TEST_F(Samples, TheEndOfTheStreamIsMarked) {
    copy_sample("v1/records");
    Reader reader = must(must(Store::open(path, {.read_only = true})).read_all(Position::end()));
    EXPECT_FALSE(must(reader.next()));
    EXPECT_TRUE(reader.at_end_of_stream());
}

TEST_F(Samples, IdempotencyKeysAndRemovedKeysAreRemembered) {
    copy_sample("v2/catalog");
    Store store = must(Store::open(path));
    const Appended repeat = must(store.append({.key = "orders", .idempotency_key = "request-2"}));
    EXPECT_TRUE(repeat.duplicate);
    EXPECT_EQ(repeat.sequence, 2);
    EXPECT_EQ(must(store.append("removed", "again")).sequence, 4);
}

TEST_F(Samples, ARestoredFileKeepsTheIdsOfItsOldMessages) {
    copy_sample("v2/restored");
    const std::string old_id = Json::parse(read_file(samples / "v2/retention.json"))["id"];
    const Store store = must(Store::open(path));
    EXPECT_EQ(must(trace(store, "orders/3")).id, old_id + "/orders/3");
    EXPECT_EQ(must(trace(store, "orders/4")).id, expected["id"].get<std::string>() + "/orders/4");
}

TEST_F(Samples, AQueueGoesOnWithItsWaitsItsLanesItsPauseAndTheClaimsOfADeadMember) {
    copy_sample("v2/queue");
    Store store = must(Store::open(path));
    EXPECT_THAT(dump({"waiting"}), HasSubstr("503 from the endpoint"));
    EXPECT_TRUE(must(subscriptions(store)).at(0).paused);
    must(resume(store, "gaps"));
    const auto handler = [this](const Record& record, Context& context) {
        seen.add(
            fmt::format("{}: {}#{}", context.subscription(), record.payload, context.attempt()));
        return ack();
    };
    const auto run_one = [&](const char* name, const char* key, auto configure) {
        must(hurry_waiting(store, name));
        const std::size_t before = seen.lines().size();
        must(run_until_idle(
            [&](FileBroker& file) { configure(file.subscribe(key, handler).name(name)); }));
        const Lines all = seen.lines();
        return Lines{all.begin() + static_cast<std::ptrdiff_t>(before), all.end()};
    };
    EXPECT_THAT(run_one("hooks", "hooks.*",
                        [](Subscription& one) {
                            one.retry_in_order().max_attempts(5).dead_letter("hooks.dead");
                        }),
                ElementsAre("hooks: down#2", "hooks: behind#1"));
    EXPECT_THAT(sorted(run_one("mail", "mail", [](Subscription&) {})),
                ElementsAre("mail: delayed#1", "mail: postponed#1", "mail: retried#2"));
    EXPECT_THAT(sorted(run_one("jobs", "jobs", [](Subscription& one) { one.shared(); })),
                ElementsAre("jobs: claimed#1", "jobs: free#1"));
    const Lines gaps = run_one("gaps", "gaps", [](Subscription&) {});
    EXPECT_THAT(gaps, SizeIs(300));
    EXPECT_THAT(gaps, ::testing::Each("gaps: open#1"));
}

TEST_F(Samples, AReplicaRestoresItsNewestCommitAndAMomentInItsFirstGeneration) {
    const std::filesystem::path place = samples / "replica/place";
    EXPECT_THAT(must(restorable(place)).damage, IsEmpty());
    for (const auto& [time, contents] :
         Json::parse(read_file(samples / "replica/moments.json")).get<Json::object_t>()) {
        std::filesystem::remove(path);
        const Finished restored = run({built("tools/ssctl"), "restore", place, path, "--at", time});
        ASSERT_EQ(restored.status, 0) << restored.err;
        expected = contents;
        expect_whole();
    }
    std::filesystem::remove(path);
    EXPECT_THAT(must(restore(place, path)).warnings, IsEmpty());
    expect_whole();
}

}  // namespace
}  // namespace streamfile::testing::samples
