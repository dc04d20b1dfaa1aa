#include <streamfile/app.hpp>
#include <streamfile/maintenance.hpp>

#include "engine/share/shared_page.hpp"
#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"
#include "tests/support/sanitized.hpp"

#include <future>
#include <thread>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

/// The disk of a writer that knows nothing of the shared page, like release 1.0.
class DiskWithoutPage final : public TappedDisk {
public:
    Result<std::unique_ptr<detail::SharedMemory>> share(const Path& /*location*/,
                                                        std::size_t /*size_bytes*/,
                                                        bool /*creates*/) override {
        return nullptr;
    }
};

/// Stops its process as soon as it has written "wanted", and so before it can announce that.
class StoppingDisk final : public ForwardingDisk {
public:
    StoppingDisk() : ForwardingDisk(detail::system_disk()) {}

private:
    struct StoppingFile final : ForwardingFile {
        using ForwardingFile::ForwardingFile;
        Result<void> write(Offset offset, std::string_view bytes) override {
            Result<void> written = ForwardingFile::write(offset, bytes);
            if (bytes.ends_with("wanted") && raise(SIGSTOP) != 0) std::abort();
            return written;
        }
    };

    FilePointer wrap(FilePointer real) override {
        return std::make_shared<StoppingFile>(std::move(real));
    }
};

/// A follower that waits for the key "quiet.one" in a thread, beside a writer of other keys.
class Waking : public ::testing::Test {
protected:
    Store open_on(std::shared_ptr<detail::Disk> disk, bool read_only = false) {
        return must(detail::Handle::open(
            path, {.read_only = read_only, .durability = Durability::written, .log = log.sink()},
            {std::move(disk)}));
    }

    void follow(std::string_view pattern = "quiet.one", std::chrono::nanoseconds timeout = 1h) {
        auto reader = std::make_shared<Reader>(
            must(open_on(followers_disk, true).read_matching(pattern, Position::end())));
        outcome = std::async(std::launch::async, [reader, timeout]() -> std::string {
            for (const auto end = std::chrono::steady_clock::now() + 1min;;) {
                const auto next = reader->next(std::min<std::chrono::nanoseconds>(timeout, 1min));
                // A last look at the deadline would find a record whose wake-up was lost.
                if (std::chrono::steady_clock::now() >= end) return "lost wake-up";
                if (!next) return next.error().message;
                if (*next) return std::string{(*next)->payload};
                if (reader->at_end_of_stream()) return "end";
            }
        });
    }

