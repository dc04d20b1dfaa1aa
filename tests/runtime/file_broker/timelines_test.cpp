#include <streamfile/inspect.hpp>
#include <streamfile/maintenance.hpp>
#include <streamfile/replication.hpp>

#include "tests/support/process.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <map>

namespace streamfile::testing::runtime {
namespace {

class Timelines : public FileTest {
protected:
    /// Reads the key, and checks that each payload has the id that it had before, and that no other
    /// payload has ever had it. Returns the number of records.
    std::size_t check_ids(std::string_view key) {
        std::size_t count = 0;
        const auto handler = [&](const Record& record, Context& context) {
            const std::string id = context.id().to_string();
            EXPECT_EQ(ids_.emplace(record.payload, id).first->second, id);
            EXPECT_EQ(payloads_.emplace(id, record.payload).first->second, record.payload);
            ++count;
            return ack();
        };
        must(run_until_idle(
            [&](FileBroker& file) { file.subscribe(std::string{key}, handler).replay(); }));
        return count;
    }
    void back_up(const char* name) const {
        must(backup(must(Store::open(path)), directory / name));
    }
    void go_back_to(const char* name) const {
        std::filesystem::remove(path);
        const Finished restored = run({built("tools/ssctl"), "restore", directory / name, path});
        EXPECT_EQ(restored.status, 0) << restored.err;
    }

private:
    std::map<std::string, std::string, std::less<>> ids_;
    std::map<std::string, std::string> payloads_;
};

TEST_F(Timelines, KeepOldIdsAndNeverGiveOneOutTwice) {
    append("in", {"a", "b"});
    append("quiet", {"q"});
    back_up("first");
    append("in", {"lost"});
    append("new", {"lost too"});
    EXPECT_EQ(check_ids("in") + check_ids("new") + check_ids("quiet"), 5);

    go_back_to("first");
    append("in", {"c"});
    append("new", {"n"});
    back_up("second");
    append("in", {"lost again"});
    EXPECT_EQ(check_ids("in") + check_ids("new"), 5);

    for (const std::string round : {"1", "2"}) {
        go_back_to("second");
        append("in", {"d" + round});
        append("quiet", {"r" + round});
        Store store = must(Store::open(path));
        must(compact(store));
        EXPECT_THAT(must(verify(store)).damage, IsEmpty());
        EXPECT_EQ(check_ids("in") + check_ids("new") + check_ids("quiet"), 7);
    }
}

TEST_F(Timelines, OfADeadLetterAreThoseOfItsFirstRecord) {
    append("in", {"a"});
    EXPECT_EQ(check_ids("in"), 1);
    back_up("first");
    go_back_to("first");
    must(run_until_idle([](FileBroker& file) {
        file.subscribe("in", [](const Record&) { return dead_letter("no"); })
            .max_attempts(1)
            .dead_letter("dead");
    }));
    EXPECT_EQ(check_ids("dead"), 1);
}

TEST_F(Timelines, StartFromABackupOfFormatOneAndNeverReplaceAFile) {
    write_file(path, read_file(STREAMFILE_SOURCE_DIR "/tests/samples/v1/subscriptions.ss"));
    back_up("old");
    EXPECT_EQ(error_of(restore(directory / "old", path)).code, ErrorCode::already_exists);
    const FileInfo before = must(info(must(Store::open(path))));
    go_back_to("old");
    const FileInfo after = must(info(must(Store::open(path))));
    EXPECT_EQ(after.format, 2);
    EXPECT_EQ(after.records, before.records);
    EXPECT_NE(after.id, before.id);
    const auto handler = [&](const Record& /*record*/, Context& context) {
        EXPECT_EQ(context.id().origin, before.id);
        seen.add("");
        return ack();
    };
    must(run_until_idle([&](FileBroker& file) { file.subscribe("orders", handler).replay(); }));
    EXPECT_THAT(seen.lines(), Not(IsEmpty()));
}

}  // namespace
}  // namespace streamfile::testing::runtime
