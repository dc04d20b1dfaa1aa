// Real writers and replicators are killed at random, while retention and compaction run. Whatever
// can be restored must be the file as it was after some commit.

#include "engine/io/descriptor.hpp"
#include "tests/support/fork.hpp"
#include "tests/support/process.hpp"
#include "tests/support/replica_fixture.hpp"
#include "tests/torture/dice.hpp"
#include "tests/torture/scale.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <map>

namespace streamfile::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// What the commits do follows from their numbers, which count from 1. So the value `count` of a
/// file says what else it must hold.
struct NumberedCommits {
    static constexpr std::uint64_t key_count = 5;
    static constexpr std::uint64_t value_count = 100;
    static constexpr std::uint64_t wide_period = 40;
    static constexpr std::uint64_t wide_keys = 30;

    static std::string payload(std::uint64_t number) {
        return noise(number, number % 7 == 0 ? 150'000 : number % 3 * 4000);
    }
    static std::uint64_t count_in(const Store& store) {
        return std::stoull(must(store.get("count")).value_or("0"));
    }

    static Batch commit(std::uint64_t number) {
        Batch batch;
        batch.add(fmt::format("k{}", number % key_count), payload(number));
        batch.set(fmt::format("v{}", number % value_count), std::to_string(number));
        for (std::uint64_t key = 0; number % wide_period == 0 && key < wide_keys; ++key) {
            batch.add(fmt::format("wide{}", key), std::to_string(number));
        }
        batch.set("count", std::to_string(number));
        return batch;
    }

    /// Checks that the file is exactly as after its last commit, less what retention has freed.
    static void check(const Store& store) {
        const std::uint64_t count = count_in(store);
        const auto check_key = [&](const std::string& key, Sequence last, const auto& expected) {
            const detail::KeyRange range = range_of(store, key);
            ASSERT_EQ(range.next, last + 1) << key << " after commit " << count;
            Reader reader = must(store.read(key));
            for (Sequence sequence = range.floor; sequence <= last; ++sequence) {
                ASSERT_TRUE(must(reader.next()).value().payload == expected(sequence)) << key;
            }
        };
        for (std::uint64_t first = 1; first <= key_count; ++first) {
            check_key(
                fmt::format("k{}", first % key_count), (count + key_count - first) / key_count,
                [&](Sequence sequence) { return payload(first + (sequence - 1) * key_count); });
        }
        for (std::uint64_t key = 0; key < wide_keys; ++key) {
            check_key(fmt::format("wide{}", key), count / wide_period,
                      [](Sequence sequence) { return std::to_string(sequence * wide_period); });
        }
        for (std::uint64_t number = detail::excess(count, value_count) + 1; number <= count;
             ++number) {
            ASSERT_EQ(must(store.get(fmt::format("v{}", number % value_count))),
                      std::to_string(number));
        }
    }
};

/// When each commit was made, in memory that outlives the writers.
struct CommitTimes {
    /// More than the longest run makes. Replicators that are killed this often get little pruning
    /// done, so the replica can reach back much further than it is told to keep.
    static constexpr std::size_t kept = 1 << 21;
    struct Times {
        std::atomic<Timestamp> begun;
        std::atomic<Timestamp> ended;
    };

    Times& of(std::uint64_t number) { return times.at(number); }
    std::array<Times, kept> times;
};

class ReplicaKills : public Replica {
protected:
    ReplicaKills() {
        tuning = {.checkpoint_bytes = 1 << 20,
                  .spill_names = 64,
                  .wide_commit_names = 16,
                  .piece_bytes = 256 << 10,
                  .generation_slack_bytes = 1 << 20,
                  .generation_handover = 2s};
        Store store = open();
        must(set_retention(store, {.max_bytes = 2 << 20}));
    }

    void start_writer() {
        writer_.emplace([&, seed = dice.any()] {
            Dice own{seed};
            Store store = open({.durability = own.pick({Durability::written, Durability::durable}),
                                .mapped = own.one_in(3)});
            for (std::uint64_t number = NumberedCommits::count_in(store) + 1;; ++number) {
                times_->of(number).ended = Timestamp::max();
                times_->of(number).begun = now();
                const Committed committed = must(store.commit(NumberedCommits::commit(number)));
                times_->of(number).ended = now();
                if (committed.sequences.front() != (number - 1) / NumberedCommits::key_count + 1) {
                    throw std::runtime_error{fmt::format("commit {} was made twice", number)};
                }
                if (own.one_in(compaction_odds)) must(compact(store));
                if (own.one_in(60)) must(apply_retention(store));
                std::this_thread::sleep_for(commit_pause);
            }
            return false;
        });
    }