    /// Writes to other keys until the follower has read next to nothing for a while.
    void put_to_sleep() {
        eventually([&] {
            const std::uint64_t before_bytes = followers_disk->read_bytes;
            for (int step = 0; step < 50; ++step) {
                must(writer.append(fmt::format("busy.{}", step), noise(1, 20'000)));
                std::this_thread::sleep_for(1ms);
            }
            return fs::exists(lock_file) &&
                   followers_disk->read_bytes - before_bytes < 1000 + 13'000 * checks;
        });
    }

    /// Keeps the writer busy until `condition` holds, so that only an announcement can wake the
    /// follower. It appends no record, which would remove the end-of-stream mark.
    void write_until(const std::function<bool()>& condition) {
        detail::Commit commit{detail::Purpose::metadata};
        commit.set("sbusy", "");
        eventually([&] {
            must(detail::Access::handle(writer).commit(commit, Durability::written));
            return condition();
        });
    }

    std::string outcome_while_busy() {
        write_until([&] { return outcome.wait_for(0s) == std::future_status::ready; });
        return outcome.get();
    }

    KeptLog log;
    TempDir directory;
    fs::path path = directory / "test.ss";
    fs::path lock_file = directory / "test.ss.lock";
    std::shared_ptr<TappedDisk> followers_disk = std::make_shared<TappedDisk>();
    Store writer = open_on(detail::system_disk());
    /// How many checks of its path the follower may make while it counts as asleep.
    std::uint64_t checks = 0;
    std::future<std::string> outcome;
};

TEST_F(Waking, AFollowerSleepsThroughOtherKeysAndWakesForItsOwn) {
    for (const char* pattern : {"quiet.one", "quiet.*", "quiet.o*e"}) {
        follow(pattern);
        put_to_sleep();
        must(writer.append("quiet.one", pattern));
        EXPECT_EQ(outcome_while_busy(), pattern);
    }
}

TEST_F(Waking, ShortTimeoutsDoNotMakeAFollowerReadOtherKeys) {
    checks = 20;
    follow("quiet.one", 10ms);
    put_to_sleep();
    must(writer.append("quiet.one", "wanted"));
    EXPECT_EQ(outcome.get(), "wanted");
}

TEST_F(Waking, AFollowerThatWakesLateSkipsToACheckpoint) {
    follow();
    put_to_sleep();
    append_noise(writer, "busy", 20'000, 256);
    const std::uint64_t before_bytes = followers_disk->read_bytes;
    must(writer.append("quiet.one", "wanted"));
    EXPECT_EQ(outcome.get(), "wanted");
    EXPECT_LT(followers_disk->read_bytes - before_bytes, 2000 * 256U);
}

TEST_F(Waking, TheEndOfTheStreamWakesAFollower) {
    follow();
    put_to_sleep();
    must(writer.mark_end_of_stream());
    EXPECT_EQ(outcome_while_busy(), "end");
}

TEST_F(Waking, AWriterThatAnnouncesNothingStillWakesAFollower) {
    Store old = open_on(std::make_shared<DiskWithoutPage>());
    for (const bool others_go_on : {false, true}) {
        follow();
        put_to_sleep();
        must(old.append("quiet.one", "wanted"));
        EXPECT_EQ(others_go_on ? outcome_while_busy() : outcome.get(), "wanted");
    }
}

TEST_F(Waking, AWriterThatStopsBeforeItAnnouncesStillWakesAFollower) {
    const auto may_write = shared_number();
    const Fork stopping{[&] {
        Store store = open_on(std::make_shared<StoppingDisk>());
        eventually([&] { return *may_write == 1; });
        return store.append("quiet.one", "wanted").has_value();
    }};
    follow();
    put_to_sleep();
    *may_write = 1;
    ASSERT_TRUE(stopping.stops());
    EXPECT_EQ(outcome.get(), "wanted");
}

TEST_F(Waking, AFollowerOutlivesTheLockFileAndMakesANewOne) {
    for (const bool sleeps_again : {false, true}) {
        follow();
        put_to_sleep();
        ASSERT_TRUE(fs::remove(lock_file));
        if (sleeps_again) put_to_sleep();
        must(open_on(detail::system_disk()).append("quiet.one", "wanted"));
        EXPECT_EQ(outcome.get(), "wanted");
    }
}

TEST_F(Waking, AFollowerSleepsOnInTheSuccessorOfACompaction) {
    follow();
    put_to_sleep();
    must(compact(writer));
    put_to_sleep();
    std::this_thread::sleep_for(300ms);
    must(writer.append("quiet.one", "wanted"));
    EXPECT_EQ(outcome.get(), "wanted");
}

TEST_F(Waking, ASleepingFollowerLearnsThatItsFileIsDeleted) {
    follow();
    put_to_sleep();
    ASSERT_TRUE(fs::remove(path));
    EXPECT_THAT(outcome.get(), ::testing::HasSubstr("was deleted"));
}

TEST_F(Waking, WhatACrashHasLeftInTheLockFileDoesNoHarm) {
    write_file(lock_file, noise(7, sizeof(detail::SharedPage::Layout)));
    follow();
    put_to_sleep();
    must(writer.append("quiet.one", "wanted"));
    EXPECT_EQ(outcome.get(), "wanted");
}

TEST_F(Waking, AnotherProgramsFileInPlaceOfTheLockFileIsLeftAlone) {
    const std::string large = noise(7, sizeof(detail::SharedPage::Layout));
    write_file(directory / "other", large);
    for (const bool is_link : {false, true}) {
        fs::remove(lock_file);
        is_link ? fs::create_symlink("other", lock_file) : write_file(lock_file, "4711\n");
        follow();
        for (int step = 0; step < 200; ++step) {
            must(writer.append("busy", ""));
            std::this_thread::sleep_for(1ms);
        }
        must(writer.append("quiet.one", "wanted"));
        EXPECT_EQ(outcome.get(), "wanted");
        EXPECT_TRUE(read_file(lock_file) == (is_link ? large : "4711\n"));
    }
}

TEST_F(Waking, AHandlesOwnWritesMakeNoLockFile) {
    Reader reader = must(writer.read("quiet.one"));
    for (int step = 0; step < 100; ++step) {
        must(writer.append("busy", ""));
        EXPECT_FALSE(must(reader.next(1ms)));
    }
    EXPECT_FALSE(fs::exists(lock_file));
}

TEST_F(Waking, AFollowerThatGivesUpItsPrivilegesStillWakes) {
    if (is_thread_sanitized) GTEST_SKIP() << "the sanitizer allows no thread after this fork";
    if (geteuid() != 0) GTEST_SKIP() << "only root has privileges to give up";
    fs::permissions(path, fs::perms{0600});
    for (const bool is_asleep_first : {false, true}) {
        fs::remove(lock_file);
        const auto has_dropped = shared_number();
        Fork follower{[&] {
            Reader reader = must(open_on(followers_disk, true).read("quiet.one", Position::end()));
            for (int waits = is_asleep_first ? 300 : 1; waits > 0; --waits) must(reader.next(1ms));
            *has_dropped = setuid(65534) == 0 ? 1 : 2;
            const auto end = std::chrono::steady_clock::now() + 30s;
            return must(reader.next(30s)) && std::chrono::steady_clock::now() < end;
        }};
        int writes_left = 200;
        write_until([&] { return *has_dropped > 0 && --writes_left == 0; });
        std::this_thread::sleep_for(300ms);
        must(open_on(std::make_shared<DiskWithoutPage>()).append("quiet.one", "wanted"));
        EXPECT_TRUE(follower.succeeds()) << is_asleep_first;
    }
}

TEST_F(Waking, AnAppSleepsThroughOtherKeysAndWakesForItsOwn) {
    std::atomic<int> handled = 0;
    App app{"test"};
    app.broker(FileBroker{open_on(followers_disk)}).subscribe("quiet.one", [&](const Record&) {
        ++handled;
        return ack();
    });
    must(app.start());
    for (int round = 1; round <= 3; ++round) {
        put_to_sleep();
        must(writer.append("quiet.one", ""));
        write_until([&] { return handled == round; });
    }
    put_to_sleep();
    must(writer.mark_end_of_stream());
    write_until([&] { return app.finished(); });
    must(app.stop());
}

}  // namespace
}  // namespace streamfile::testing
