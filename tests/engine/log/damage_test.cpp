#include "engine/log/verdict.hpp"
#include "format/file/file_header.hpp"
#include "tests/support/engine_fixture.hpp"

namespace streamfile::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Kind = detail::FrameInfo::Kind;

void append_each(Store& store, std::string_view keys) {
    for (const char key : keys) must(store.append(std::string(1, key), "x"));
}

TEST(Recovery, HasOneVerdictForEachCase) {
    using enum detail::Finding;
    using enum detail::Verdict;
    // The four columns are for a frame that is: above the synced mark, above it and already reread,
    // below the mark, and below it and already reread.
    const std::map<detail::Finding, std::array<detail::Verdict, 4>> table{
        {whole, {accept, accept, accept, accept}},
        {bad_body, {torn_tail, torn_tail, accept, accept}},
        {bad_header, {torn_tail, torn_tail, reread, damage}},
    };
    for (const auto& [finding, verdicts] : table) {
        for (std::size_t column = 0; column < verdicts.size(); ++column) {
            EXPECT_EQ(detail::judge({finding, column >= 2, column % 2 == 1}), verdicts[column]);
        }
    }
}

TEST_P(Engine, AnUnclosedFileCutAtAnyByteIsAPrefixOfItsCommits) {
    write_and_die([](Store& store) {
        Batch batch;
        batch.add("a", "x");
        batch.add("b", "x");
        must(store.commit(batch));
        must(store.commit(batch));
    });
    const std::string whole = read_file(path);
    const std::uint64_t second = frames(Kind::data).at(1).offset_bytes;
    for (std::size_t size = to_bytes(detail::first_frame_offset); size < whole.size(); ++size) {
        write_file(path, whole.substr(0, size));
        must(open().append("a", "y"));
        ASSERT_EQ(read_all(), size < second ? Lines{"a 1 y"} : (Lines{"a 1 x", "b 1 x", "a 2 y"}));
        ASSERT_THAT(damage(), IsEmpty());
    }
}

TEST_P(Engine, WholeFramesBehindATornOneNeverComeBack) {
    write_and_die([](Store& store) {
        for (int count = 0; count < 3; ++count) {
            must(store.append({"k", "x", {}, {}, Timestamp{}}, Durability::written));
        }
    });
    flip(frames(Kind::data).at(1).blocks.at(0).offset_bytes);
    EXPECT_GT(must(info(open())).torn_tail_bytes, 0U);
    EXPECT_THAT(damage(), IsEmpty());
    write_and_die([](Store& store) { must(store.append({"k", "x", {}, {}, Timestamp{}})); });
    EXPECT_THAT(read_all(), ElementsAre("k 1 x", "k 2 x"));
    EXPECT_EQ(must(info(open())).torn_tail_bytes, 0U);
}

TEST_P(Engine, AFileInsideATornPayloadIsNotTakenForFrames) {
    must(open().append("inner", "x"));
    write_and_die([&](Store& store) { must(store.append("k", read_file(path))); });
    flip(frames(Kind::data).at(1).offset_bytes);
    EXPECT_THAT(read_all(), ElementsAre("inner 1 x"));
}

TEST_P(Engine, ALaterFrameShowsABadOneToBeDamageAndNotATornTail) {
    write_and_die([](Store& store) { append_each(store, "aaa"); });
    flip(frames(Kind::data).at(1).offset_bytes);
    must(open().append("a", "y"));
    EXPECT_THAT(read_all(), ElementsAre("a 1 x", "lost a 2-2", "a 3 x", "a 4 y"));
    EXPECT_THAT(drain(open().read("a")), ElementsAre("a 1 x", "lost a 2-2", "a 3 x", "a 4 y"));
    EXPECT_EQ(must(open().append("new", "y")).sequence, 1U);
}

TEST_P(Engine, SequencesThatAHoleMayHaveTakenAreNeverReused) {
    write_and_die([](Store& store) { append_each(store, "aab"); });
    flip(frames(Kind::data).at(1).offset_bytes);
    EXPECT_THAT(drain(open().read("a")), ElementsAre("a 1 x", "lost"));
    EXPECT_THAT(drain(open().read("b")), ElementsAre("b 1 x"));
    EXPECT_EQ(must(open().append("b", "y")).sequence, 2U);
    EXPECT_EQ(must(open().append("a", "y")).sequence, 3U);
    EXPECT_THAT(drain(open().read("a")), ElementsAre("a 1 x", "lost a 2-2", "a 3 y"));
}

TEST_P(Engine, AHandleFromBeforeTheDamageTakesOnWhatALaterOneFound) {
    Store early = open_without_threads();
    append_each(early, "aab");
    flip(frames(Kind::data).at(1).offset_bytes);
    must(open().append("b", "y"));
    EXPECT_EQ(must(early.append("a", "y")).sequence, 3U);
    must(early.close());
    EXPECT_THAT(drain(open().read("a")), ElementsAre("a 1 x", "lost a 2-2", "a 3 y"));
}

