#include "bench/harness/child_process.hpp"
#include "bench/harness/process_figures.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"

#include <streamfile/app.hpp>

#include <thread>

namespace streamfile::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t waiter_count = 100;
/// The time between the records that wake the waiters, one after the other.
constexpr Clock::duration wake_interval = 2ms;
/// The time allowed for each writer to start, before all begin to append.
constexpr Clock::duration start_time = 10ms;

std::string quiet_key(std::size_t waiter) {
    return fmt::format("quiet.{}", waiter);
}

/// Measures processes that share one file.
class Sharing {
public:
    explicit Sharing(Arena& arena)
        : arena_(arena),
          options_(arena.settings().store),
          method_(streamfile_method(options_)),
          workload_(arena.settings().record_bytes, arena.settings().keys) {}

    /// Measures writers that each append one record a call, as fast as they can.
    Result<void> writers(std::size_t count) {
        arena_.announce(work::shared_append, method_);
        const Clock::time_point start = Clock::now() + count * start_time;
        std::vector<ChildProcess> children;
        while (children.size() < count) {
            children.push_back(SF_TRY(ChildProcess::start([&](const ChildProcess::Parent& parent) {
                Result<Store> store = Store::open(arena_.file(), options_);
                std::this_thread::sleep_until(start);
                return store.and_then([&](Store& open) { return write(open, end_of(start)); })
                    .and_then([&](const Written& written) {
                        // A process that ended now would hold up the others with its last sync.
                        return parent.send(written).map([] { std::this_thread::sleep_for(1h); });
                    });
            })));
        }
        Written all;
        std::uint64_t fewest = UINT64_MAX;
        for (const ChildProcess& child : children) {
            const Written one = SF_TRY(child.receive<Written>());
            all = {all.records + one.records, std::max(all.longest, one.longest),
                   std::max(all.end, one.end)};
            fewest = std::min(fewest, one.records);
        }
        children.clear();
        SF_TRY(check_count(all.records));

        const std::string setting = count == 1 ? "alone" : fmt::format("{} writers", count);
        const auto records = static_cast<double>(all.records);
        arena_.record(work::shared_append, method_, per_second(records, all.end - start), setting);
        arena_.record(work::longest_wait, method_, {Seconds{all.longest}.count() * 1e3}, setting);
        if (count == 1) return {};
        arena_.record(work::least_share, method_,
                      {100 * static_cast<double>(fewest * count) / records}, setting);
        return {};
    }

    /// Measures one writer beside processes that each wait for a key of their own.
    Result<void> waiters(bool are_apps) {
        arena_.announce(work::waiter_cpu, method_);
        SF_TRY(Store::open(arena_.file(), options_));
        std::vector<ChildProcess> children;
        while (children.size() < waiter_count) {
            const std::string key = quiet_key(children.size());
            children.push_back(SF_TRY(ChildProcess::start([&](const ChildProcess::Parent& parent) {
                return are_apps ? wait_in_app(key, parent) : wait_in_reader(key, parent);
            })));
            SF_TRY(children.back().receive<bool>());
        }
        Store store = SF_TRY(Store::open(arena_.file(), options_));
        const Clock::time_point start = Clock::now();
        const Written written = SF_TRY(write(store, end_of(start)));
        for (std::size_t waiter = 0; waiter < waiter_count; ++waiter) {
            const Clock::time_point now = Clock::now();
            std::string payload(sizeof now, '\0');
            std::memcpy(payload.data(), &now, sizeof now);
            SF_TRY(store.append(quiet_key(waiter), payload));
            SF_TRY(write(store, now + wake_interval));
        }
        std::vector<Clock::duration> latencies;
        double most_used = 0;
        for (const ChildProcess& child : children) {
            const Woken woken = SF_TRY(child.receive<Woken>());
            latencies.push_back(woken.latency);
            most_used = std::max(most_used, woken.busy / Seconds{woken.time - start});
        }
        const std::string setting =
            fmt::format("{} {} wait", waiter_count, are_apps ? "apps" : "readers");
        arena_.record(work::shared_append, method_,
                      per_second(static_cast<double>(written.records), written.end - start),
                      setting);
        arena_.record(work::waiter_cpu, method_, {100 * most_used}, setting);
        arena_.record(work::wake_latency, method_, percentiles(latencies), setting);
        return {};
    }

private:
    struct Written {
        std::uint64_t records = 0;
        /// The time that the slowest append took, and when the last one ended.
        Clock::duration longest{};
        Clock::time_point end;
    };

