#include "tests/support/engine_fixture.hpp"

namespace streamfile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Kind = detail::FrameInfo::Kind;

TEST_P(Engine, ALoneRecordTakesFewBytesAndCanBeSoughtByAnyReader) {
    {
        Store store = open({.durability = Durability::written});
        append_noise(store, "k", 5000, 256);
    }
    EXPECT_LT(std::filesystem::file_size(path), 12'288 + 5000 * (256 + 36));
    const Store store = open({.read_only = true});
    for (Sequence first = 4950; first <= 5000; ++first) {
        EXPECT_EQ(check_noise(store.read_all(Position::sequence(first)), 256, first), 5000U);
    }
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, ABadByteAmongShortFramesLosesAtMostItsOwnRecordOfAClosedFile) {
    {
        Store store = open_without_threads({.durability = Durability::written});
        for (const char* payload : {"a", "b", "c", "d"}) must(store.append("k", payload));
    }
    const std::vector<detail::FrameInfo> data = frames(Kind::data);
    ASSERT_EQ(data.size(), 4U);
    ASSERT_LT(data[1].size_bytes, 26U);
    for (auto offset = data[1].offset_bytes; offset < data[2].offset_bytes; ++offset) {
        flip(offset);
        EXPECT_THAT(read_all(), ElementsAre("k 1 a", ::testing::AnyOf("k 2 b", "lost k 2-2"),
                                            "k 3 c", "k 4 d"));
        EXPECT_THAT(damage(), ::testing::Not(IsEmpty())) << offset;
        flip(offset);
    }
}

TEST_P(Engine, DamageBeforeUnsyncedShortFramesDoesNotCutOffLaterPages) {
    must(open().append("other", ""));
    {
        Store store = open_paused({.durability = Durability::written});
        append_noise(store, "k", 3, 100);
        // The first of these follows the synced mark, and is short.
        disk->before_change = [&, is_due = true](std::string_view call) mutable {
            if (call == "sync" && std::exchange(is_due, false)) append_noise(store, "k", 100, 100);
        };
        must(store.flush());
        disk->before_change = [](std::string_view) {};
        clock->sleep_until(clock->now() + std::chrono::milliseconds{40});
        detail::Access::handle(store).run_due_work();
        write_file(directory / "killed.ss", read_file(path));
    }
    path = directory / "killed.ss";
    flip(frames(Kind::data).at(2).offset_bytes + 5);
    EXPECT_EQ(must(open().append("k", "")).sequence, 104U);
    EXPECT_THAT(read_all(), ::testing::Contains(::testing::StartsWith("lost k 2-")));
}

}  // namespace
}  // namespace streamfile::testing
