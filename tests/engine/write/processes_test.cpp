#include "engine/io/range_lock.hpp"
#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>
#include <deque>
#include <future>
#include <random>
#include <sstream>
#include <thread>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST_P(Engine, EveryAcknowledgedRecordSurvivesSigkillWhileAFollowerReadsOn) {
    constexpr std::size_t size_bytes = 2000;
    std::mt19937 random{11};
    open();
    Reader follower = must(open({.read_only = true}).read("k"));
    Sequence followed = 0;
    const auto acknowledged = shared_number();
    for (int round = 0; round < 12; ++round) {
        const Sequence before = *acknowledged;
        const std::size_t count = round % 2 == 0 ? 1 : 100;
        {
            const Fork writer{[&] {
                Store store = open(
                    {.durability = round % 3 == 0 ? Durability::durable : Durability::written});
                std::deque<Ticket> tickets;
                for (Sequence next = followed + 1;; next += count) {
                    tickets.push_back(
                        must(store.submit(noise_batch("k", next, count, size_bytes))));
                    if (tickets.size() < 10) continue;
                    *acknowledged = must(tickets.front().wait()).sequences.back();
                    tickets.pop_front();
                }
                return false;
            }};
            eventually([&] { return *acknowledged > before; });
            std::this_thread::sleep_for(1us * (random() % 5000));
        }
        const Sequence stored = check_noise(open().read("k", Position::sequence(followed + 1)),
                                            size_bytes, followed + 1);
        ASSERT_GE(stored, *acknowledged);
        ASSERT_EQ((stored - followed) % count, 0U);
        while (const auto record = must(follower.next())) ASSERT_EQ(record->sequence, ++followed);
        ASSERT_EQ(followed, stored);
    }
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, WritersThatNeverPauseStillTakeTurns) {
    const auto finished = shared_number();
    std::deque<Fork> writers;
    for (const std::string key : {"a", "b", "c"}) {
        writers.emplace_back([&] {
            Store store = open({.durability = Durability::written});
            // No writer stops until all three have flushed 200 commits.
            for (Sequence next = 1; *finished < 3; ++next) {
                Batch batch = noise_batch(key, next, 1, key == "a" ? 140'000 : 50);
                batch.add("shared", "");
                must(key == "b" ? store.commit(batch).map([](auto) {})
                                : store.submit(batch).map([](auto) {}));
                if (next == 200) *finished += store.flush() ? 1 : 0;
            }
            return store.close().has_value();
        });
    }
    for (Fork& writer : writers) EXPECT_TRUE(writer.succeeds());
    const Store store = open();
    EXPECT_EQ(check_noise(store.read("a"), 140'000) + check_noise(store.read("b"), 50) +
                  check_noise(store.read("c"), 50),
              must(info(store)).keys.back().last);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, AStuckHolderGivesOthersATimeoutAndAKillFreesTheLock) {
    open();
    const auto is_locked = shared_number();
    std::optional<Fork> holder{[&] {
        const auto file = must(disk->open(path, {}));
        *is_locked = must(file->try_lock()) ? 1 : 0;
        return pause() == 0;
    }};
    eventually([&] { return *is_locked == 1; });
    EXPECT_EQ(code_of(open({.lock_timeout = 20ms}).append("k", "a")), ErrorCode::timeout);
    holder.reset();
    must(open().append("k", "b"));
    EXPECT_THAT(read_all(), ElementsAre("k 1 b"));
}

/// Locks the one byte that the kernel keeps locked while a killed writer's direct writes go on.
detail::Descriptor lock_as_a_killed_writer(const std::filesystem::path& path) {
    detail::Descriptor direct = detail::Descriptor::open(path, O_RDWR);
    EXPECT_TRUE(must(detail::set_range_lock(direct, detail::one_byte_at(1), F_WRLCK, path)));
    return direct;
}

TEST_P(Engine, OpeningWaitsForTheLastWriteOfAKilledProcess) {
    std::string before;
    write_and_die([&](Store& store) {
        must(store.set("count", "1"));
        before = read_file(path);
        must(store.set("count", "2"));
    });
    const std::string landed = read_file(path);
    write_file(path, before);
    std::optional killed = lock_as_a_killed_writer(path);

    // Another writer keeps trying the lock meanwhile, which must not end the wait.
    const auto file = must(disk->open(path, {}));
    const std::jthread other{[&](const std::stop_token& stop) {
        while (!stop.stop_requested() && !must(file->try_lock())) continue;
    }};
    auto opened = std::async(std::launch::async, [&] { return open({.lock_timeout = 1h}); });
    EXPECT_EQ(opened.wait_for(200ms), std::future_status::timeout);
    must(detail::write_at(*killed, detail::Offset{0}, landed, path));
    killed.reset();
    EXPECT_EQ(must(opened.get().get("count")), "2");
}

TEST_P(Engine, AFileOpensEvenIfTheWritesOfAKilledProcessNeverEnd) {
    must(open().set("count", "1"));
    const detail::Descriptor killed = lock_as_a_killed_writer(path);
    Store store = open({.lock_timeout = 20ms});
    EXPECT_EQ(must(store.get("count")), "1");
    EXPECT_EQ(code_of(store.set("count", "2")), ErrorCode::timeout);
}

TEST_P(Engine, OpeningDoesNotWaitForALiveWriter) {
    open();
    const auto file = must(disk->open(path, {}));
    ASSERT_TRUE(must(file->try_lock()));
    const detail::Instant before = clock->now();
    open_paused();
    EXPECT_EQ(clock->now(), before);
}

TEST_P(Engine, AForkedChildLeavesItsParentsHandleAndLockAlone) {
    std::optional<Store> store = open();
    std::optional<Reader> reader = must(store->read("k"));
    const Ticket ticket = must(store->submit(noise_batch("k", 1, 10'000, 256)));
    EXPECT_TRUE(Fork{[&] {
                    const bool is_refused = code_of(store->append("k", "x")) == ErrorCode::closed &&
                                            code_of(reader->next()) == ErrorCode::closed &&
                                            code_of(ticket.wait()) == ErrorCode::closed;
                    store.reset();
                    reader.reset();
                    return is_refused;
                }}.succeeds());
    must(store->commit(noise_batch("k", 10'001, 1000, 256)));
    must(store->close());

    auto file = must(disk->open(path, {}));
    ASSERT_TRUE(must(file->try_lock()));
    const Fork lingering{[] { return pause() == 0; }};
    file.reset();
    must(open().commit(noise_batch("k", 11'001, 1, 256)));
    EXPECT_EQ(check_noise(open().read("k"), 256), 11'001U);
}

TEST_P(Engine, AllWorksWhereTheKernelRefusesIoUring) {
    Sequence next = 1;
    for (const unsigned call : {SYS_io_uring_setup, SYS_io_uring_enter}) {
        for (const unsigned error : {EPERM, ENOSYS, ENOMEM}) {
            Fork writer{[&] {
                std::array<sock_filter, 4> filter{{
                    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                }};
                const sock_fprog program{filter.size(), filter.data()};
                if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
                    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
                    return false;
                }
                Store store = open();
                must(store.commit(noise_batch("k", next, 1000, 256)));
                disk->is_cold = true;
                return check_noise(store.read("k"), 256) == next + 999 &&
                       (call != SYS_io_uring_setup || store.io_path() == IoPath::plain);
            }};
            EXPECT_TRUE(writer.succeeds()) << call << " " << error;
            next += 1000;
        }
    }
}

TEST_P(Engine, ReadPermissionIsEnoughToFollow) {
    namespace fs = std::filesystem;
    must(open().append("k", "a"));
    fs::permissions(directory.path(), fs::perms{0755});
    fs::permissions(path, fs::perms{0444});
    EXPECT_TRUE(Fork{[&] {
                    constexpr uid_t nobody = 65534;
                    if (geteuid() == 0 && setuid(nobody) != 0) return false;
                    Reader reader = must(open({.read_only = true}).read("k"));
                    return code_of(try_open()) == ErrorCode::permission_denied &&
                           must(reader.next()) && !must(reader.next(1ms));
                }}.succeeds());
}

TEST_P(Engine, RunningOutOfDescriptorsIsAnErrorThatChangesNothing) {
    must(open().append("k", "a"));
    const std::string before = read_file(path);
    EXPECT_TRUE(Fork{[&] {
                    const rlimit none{};
                    return setrlimit(RLIMIT_NOFILE, &none) == 0 &&
                           code_of(try_open()) == ErrorCode::io;
                }}.succeeds());
    EXPECT_EQ(read_file(path), before);
}

TEST_P(Engine, SpaceSetAsideStaysWithinTheLimitOnFileSize) {
    Fork writer{[&] {
        const rlimit limit{400 << 10, 400 << 10};
        if (setrlimit(RLIMIT_FSIZE, &limit) != 0) return false;
        Store store = open();
        must(store.commit(noise_batch("k", 1, 1000, 256)));
        must(store.close());
        store = open();
        for (Sequence next = 1001; next <= 1020; ++next) must(store.append("k", noise(next, 256)));
        return store.close().has_value();
    }};
    EXPECT_TRUE(writer.succeeds());
    EXPECT_EQ(check_noise(open().read("k"), 256), 1020U);
}

TEST_P(Engine, AWriteThatIsUnderWayIsNotCalledTorn) {
    must(open().append("k", "a"));
    const std::shared_ptr<detail::File> writer = must(detail::system_disk()->open(path, {}));
    ASSERT_TRUE(must(writer->try_lock()));
    must(writer->write(must(writer->size()).end, "half a frame"));
    const Store looker = open({.read_only = true});
    EXPECT_EQ(must(info(looker)).torn_tail_bytes, 0U);
    EXPECT_EQ(must(verify(looker)).torn_tail_bytes, 0U);

    must(writer->unlock());
    EXPECT_EQ(must(info(looker)).torn_tail_bytes, 12U);
    EXPECT_EQ(must(verify(looker)).torn_tail_bytes, 12U);
}

TEST_P(Engine, AFileUnderSteadyAppendsNeverShowsATornTail) {
    Store store = open({.durability = Durability::written});
    const std::jthread writer{[&](const std::stop_token& stop) {
        for (int left = 3000; left > 0 && !stop.stop_requested(); --left) {
            append_noise(store, "k", 1, 30'000);
        }
    }};
    const Store looker = open({.read_only = true});
    for (int look = 0; look < 300; ++look) ASSERT_EQ(must(info(looker)).torn_tail_bytes, 0U);
}

/// Whether the kernel would leave this address out of a forked child.
bool is_kept_from_children(const void* address) {
    const auto wanted = reinterpret_cast<std::uintptr_t>(address);
    std::istringstream maps{read_file("/proc/self/smaps")};
    bool is_inside = false;
    for (std::string line; std::getline(maps, line);) {
        std::uintptr_t begin = 0;
        std::uintptr_t end = 0;
        if (std::sscanf(line.c_str(), "%lx-%lx ", &begin, &end) == 2) {
            is_inside = begin <= wanted && wanted < end;
        } else if (is_inside && line.starts_with("VmFlags:")) {
            return line.find(" dc") != line.npos;
        }
    }
    throw std::runtime_error{"the address is not mapped"};
}

TEST(DirectRequests, KeepTheirBuffersFromAForkedChildOnlyWhileInFlight) {
    const TempDir directory;
    write_file(directory / "file", "");
    const auto file = must(detail::system_disk()->open(directory / "file", {}));
    detail::Buffer buffer;
    const std::span bytes{buffer.place({}, detail::mib), detail::mib};
    std::ranges::fill(bytes, 'x');
    const char* middle = &bytes[bytes.size() / 2];
    const std::unique_ptr<detail::IoQueue> queue = file->queue();
    if (!queue) GTEST_SKIP() << "there is no io_uring or no O_DIRECT here";

    queue->start_write({}, {bytes.data(), bytes.size()}, 1);
    EXPECT_TRUE(is_kept_from_children(middle));
    queue->wait();
    EXPECT_FALSE(is_kept_from_children(middle));
    queue->start_read({}, bytes, detail::ReadFrom::device, 2);
    EXPECT_TRUE(is_kept_from_children(middle));
    queue->wait();
    EXPECT_FALSE(is_kept_from_children(middle));
}

}  // namespace
}  // namespace streamfile::testing