    void start_replicator(std::optional<Fork>& replicator, ReplicateOptions options) {
        options.log = [](const LogEvent&) {};
        replicator.emplace([&] {
            must(detail::replicate(path, place, options, {.tuning = tuning}));
            return false;
        });
    }

    /// Restores, and checks the file. Returns the number of its last commit.
    std::optional<std::uint64_t> check_restore(std::optional<Timestamp> at = {},
                                               bool is_listed = false) {
        const Result<Restored> restored = try_restore(at);
        if (code_of(restored) == ErrorCode::not_found) return std::nullopt;
        must(restored);
        const Store store = open_copy();
        NumberedCommits::check(store);
        const std::uint64_t count = NumberedCommits::count_in(store);
        if (at && count > 0) {
            EXPECT_LE(times_->of(count).begun.load(), *at);
        }
        EXPECT_THAT(restored->damage, ::testing::IsEmpty());
        if (at && (is_listed || restored->warnings.empty())) {
            EXPECT_GE(times_->of(count + 1).ended.load(), *at) << "commit " << count + 1;
            ++exact_restores;
        }
        return count;
    }

    /// Restores a random moment from the first to the last that the replica lists.
    void check_some_moment() {
        const Restorable listed = must(restorable(place));
        ASSERT_THAT(listed.damage, ::testing::IsEmpty());
        const auto& span = listed.spans.at(dice.below(listed.spans.size()));
        const Timestamp until = dice.one_in(4) ? listed.spans.back().last : span.last;
        const std::chrono::nanoseconds into{dice.below(std::max((until - span.first).count(), 1L))};
        const Timestamp at = span.first + into;
        // The commit after the newest moment may not have been shipped.
        EXPECT_TRUE(check_restore(at < listed.spans.back().last ? std::optional{at} : std::nullopt,
                                  at <= span.last));
    }

    void check_that_all_arrives() {
        writer_.reset();
        ship();
        EXPECT_EQ(check_restore(), NumberedCommits::count_in(open({.read_only = true})));
    }

