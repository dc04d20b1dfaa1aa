// Tests for bugs that similar systems have had, and that no other test here rules out.

#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"

#include <fmt/format.h>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Call = TappedDisk::Call;

TEST_P(Engine, AFileThatNeedsRecoveryOpensAndReadsWhileEveryWriteFails) {
    write_and_die([](Store& store) { must(store.append("k", "a")); });
    const std::string torn = read_file(path) + "half a frame";
    write_file(path, torn);
    disk->fail(Call::write, ENOSPC);
    disk->fail(Call::sync, ENOSPC);
    EXPECT_THAT(drain(open().read("k")), ElementsAre("k 1 a"));
    EXPECT_EQ(read_file(path), torn);
}

TEST_P(Engine, ACheckpointAheadOfTheDataEndsTheOpenWithWhatIsMissing) {
    must(open().append("k", "a"));
    const std::uint64_t size_bytes = std::filesystem::file_size(path);
    must(open().append("k", "b"));
    std::filesystem::resize_file(path, size_bytes);
    EXPECT_THAT(must(info(open())).damage,
                Contains(HasSubstr("1 records of unknown keys are lost")));
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "lost"));
}

TEST_P(Engine, AKillBetweenDataAndCheckpointLetsNothingBeOverwritten) {
    must(open().append("k", "checkpointed"));
    write_and_die([](Store& store) { must(store.append({"k", "unread"}, Durability::written)); });
    must(open().append("k", "next"));
    EXPECT_THAT(read_all(), ElementsAre("k 1 checkpointed", "k 2 unread", "k 3 next"));
}

TEST_P(Engine, AWriterThatIsStoppedWithTheLockGivesOthersATimeoutAndGoesOnAfterwards) {
    open();
    const auto appended = shared_number();
    const Fork holder{[&] {
        Store store = open();
        disk->before_change = [](std::string_view /*call*/) {
            static const int stopped = std::raise(SIGSTOP);
            (void)stopped;
        };
        *appended = must(store.append("k", "first")).sequence;
        return pause() == 0;
    }};
    ASSERT_TRUE(holder.stops());
    EXPECT_EQ(code_of(open({.lock_timeout = 20ms}).append("k", "forced")), ErrorCode::timeout);
    holder.signal(SIGCONT);
    eventually([&] { return *appended == 1; });
    must(open().append("k", "second"));
    EXPECT_THAT(read_all(), ElementsAre("k 1 first", "k 2 second"));
    EXPECT_THAT(damage(), IsEmpty());
}

TEST(OneKey, AmongAMillionTakesLittleMoreReadingThanAlone) {
    const TempDir directory;
    const auto disk = std::make_shared<TappedDisk>();
    const auto open = [&](const StoreOptions& options = {}) {
        return must(detail::Handle::open(directory / "keys.ss", options, {.disk = disk}));
    };
    const auto bytes_to_read_it = [&] {
        const std::uint64_t before = disk->read_bytes;
        const Store store = open({.read_only = true});
        EXPECT_EQ(check_noise(store.read("wanted"), 100), 1000);
        return disk->read_bytes - before;
    };
    must(open().commit(noise_batch("wanted", 1, 1000, 100)));
    const std::uint64_t alone = bytes_to_read_it();
    {
        Store store = open({.durability = Durability::written});
        for (int thousand = 0; thousand < 1000; ++thousand) {
            Batch batch;
            while (batch.size() < 1000)
                batch.add(fmt::format("{}.{}", thousand, batch.size()), "x");
            must(store.commit(batch));
        }
    }
    EXPECT_LE(bytes_to_read_it(), alone + 256 * detail::kib);
}

}  // namespace
}  // namespace streamfile::testing