TEST_P(Engine, ASeekByTimeIntoAHoleReportsIt) {
    const auto second = [](int count) { return Timestamp{std::chrono::seconds{count}}; };
    write_and_die([&](Store& store) {
        for (const int count : {1, 2, 3}) must(store.append({"a", "x", {}, {}, second(count)}));
    });
    flip(frames(Kind::data).at(1).offset_bytes);
    const Position from = Position::time(second(2));
    EXPECT_THAT(drain(open().read("a", from)), ElementsAre("lost a 2-2", "a 3 x"));
    EXPECT_THAT(drain(open().read_all(from)), ElementsAre("lost a 2-2", "a 3 x"));
}

TEST_P(Engine, ABadBlockCostsOnlyItsOwnRecords) {
    {
        Store store = open();
        append_each(store, "abab");
    }
    flip(frames(Kind::data).at(1).blocks.at(0).offset_bytes + 9);
    must(open().append("b", "y"));
    EXPECT_THAT(read_all(), ElementsAre("a 1 x", "lost b 1-1", "a 2 x", "b 2 x", "b 3 y"));
    EXPECT_THAT(damage(), ElementsAre(HasSubstr("sequences 1 to 1 of key \"b\"")));
}

TEST_P(Engine, OnlyAFlipInABlockLosesRecordsFromAClosedFileAndVerifyFindsEach) {
    for (int round = 0; round < 3; ++round) {
        Store store = open({.compression = Compression::zstd});
        append_each(store, "ab");
        must(store.append("c", std::string(200, 'c')));
    }
    const Lines sound = read_all();
    std::vector<detail::BlockInfo> blocks;
    for (const detail::FrameInfo& frame : frames(Kind::data)) blocks.push_back(frame.blocks.at(0));
    for (std::uint64_t at = 0; at < std::filesystem::file_size(path); ++at) {
        // Skip the unused bytes that follow the file header and each slot in their pages.
        if (at < to_bytes(detail::first_frame_offset) &&
            at % detail::page_bytes >= (at < detail::page_bytes ? 56 : detail::slot_bytes)) {
            continue;
        }
        Lines expected = sound;
        for (std::size_t index = 0; index < blocks.size(); ++index) {
            const detail::BlockInfo& block = blocks[index];
            if (at - block.offset_bytes >= block.size_bytes) continue;
            const std::string sequence = std::to_string(block.first);
            expected[index] = "lost " + block.key + " " + sequence + "-" + sequence;
        }
        flip(at);
        const Store store = open({.read_only = true});
        ASSERT_EQ(drain(store.read_all()), expected) << at;
        ASSERT_EQ(drain(store.read_keys({"a", "b", "c"})), expected) << at;
        ASSERT_FALSE(must(verify(store)).damage.empty()) << at;
        flip(at);
    }
}

TEST_P(Engine, WithBothSlotsRuinedAScanFindsEverything) {
    for (int round = 0; round < 2; ++round) must(open().append("k", "x"));
    for (const detail::Offset slot : detail::slot_offsets) flip(to_bytes(slot) + 60);
    EXPECT_THAT(damage(), ElementsAre("both slots are damaged"));
    must(open().append("k", "y"));
    EXPECT_THAT(read_all(), ElementsAre("k 1 x", "k 2 x", "k 3 y"));
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, AClosedFileThatIsCutSaysSoAndTakesAppends) {
    {
        Store store = open();
        append_each(store, "aaa");
    }
    std::filesystem::resize_file(path, frames(Kind::data).at(1).offset_bytes);
    EXPECT_THAT(must(info(open())).damage, Contains(HasSubstr("truncated")));
    EXPECT_THAT(read_all(), ElementsAre("a 1 x", "lost"));
    EXPECT_EQ(must(open().append("a", "y")).sequence, 4U);
    EXPECT_THAT(drain(open().read("a")), ElementsAre("a 1 x", "lost a 2-3", "a 4 y"));
}

TEST_P(Engine, AFileCutUnderAReaderGivesErrors) {
    Store store = open_without_threads({.durability = Durability::written});
    append_each(store, "aa");
    const Store follower = open({.read_only = true});
    Reader finished = must(follower.read("a"));
    EXPECT_EQ(drain(finished).size(), 2U);
    std::filesystem::resize_file(path, frames(Kind::data).at(1).offset_bytes);
    EXPECT_THAT(drain(finished), ElementsAre("lost"));
    EXPECT_THAT(drain(follower.read("a")), ElementsAre("a 1 x"));
}

}  // namespace
}  // namespace streamfile::testing