    struct Woken {
        Clock::time_point time;
        Clock::duration latency{};
        /// The processor time that the process has used since it began to wait.
        Seconds busy{};
    };

    [[nodiscard]] Clock::time_point end_of(Clock::time_point start) const {
        return start + arena_.settings().duration;
    }

    Result<Written> write(Store& store, Clock::time_point until) const {
        Written written{.end = Clock::now()};
        do {
            SF_TRY(
                store.append(workload_.key(written.records), workload_.payload(written.records)));
            const Clock::time_point before = std::exchange(written.end, Clock::now());
            written.longest = std::max(written.longest, written.end - before);
            ++written.records;
        } while (written.end < until);
        return written;
    }

    Result<void> check_count(std::uint64_t records) const {
        Reader reader = SF_TRY(SF_TRY(Store::open(arena_.file(), {.read_only = true})).read_all());
        std::uint64_t found = 0;
        while (SF_TRY(reader.next())) ++found;
        return check_read_back(method_, found == records);
    }

    static Result<void> report(const Record& record, Seconds busy_before,
                               const ChildProcess::Parent& parent) {
        const Clock::time_point now = Clock::now();
        Clock::time_point appended;
        std::memcpy(&appended, record.payload.data(), sizeof appended);
        return parent.send(Woken{now, now - appended, SF_TRY(processor_time()) - busy_before});
    }

    Result<void> wait_in_reader(const std::string& key, const ChildProcess::Parent& parent) const {
        Reader reader = SF_TRY(SF_TRY(Store::open(arena_.file(), {.read_only = true})).read(key));
        const Seconds busy_before = SF_TRY(processor_time());
        SF_TRY(parent.send(true));
        while (true) {
            if (const auto record = SF_TRY(reader.next(100ms)))
                SF_TRY(report(*record, busy_before, parent));
        }
    }

    Result<void> wait_in_app(const std::string& key, const ChildProcess::Parent& parent) const {
        std::atomic<Seconds> busy_before;
        App app{"ssbench"};
        app.broker(FileBroker{arena_.file(), {.store = options_}})
            .subscribe(key,
                       [&](const Record& record) {
                           return report(record, busy_before, parent) ? ack() : retry();
                       })
            .name(key)
            .visibility(Durability::written);
        SF_TRY(app.start());
        busy_before = SF_TRY(processor_time());
        SF_TRY(parent.send(true));
        return app.wait();
    }

    Arena& arena_;
    StoreOptions options_;
    Method method_;
    Workload workload_;
};

}  // namespace

Result<void> measure_sharing(Arena& arena) {
    Sharing sharing{arena};
    std::vector<Arena::Turn> turns;
    if (arena.wants(work::shared_append) || arena.wants(work::longest_wait) ||
        arena.wants(work::least_share)) {
        for (const std::size_t count : {1, 32, 64}) {
            turns.emplace_back([&, count] { return sharing.writers(count); });
        }
    }
    if (arena.wants(work::shared_append) || arena.wants(work::waiter_cpu) ||
        arena.wants(work::wake_latency)) {
        for (const bool are_apps : {false, true}) {
            turns.emplace_back([&, are_apps] { return sharing.waiters(are_apps); });
        }
    }
    return arena.run_turns({work::shared_append, work::longest_wait, work::least_share,
                            work::waiter_cpu, work::wake_latency},
                           turns);
}

}  // namespace streamfile::bench
