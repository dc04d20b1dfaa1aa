#include <streamfile/maintenance.hpp>

#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"
#include "tests/support/process.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <fstream>
#include <future>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::IsEmpty;

const StoreOptions mapped_mode{.durability = Durability::written, .mapped = true};

class Mapped : public Engine {
protected:
    /// Runs `work` in a process that has a file system of 32 MiB in the test's directory.
    void on_small_disk(std::string_view type, const std::function<void()>& work) {
        const auto is_mounted = shared_number();
        const TempDir other;
        const std::string script =
            type == "tmpfs"
                ? R"(mount -t tmpfs -o size=32m tmpfs "$1")"
                : R"(PATH=$PATH:/sbin && mkfs.ext4 -q -m 0 -b 4096 "$0" 32M && mount -o loop "$0" "$1")";
        const bool holds =
            Fork{[&] {
                if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, "") != 0 ||
                    run({"sh", "-c", script, other / "image", directory.path()}).status != 0) {
                    return false;
                }
                *is_mounted = 1;
                work();
                return !HasFailure();
            }}.succeeds();
        if (*is_mounted == 0) GTEST_SKIP() << "this user may not mount " << type;
        EXPECT_TRUE(holds) << type;
    }

    /// Writes past the start of the file, which is never mapped.
    void pad_file() { must(open().append("padding", noise(1, 2 << 20))); }

    void fill_disk() {
        std::ofstream ballast{directory / "ballast", std::ios::app};
        while (ballast << std::string(4096, 'x') << std::flush) continue;
    }
};

INSTANTIATE_TEST_SUITE_P(On, Mapped, ::testing::Values(IoPath::io_uring));

TEST_P(Mapped, SmallCommitsTakeFewWritesAndSurviveTheProcess) {
    pad_file();
    const auto writes = shared_number();
    disk->before_change = [&](std::string_view call) { *writes += call == "write" ? 1 : 0; };
    const Fork writer{[&] {
        // With a clock that stands still, all commits are one burst.
        Store store = must(detail::Handle::open(path, mapped_mode, {disk, clock}));
        append_noise(store, "k", 20'000, 256);
        return raise(SIGSTOP) == 0;
    }};
    ASSERT_TRUE(writer.stops());
    writer.signal(SIGKILL);
    EXPECT_LT(*writes, 100U);
    EXPECT_EQ(check_noise(open().read("k"), 256), 20'000U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Mapped, TheLastStoreOfABurstWakesAFollower) {
    pad_file();
    Store store = open({.durability = Durability::written, .sync_interval = 1h, .mapped = true});
    Reader reader = must(open({.read_only = true}).read("k"));
    for (Sequence next = 1; next < 2000; next += 20) {
        auto last = std::async(std::launch::async, [&] {
            const auto end = std::chrono::steady_clock::now() + 30s;
            while (must(reader.next(30s)).value().sequence < next + 19) continue;
            return std::chrono::steady_clock::now() < end;
        });
        for (int left = 20; left > 0; --left) must(store.append("k", ""));
        ASSERT_TRUE(last.get()) << "the wake-up was lost";
    }
}

TEST_P(Mapped, AWriterGoesOnAfterOthersHaveCutTheFile) {
    pad_file();
    Store store = open(mapped_mode);
    for (int round = 0; round < 20; ++round) {
        append_noise(store, "k", 100, 256);
        // Closing gives back the space that the mapped writer has allocated.
        must(open().append("other", ""));
        if (round % 5 == 0) must(compact(store));
    }
    EXPECT_EQ(check_noise(open().read("k"), 256), 2000U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Mapped, AFullDiskIsAnErrorAndNeverASignal) {
    for (const char* type : {"tmpfs", "ext4"}) {
        on_small_disk(type, [&] {
            pad_file();
            Store store = open(mapped_mode);
            Sequence next = 1;
            const auto append_until_full = [&] {
                Result<Appended> last;
                while ((last = store.append("k", noise(next, 256)))) ++next;
                EXPECT_EQ(code_of(last), ErrorCode::no_space);
            };
            for (; next < 1000; ++next) must(store.append("k", noise(next, 256)));
            // Another program takes all space while a stretch is mapped.
            fill_disk();
            append_until_full();
            std::filesystem::remove(directory / "ballast");
            append_until_full();
            EXPECT_GT(next, 50'000U);
            EXPECT_EQ(check_noise(store.read("k"), 256), next - 1);
        });
    }
}

TEST_P(Mapped, SpaceThatRetentionFreesMayBeTakenByAnotherProgram) {
    for (const char* type : {"tmpfs", "ext4"}) {
        on_small_disk(type, [&] {
            pad_file();
            Store store = open(mapped_mode);
            for (int round = 0; round < 10; ++round) {
                append_noise(store, "k", 3000, 256);
                must(purge(store, "k"));
                fill_disk();
                for (int left = 500; left > 0; --left) {
                    const Result<Appended> appended = store.append("other", noise(1, 256));
                    EXPECT_TRUE(appended || appended.error().code == ErrorCode::no_space);
                }
                std::filesystem::remove(directory / "ballast");
            }
            EXPECT_THAT(damage(), IsEmpty());
        });
    }
}

}  // namespace
}  // namespace streamfile::testing
