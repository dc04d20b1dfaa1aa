// Runs real processes on a real file system, and kills and stops them at random. There are three
// writers, two subscribers, a scanner that reads what retention is freeing, and a follower that is
// called the tailer.

#include <streamfile/app.hpp>
#include <streamfile/maintenance.hpp>
#include <streamfile/subscriptions.hpp>

#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"
#include "tests/support/process.hpp"
#include "tests/torture/dice.hpp"
#include "tests/torture/scale.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <fstream>
#include <set>
#include <thread>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr std::size_t writers = 3;
constexpr std::size_t subscribers = 2;
constexpr std::size_t scanner = writers + subscribers;
constexpr std::size_t tailer = scanner + 1;
constexpr std::uint64_t kills_per_file = 50;
/// Writers slow down after this many ids, so that their data does not fill the disk in a long run.
constexpr std::uint64_t max_id = 40'000;
constexpr Sequence refused = UINT64_MAX;
constexpr uid_t nobody = 65534;

void require(bool condition, std::string_view what) {
    if (!condition) throw std::runtime_error{std::string{what}};
}

/// Every 64th payload is large enough to be written through the io_uring queue.
std::string payload_of(std::uint64_t id) {
    return fmt::format("{} {}", id, noise(id, id % 64 == 0 ? 150'000 : id % 300));
}

std::uint64_t id_in(std::string_view payload) {
    return std::stoull(std::string{payload.substr(0, 20)});
}

/// The memory that the test shares with its processes. It outlasts those that are killed.
struct Tally {
    std::atomic<std::uint64_t> last_id;
    /// For each record's id, the sequence that its commit returned for the key `in`, or `refused`.
    std::array<std::atomic<Sequence>, 1 << 20> acknowledged;
    /// For each sequence of `in`, the id that the tailer saw there.
    std::array<std::atomic<std::uint64_t>, 1 << 20> tailed;
    std::atomic<Sequence> last_tailed;
    /// True from when the test starts to fill the disk until a commit is refused for lack of space.
    /// Writers run at full speed meanwhile, because a writer's commits succeed until it has used up
    /// the disk space that it had already allocated.
    std::atomic<bool> awaits_refusal;
    std::atomic<std::uint64_t> queued_writers;
    /// How often retention has overtaken the scanner.
    std::atomic<std::uint64_t> overtaken_scans;
};

class KillRun {
public:
    struct Setting {
        fs::path directory;
        IoPath io_path = IoPath::plain;
        bool is_unprivileged = false;
        /// Another program fills the disk now and then.
        bool fills = false;
    };

    KillRun(Setting setting, std::uint64_t seed) : setting_(std::move(setting)), dice_(seed) {}

    void run(std::uint64_t kills) {
        fs::permissions(setting_.directory, fs::perms{0755});
        if (setting_.is_unprivileged && geteuid() == 0) {
            require(chown(setting_.directory.c_str(), nobody, nobody) == 0, "cannot chown");
        }
        const auto create = [&] {
            if (!take_role(0)) return false;
            Store store = open();
            return set_retention(store, "sized", {.max_bytes = 3 << 20}) && store.close();
        };
        require(Fork{create}.succeeds(), "cannot create");
        for (std::size_t role = 0; role <= tailer; ++role) start(role);
        // Before every tenth kill, wait until the tailer has seen a new record. On a slow machine,
        // every process might otherwise be killed before it has done anything.
        for (Sequence seen = 0; kills > 0; --kills) {
            if (kills % 10 == 0) {
                wait_until([&] { return tally_->last_tailed > seen; });
                seen = tally_->last_tailed;
                if (setting_.fills) fill_disk();
            }
            kill_and_restart_one();
            if (kills % 10 == 6 || kills == 1) fs::remove(filler_path());
        }
        for (std::size_t role = 0; role < tailer; ++role) processes_[role].reset();
        check();
        fs::remove(path_);
    }

    [[nodiscard]] const Tally& tally() const { return *tally_; }

private:
    [[nodiscard]] fs::path filler_path() const { return setting_.directory / "ballast"; }
    /// The writers and subscribers with even numbers are mapped.
    [[nodiscard]] StoreOptions options(std::size_t number) const {
        return {.io_path = setting_.io_path, .lock_timeout = 50ms, .mapped = number % 2 == 0};
    }
    [[nodiscard]] Store open(std::size_t number = 0) const {
        return must(Store::open(path_, options(number)));
    }

    /// Gives the calling process the user and the limits of its role. If the test runs as root, the
    /// tailer becomes a user who may only read the file.
    [[nodiscard]] bool take_role(std::size_t role) const {
        const rlimit small{8 << 10, 8 << 10};
        if (setting_.is_unprivileged && setrlimit(RLIMIT_MEMLOCK, &small) != 0) return false;
        const bool drops = geteuid() == 0 && (setting_.is_unprivileged || role == tailer);
        return (!drops || setuid(role == tailer ? nobody - 1 : nobody) == 0) &&
               prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
    }

    void start(std::size_t role) {
        const std::uint64_t seed = dice_.any();
        processes_[role].reset();
        processes_[role].emplace([&] {
            require(take_role(role), "cannot drop privileges");
            if (role < writers) write(role, Dice{seed});
            if (role == scanner) scan(Dice{seed});
            role == tailer ? tail(seed % 2 == 0) : subscribe(role - writers, Until::stopped);
            return false;
        });
    }

    void wait_until(const std::function<bool()>& condition) {
        eventually([&] {
            for (const auto& member : processes_) {
                require(!member || member->is_running(), "a process has ended by itself");
            }
            return condition();
        });
    }

    void kill_and_restart_one() {
        const Fork* stopped =
            dice_.one_in(2) ? &*processes_[dice_.below(processes_.size())] : nullptr;
        if (stopped != nullptr) stopped->signal(SIGSTOP);
        std::this_thread::sleep_for(1us * dice_.below(dice_.one_in(8) ? 120'000 : 30'000));
        wait_until([] { return true; });
        if (stopped != nullptr && dice_.one_in(2)) std::exchange(stopped, nullptr)->signal(SIGCONT);
        start(dice_.below(processes_.size()));
        if (stopped != nullptr) stopped->signal(SIGCONT);
    }

    void fill_disk() {
        tally_->awaits_refusal = true;
        const std::string piece(4096, 'x');
        wait_until([&] {
            std::ofstream out{filler_path(), std::ios::app};
            while (out << piece << std::flush) continue;
            return !tally_->awaits_refusal;
        });
    }

    void tolerate(const Error& error) const {
        const bool is_full =
            error.code == ErrorCode::no_space || error.code == ErrorCode::outcome_unknown;
        require(error.code == ErrorCode::timeout || (is_full && setting_.fills), error.message);
    }

    [[noreturn]] void write(std::size_t number, Dice dice) const {
        Store store = open(number);
        if (store.io_path() == IoPath::io_uring) ++tally_->queued_writers;
        while (true) {
            const bool hurries = tally_->last_id < max_id || tally_->awaits_refusal;
            std::this_thread::sleep_for(1us * dice.below(hurries ? 1000 : 200'000));
            const std::uint64_t first = tally_->last_id.fetch_add(4) + 1;
            const std::uint64_t count = 1 + dice.below(4);
            Batch batch;
            for (std::uint64_t id = first; id < first + count; ++id) {
                batch.add("in", std::to_string(id));
                batch.add(fmt::format("writer{}", number), payload_of(id));
            }
            const Durability durability = dice.pick({Durability::durable, Durability::written});
            const Result<Committed> committed =
                dice.one_in(2) ? store.commit(batch, durability)
                               : store.submit(batch, durability).and_then(&Ticket::wait);
            if (!committed) tolerate(committed.error());
            if (code_of(committed) == ErrorCode::no_space) tally_->awaits_refusal = false;
            if (code_of(committed) == ErrorCode::outcome_unknown) {
                store = open(number);
                continue;
            }
            for (std::uint64_t index = 0; index < count; ++index) {
                tally_->acknowledged.at(first + index) =
                    committed ? committed->sequences[2 * index] : refused;
            }
            if (hurries) append_lone_records(store, dice);
            if (number != 0 || !dice.one_in(150)) continue;
            if (const Result<void> compacted = compact(store); !compacted)
                tolerate(compacted.error());
        }
    }

    void append_lone_records(Store& store, Dice& dice) const {
        for (auto left = dice.below(60); left > 0; --left) {
            const Result<Appended> appended = store.append(
                {.key = "sized", .payload = payload_of(dice.below(6400))}, Durability::written);
            if (!appended) return tolerate(appended.error());
        }
    }

    /// Reads through a map, and checks each record only after retention has had time to free it.
    [[noreturn]] void scan(Dice dice) const {
        const Store store = must(Store::open(path_, {.read_only = true, .mapped = true}));
        Reader reader = must(store.read("sized", Position::beginning(), {.spin = 200us}));
        while (true) {
            if (dice.one_in(2000)) must(reader.seek(Position::beginning()));
            const Result<std::optional<Record>> record = reader.next(1ms);
            if (code_of(record) == ErrorCode::freed) {
                ++tally_->overtaken_scans;
                continue;
            }
            require(record.has_value(), record ? "" : record.error().message);
            if (*record) {
                if (dice.one_in(500)) std::this_thread::sleep_for(1ms * dice.below(200));
                require((*record)->payload == payload_of(id_in((*record)->payload)),
                        "a record has changed in the scanner's hands");
            }
        }
    }

    void subscribe(std::size_t number, Until until) const {
        App app{fmt::format("app{}", number), {.log = [](const LogEvent& /*event*/) {}}};
        const auto handler = [out = fmt::format("out{}", number)](const Record& record,
                                                                  Context& context) {
            const std::uint64_t id = id_in(record.payload);
            context.publish(out, record.payload);
            if (id % 23 == 0 || (id % 5 == 0 && context.attempt() == 1)) return retry_after(3ms);
            return ack();
        };
        app.broker(FileBroker{path_, {.store = options(number), .until = until}})
            .subscribe("in", handler)
            .workers(1 + 2 * number)
            .max_attempts(3)
            .dead_letter(fmt::format("dead{}", number));
        must(app.start());
        must(app.wait());
    }

    [[noreturn]] void tail(bool is_mapped) const {
        const Store store = must(Store::open(path_, {.read_only = true, .mapped = is_mapped}));
        Reader reader = must(store.read("in", Position::sequence(tally_->last_tailed + 1),
                                        {.spin = is_mapped ? 300us : 0us}));
        while (true) {
            const std::optional<Record> record = must(reader.next(1h));
            if (!record) continue;
            require(record->sequence == tally_->last_tailed + 1, "the tailer has met a gap");
            tally_->tailed.at(record->sequence) = id_in(record->payload);
            ++tally_->last_tailed;
        }
    }

    void check() {
        for (std::size_t number = 0; number < subscribers; ++number) {
            require(Fork{[&] {
                        return take_role(0) && alarm(120) == 0 &&
                               (subscribe(number, Until::idle), true);
                    }}.succeeds(),
                    "a subscriber cannot finish");
        }
        const Store store = must(Store::open(path_, {.read_only = true}));
        const Sequence last = range_of(store, "in").next - 1;
        wait_until([&] { return tally_->last_tailed == last; });
        processes_[tailer].reset();

        std::map<std::string, std::multiset<std::uint64_t>> ids;
        std::map<std::uint64_t, Sequence> sequences;
        Reader reader = must(store.read_all());
        while (const std::optional<Record> record = must(reader.next())) {
            const std::uint64_t id = id_in(record->payload);
            std::string group{record->key};
            if (group == "sized") continue;
            if (group == "in") {
                require(tally_->tailed[record->sequence] == id, "the tailer saw something else");
                if (retry_for(*record)) continue;
                sequences[id] = record->sequence;
            } else if (group.starts_with("writer")) {
                require(record->payload == payload_of(id), "a payload is wrong");
                group = "writers";
            } else {
                group = fmt::format("subscriber{}", group.back());
            }
            ids[group].insert(id);
        }
        require(sequences.size() == ids["in"].size(), "a commit is there twice");
        require(ids["writers"] == ids["in"], "a commit is there in part");
        require(ids["subscriber0"] == ids["in"] && ids["subscriber1"] == ids["in"],
                "a message is not settled exactly once");
        for (std::uint64_t id = 1; id <= tally_->last_id; ++id) {
            const Sequence told = tally_->acknowledged[id];
            require(told != refused || sequences[id] == 0, "a refused record is there");
            require(told == 0 || told == refused || told == sequences[id],
                    "an acknowledged record is lost");
        }
        require(must(verify(store)).damage.empty(), "the file is damaged");
    }

    Setting setting_;
    Dice dice_;
    fs::path path_ = setting_.directory / "kills.ss";
    std::shared_ptr<Tally> tally_ = shared_value<Tally>();
    std::array<std::optional<Fork>, tailer + 1> processes_;
};

void run_kills(const KillRun::Setting& setting) {
    const std::uint64_t kills = testing::setting("TORTURE_KILLS", 20);
    std::uint64_t records = 0;
    std::uint64_t queued_writers = 0;
    std::uint64_t overtaken_scans = 0;
    for (std::uint64_t done = 0; done < kills; done += kills_per_file) {
        std::cout << "TORTURE_SEED=" << first_seed() + done << std::endl;
        KillRun kill_run{setting, first_seed() + done};
        kill_run.run(std::min(kills_per_file, kills - done));
        records += kill_run.tally().last_tailed;
        overtaken_scans += kill_run.tally().overtaken_scans;
        queued_writers += kill_run.tally().queued_writers;
    }
    // The writers must have used io_uring if and only if this process can use it. Unprivileged
    // writers are exempt, because their small limit on locked memory may rule io_uring out.
    const bool has_queue =
        must(Store::open(setting.directory / "probe.ss", {.io_path = setting.io_path})).io_path() ==
        IoPath::io_uring;
    require(setting.is_unprivileged || (queued_writers > 0) == has_queue,
            "the wrong I/O path was used");
    std::cout << kills << " kills, " << records << " messages and copies, " << queued_writers
              << " writers on io_uring, " << overtaken_scans << " scans overtaken" << std::endl;
}

TEST_P(Engine, RealProcessesLoseNothingToKillsAndStops) {
    run_kills({directory.path(), GetParam()});
}

TEST_P(Engine, RealProcessesLoseNothingAsAnUnprivilegedUserWithLittleLockableMemory) {
    run_kills({.directory = directory.path(), .io_path = GetParam(), .is_unprivileged = true});
}

TEST_P(Engine, RealProcessesLoseNothingOnADiskThatFills) {
    const auto is_mounted = shared_number();
    const bool holds =
        Fork{[&] {
            const fs::path image = directory / "image";
            const fs::path place = directory / "mounted";
            fs::permissions(directory.path(), fs::perms{0755});
            fs::create_directory(place);
            // The mount is in a private namespace, so it disappears when its last process ends.
            if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || unshare(CLONE_NEWNS) != 0 ||
                mount("", "/", "", MS_REC | MS_PRIVATE, "") != 0 ||
                run({"sh", "-c",
                     R"(PATH=$PATH:/sbin && mkfs.ext4 -q -m 0 -b 4096 "$0" 256M && mount -o loop "$0" "$1")",
                     image, place})
                        .status != 0) {
                return false;
            }
            *is_mounted = 1;
            run_kills({.directory = place, .io_path = GetParam(), .fills = true});
            return true;
        }}.succeeds();
    if (*is_mounted == 0) GTEST_SKIP() << "this user may not mount an ext4 image";
    EXPECT_TRUE(holds);
}

}  // namespace
}  // namespace streamfile::testing