    Dice dice{first_seed()};
    std::uint64_t compaction_odds = 300;
    std::chrono::microseconds commit_pause = 300us;
    std::uint64_t exact_restores = 0;
    std::shared_ptr<CommitTimes> times_ = shared_value<CommitTimes>();
    std::optional<Fork> writer_;
};
INSTANTIATE_TEST_SUITE_P(On, ReplicaKills, ::testing::Values(IoPath::io_uring));

TEST_P(ReplicaKills, RealProcessesLoseNoCommitThatWasShipped) {
    SCOPED_TRACE(fmt::format("TORTURE_SEED={}", first_seed()));
    const std::uint64_t kills = std::max<std::uint64_t>(200, 10 * setting("TORTURE_KILLS", 0));
    std::uint64_t newest = 0;
    start_writer();
    for (std::uint64_t kill = 0; kill < kills && !HasFailure(); ++kill) {
        std::array<std::optional<Fork>, 2> replicators;
        for (auto& replicator : std::span{replicators}.first(dice.one_in(5) ? 2 : 1)) {
            start_replicator(replicator, {.interval = 1ms * (1 + dice.below(20)), .keep = 2s});
        }
        std::this_thread::sleep_for(1us * dice.below(40'000));
        ASSERT_TRUE(writer_->is_running());
        writer_.reset();
        start_writer();
        std::this_thread::sleep_for(1us * dice.below(40'000));
        for (auto& replicator : replicators) {
            ASSERT_TRUE(!replicator || replicator->is_running());
            replicator.reset();
        }

        const std::optional<std::uint64_t> count = check_restore();
        ASSERT_GE(count.value_or(0), newest);
        newest = count.value_or(0);
        if (count && dice.one_in(2)) check_some_moment();
    }
    check_that_all_arrives();
    EXPECT_GT(exact_restores, 0);
    fmt::print("{} kills each of a writer and a replicator, over {} commits\n", kills, newest);
}

/// MinIO on a free port of the loopback address, which rclone knows as the remote `s3test`.
class S3Server {
public:
    S3Server(std::string program, fs::path folder)
        : program_(std::move(program)), folder_(std::move(folder)) {
        const detail::Descriptor probe{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
        sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
        socklen_t size = sizeof address;
        auto* const generic = reinterpret_cast<sockaddr*>(&address);
        if (bind(probe.get(), generic, size) != 0 ||
            getsockname(probe.get(), generic, &size) != 0) {
            throw std::runtime_error{"no free port"};
        }
        address_ = fmt::format("127.0.0.1:{}", ntohs(address.sin_port));
        for (const auto& [name, value] : std::map<std::string, std::string>{
                 {"MINIO_ROOT_USER", "tester"},
                 {"MINIO_ROOT_PASSWORD", "only-for-this-test"},
                 {"MINIO_UPDATE", "off"},
                 {"MINIO_BROWSER", "off"},
                 {"MINIO_CI_CD", "on"},
                 {"RCLONE_CONFIG", "/dev/null"},
                 {"RCLONE_CONFIG_S3TEST_TYPE", "s3"},
                 {"RCLONE_CONFIG_S3TEST_PROVIDER", "Minio"},
                 {"RCLONE_CONFIG_S3TEST_ENDPOINT", "http://" + address_},
                 {"RCLONE_CONFIG_S3TEST_ACCESS_KEY_ID", "tester"},
                 {"RCLONE_CONFIG_S3TEST_SECRET_ACCESS_KEY", "only-for-this-test"},
                 {"AWS_EC2_METADATA_DISABLED", "true"},
                 {"AWS_CA_BUNDLE", ""}}) {
            if (setenv(name.c_str(), value.c_str(), 1) != 0) throw std::bad_alloc{};
        }
    }

    void start() {
        server_.emplace(Command{program_, "server", "--quiet", "--address", address_, "--certs-dir",
                                folder_ / "certs", folder_ / "data"});
        eventually([] {
            return run({"rclone", "--retries=1", "--low-level-retries=1", "lsd", "s3test:"})
                       .status == 0;
        });
    }
    void kill() { server_.reset(); }

private:
    std::string program_;
    fs::path folder_;
    std::string address_;
    std::optional<Child> server_;
};

TEST_P(ReplicaKills, AnS3ServerThatIsStoppedAndStartedLosesNoCommitEither) {
    const char* const program = std::getenv("STREAMFILE_MINIO");
    if (program == nullptr) GTEST_SKIP() << "./dev test-s3 installs MinIO, and runs this";
    SCOPED_TRACE(fmt::format("TORTURE_SEED={}", first_seed()));
    S3Server server{program, directory / "minio"};
    server.start();
    place = "rclone:s3test:replicas/shop";
    tuning.piece_bytes = 4 << 20;
    commit_pause = 10ms;
    ship();

    // This replicator lives through the outage.
    const auto newest = shared_value<std::atomic<Timestamp>>();
    const auto failures = shared_number();
    const ReplicateOptions options{
        .interval = 100ms, .keep = 3s, .on_status = [&](const auto& status) {
            *newest = status.restorable.value_or(Timestamp{});
            if (status.failure) ++*failures;
        }};
    std::uint64_t last_count = 0;
    for (std::uint64_t kill = 0; kill < setting("TORTURE_KILLS", 12) && !HasFailure(); ++kill) {
        start_writer();
        std::optional<Fork> replicator;
        start_replicator(replicator, options);
        const auto await_news = [&] {
            eventually([&, since = now()] { return newest->load() > since; });
        };
        if (kill % 6 == 3) {
            await_news();
            server.kill();
            eventually([&, before = failures->load()] { return *failures > before + 1; });
            server.start();
            await_news();
        }
        std::this_thread::sleep_for(1ms * dice.below(1500));
        ASSERT_TRUE(writer_->is_running() && replicator->is_running());
        writer_.reset();
        replicator.reset();
        // The last rclone of the replicator lives on, and may still be deleting pieces.
        eventually([&] { return must(restorable(place)).damage.empty(); });
        const std::uint64_t count = check_restore().value();
        ASSERT_GE(count, std::exchange(last_count, count));
    }
    check_that_all_arrives();
    check_some_moment();
    ship({.keep = 0s});
    EXPECT_THAT(must(restorable(place)).spans, ::testing::SizeIs(::testing::Lt(10)));
    EXPECT_GT(last_count, 0);
}

}  // namespace
}  // namespace streamfile::testing
