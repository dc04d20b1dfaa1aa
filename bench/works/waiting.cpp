#include "bench/harness/child_process.hpp"
#include "bench/harness/interruption.hpp"
#include "bench/harness/process_figures.hpp"
#include "bench/works/works.hpp"
#include "engine/io/stepped_clock.hpp"
#include "format/errors/try.hpp"
#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"

#include <streamfile/app.hpp>

#include <thread>

namespace streamfile::bench {
namespace {

using namespace std::chrono_literals;

/// The records of the memory benchmark are small, since their size makes no difference to it.
constexpr std::size_t small_record_bytes = 16;

/// A file whose messages are all made to wait for about an hour.
class WaitingFile {
public:
    enum class Cause : std::uint8_t { retry, retry_with_jitter, delay };

    WaitingFile(Arena& arena, std::uint64_t count, std::size_t record_bytes, Cause cause)
        : arena_(arena), workload_(record_bytes, 1), count_(count), cause_(cause) {}

    /// Measures the app that makes them wait, and then the start of the next.
    Result<void> measure_cost() {
        arena_.announce(work::waiting_memory, method());
        SF_TRY(in_child([&] { return fill(); }));
        const double mib = SF_TRY(in_child([&] { return make_all_wait().and_then(peak_mib); }));
        arena_.record(work::waiting_memory, method(), {mib}, setting());

        SF_TRY(SF_TRY(Store::open(arena_.file(), options())).append(workload_.key(0), ""));
        const double kib = SF_TRY(in_child([&] {
            return kib_read_by([&] {
                return run({},
                           [](const SubscriptionStats& stats) { return stats.handler_calls > 0; });
            });
        }));
        arena_.record(work::waiting_start, method(), {kib}, setting());
        return {};
    }

    /// Measures an app that starts when all are overdue, until it has acked them.
    Result<void> measure_overdue() {
        arena_.announce(work::overdue_time, method());
        SF_TRY(in_child([&] { return fill(); }));
        SF_TRY(in_child([&] { return make_all_wait().map([] { return 0.0; }); }));
        const ChildProcess child =
            SF_TRY(ChildProcess::start([&](const ChildProcess::Parent& parent) -> Result<void> {
                const Clock::time_point start = Clock::now();
                const double kib = SF_TRY(kib_read_by([&] {
                    return run(
                        2h, [&](const SubscriptionStats& stats) { return stats.acked == count_; });
                }));
                return parent.send(std::array{Seconds{Clock::now() - start}.count(), kib / 1024});
            }));
        const auto [seconds, mib] = SF_TRY(child.receive<std::array<double, 2>>());
        arena_.record(work::overdue_time, method(), {1000 * seconds}, setting());
        arena_.record(work::overdue_read, method(), {mib}, setting());
        return {};
    }

private:
    [[nodiscard]] const StoreOptions& options() const { return arena_.settings().store; }
    [[nodiscard]] Method method() const { return streamfile_method(options()); }
    [[nodiscard]] std::string setting() const {
        constexpr std::array causes{"retries", "retries with jitter", "delayed messages"};
        return fmt::format("{} {}", count_, causes.at(static_cast<std::size_t>(cause_)));
    }

    [[nodiscard]] Result<double> fill() const {
        Store store = SF_TRY(Store::open(arena_.file(), options()));
        const Timestamp now = std::chrono::system_clock::now();
        Batch batch;
        Feed feed{workload_, {.records = count_, .per_commit = records_per_commit}};
        SF_TRY(feed.run([&](Span records, std::size_t) -> Result<void> {
            batch.clear();
            for (std::uint64_t number = records.first; number < records.end; ++number) {
                NewRecord record{workload_.key(0), workload_.payload(number)};
                // A large odd factor spreads the times over half an hour, in no order.
                if (cause_ == Cause::delay)
                    record.deliver_at = now + 1h + 1ms * (number * 1'000'003 % 1'800'000);
                batch.add(record);
            }
            SF_TRY(store.commit(batch));
            return {};
        }));
        return store.close().map([] { return 0.0; });
    }

    [[nodiscard]] Result<void> make_all_wait() const {
        return run({}, [&](const SubscriptionStats& stats) {
            return stats.waiting_retries == count_ && stats.lag == 0;
        });
    }

    /// Runs the app, as if it were `later` than it is, until `is_done` holds.
    Result<void> run(std::chrono::nanoseconds later,
                     const std::function<bool(const SubscriptionStats&)>& is_done) const {
        App app{"ssbench"};
        app.broker(FileBroker{arena_.file(), {.store = options()}})
            .subscribe(workload_.key(0),
                       [later](const Record&) { return later.count() == 0 ? retry() : ack(); })
            .backoff({.initial = 1h,
                      .ceiling = 1h,
                      .jitter = cause_ == Cause::retry_with_jitter ? Backoff{}.jitter : 0});
        const auto clock = std::make_shared<detail::SteppedClock>(detail::system_clock());
        clock->step(later);
        detail::AppEnvironment environment;
        environment.engine.clock = clock;
        SF_TRY(
            detail::RuntimeAccess::runner(app)->start(environment, detail::Runner::Drive::threads));
        while (!is_done(app.stats().front())) {
            SF_TRY(check_not_interrupted());
            SF_TRY(app.health());
            std::this_thread::sleep_for(5ms);
        }
        return app.stop();
    }

    Arena& arena_;
    Workload workload_;
    std::uint64_t count_;
    Cause cause_;
};

}  // namespace

Result<void> measure_waiting(Arena& arena) {
    using Cause = WaitingFile::Cause;
    const std::uint64_t count = arena.settings().keys;
    std::vector<Arena::Turn> costs;
    std::vector<Arena::Turn> overdue;
    for (const Cause cause : {Cause::retry_with_jitter, Cause::delay}) {
        costs.emplace_back([=, &arena] {
            return WaitingFile{arena, 10 * count, small_record_bytes, cause}.measure_cost();
        });
    }
    for (const Cause cause : {Cause::retry, Cause::retry_with_jitter, Cause::delay}) {
        overdue.emplace_back([=, &arena] {
            return WaitingFile{arena, count, arena.settings().record_bytes, cause}
                .measure_overdue();
        });
    }
    SF_TRY(arena.run_turns({work::waiting_memory, work::waiting_start}, costs));
    return arena.run_turns({work::overdue_time, work::overdue_read}, overdue);
}

}  // namespace streamfile::bench
