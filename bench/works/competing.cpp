#include "bench/harness/child_process.hpp"
#include "bench/harness/process_figures.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"

#include <algorithm>
#include <streamfile/app.hpp>

#include <csignal>
#include <list>
#include <random>
#include <thread>

namespace streamfile::bench {
namespace {

using namespace std::chrono_literals;
using Parent = ChildProcess::Parent;

constexpr std::string_view job_key = "jobs";
constexpr std::chrono::milliseconds job_timeout{500};

double milliseconds_between(Clock::time_point from, Clock::time_point to) {
    return 1000 * Seconds{to - from}.count();
}

/// Processes that run one subscription on the arena's file.
class Workers {
public:
    using Handler = std::function<void(const Record&, const Parent&)>;
    struct Setup {
        Handler handler = {};
        bool is_shared = true;
        bool has_timeout = false;
    };
    /// What a process sends when the stream has ended.
    struct Ending {
        std::uint64_t acked = 0;
        Clock::time_point time;
    };

    explicit Workers(const Arena& arena) : arena_(arena) {}

    /// The process first sends the time at which it starts its app.
    Result<const ChildProcess*> add(const Setup& setup) {
        processes_.push_back(
            SF_TRY(ChildProcess::start([&](const Parent& parent) { return run(setup, parent); })));
        return &processes_.back();
    }
    Result<void> add_and_wait(std::size_t count, const Setup& setup) {
        for (; count > 0; --count) SF_TRY(SF_TRY(add(setup))->receive<Clock::time_point>());
        return {};
    }
    void kill_first() { processes_.pop_front(); }

    /// Waits until the stream has ended for all, and returns when that was.
    [[nodiscard]] Result<Clock::time_point> wait(std::uint64_t jobs) const {
        Ending all;
        for (const ChildProcess& process : processes_) {
            const Ending one = SF_TRY(process.receive<Ending>());
            all = {all.acked + one.acked, std::max(all.time, one.time)};
        }
        SF_TRY(check_read_back(streamfile_method(arena_.settings().store), all.acked == jobs));
        return all.time;
    }

private:
    [[nodiscard]] Result<void> run(const Setup& setup, const Parent& parent) const {
        App app{"ssbench", {.log = [](const LogEvent& /*event*/) {}}};
        Subscription& subscription =
            app.broker(FileBroker{arena_.file(), {.store = arena_.settings().store}})
                .subscribe(job_key, [&](const Record& record) {
                    if (setup.handler) setup.handler(record, parent);
                    return ack();
                });
        if (setup.is_shared) subscription.shared();
        if (setup.has_timeout) subscription.timeout(job_timeout);
        SF_TRY(parent.send(Clock::now()));
        SF_TRY(app.start());
        SF_TRY(app.wait());
        return parent.send(Ending{app.stats().front().acked, Clock::now()});
    }

    const Arena& arena_;
    std::list<ChildProcess> processes_;
};

/// Commits a job for each length, in milliseconds, and ends the stream. It does so in a process of
/// its own, so that this one has no threads when it forks.
Result<void> add_jobs(const Arena& arena, std::span<const int> lengths_ms) {
    SF_TRY(in_child([&]() -> Result<double> {
        Store store = SF_TRY(Store::open(arena.file(), arena.settings().store));
        Batch batch;
        for (const int length : lengths_ms) batch.add(job_key, std::to_string(length));
        SF_TRY(store.commit(batch));
        SF_TRY(store.mark_end_of_stream());
        return store.close().map([] { return 0.0; });
    }));
    return {};
}

void sleep_for_job(const Record& record, const Parent& /*parent*/) {
    std::this_thread::sleep_for(1ms * std::stoi(std::string{record.payload}));
}

/// Tells the parent when the handler was called, and never returns.
void report_and_hang(const Record& /*record*/, const Parent& parent) {
    if (parent.send(Clock::now())) std::this_thread::sleep_for(1h);
}

Result<void> measure_rate(Arena& arena, std::size_t processes, bool is_shared) {
    const Settings& settings = arena.settings();
    const Method method = streamfile_method(settings.store);
    arena.announce(work::shared_rate, method);
    const Workload workload{settings.record_bytes, 1};
    const std::uint64_t count = settings.size_bytes / settings.record_bytes;
    SF_TRY(in_child([&]() -> Result<double> {
        Store store = SF_TRY(Store::open(arena.file(), settings.store));
        Batch batch;
        Feed feed{workload, {.records = count, .per_commit = records_per_commit}};
        SF_TRY(feed.run([&](Span records, std::size_t) -> Result<void> {
            batch.clear();
            for (std::uint64_t number = records.first; number < records.end; ++number) {
                batch.add(job_key, workload.payload(number));
            }
            SF_TRY(store.commit(batch));
            return {};
        }));
        SF_TRY(store.mark_end_of_stream());
        // Reading it once brings it into the page cache.
        for (Reader reader = SF_TRY(store.read(job_key)); SF_TRY(reader.next());) continue;
        return store.close().map([] { return 0.0; });
    }));
    Workers workers{arena};
    const Clock::time_point start = Clock::now();
    SF_TRY(workers.add_and_wait(processes, {.is_shared = is_shared}));
    const Seconds took = SF_TRY(workers.wait(count)) - start;
    arena.record(work::shared_rate, method, per_second(static_cast<double>(count), took),
                 is_shared ? fmt::format("{} sharing", processes) : "1 that does not share");
    return {};
}

/// Nine jobs in ten take 1 to 4 ms, and the others 50 to 150 ms.
Result<void> measure_uneven_jobs(Arena& arena, std::size_t processes) {
    const Method method = streamfile_method(arena.settings().store);
    arena.announce(work::uneven_jobs, method);
    const auto wanted_ms =
        2 * static_cast<std::int64_t>(processes) * (arena.settings().duration / 1ms);
    std::mt19937 random{static_cast<std::uint32_t>(processes)};
    std::vector<int> lengths_ms;
    std::int64_t sum_ms = 0;
    while (sum_ms < std::max<std::int64_t>(wanted_ms, 1)) {
        const bool is_long = random() % 10 == 0;
        sum_ms += lengths_ms.emplace_back(is_long ? 50 + random() % 101 : 1 + random() % 4);
    }
    Workers workers{arena};
    SF_TRY(workers.add_and_wait(processes, {.handler = sleep_for_job}));
    std::this_thread::sleep_for(arena.settings().duration / 2);
    const Clock::time_point start = Clock::now();
    SF_TRY(add_jobs(arena, lengths_ms));
    const double took_ms = milliseconds_between(start, SF_TRY(workers.wait(lengths_ms.size())));
    const double ideal_ms = std::max<double>(
        static_cast<double>(sum_ms) / static_cast<double>(processes), std::ranges::max(lengths_ms));
    arena.record(work::uneven_jobs, method, {100 * took_ms / ideal_ms},
                 fmt::format("{} processes", processes));
    return {};
}

enum class Handover : std::uint8_t { join, kill, stop };

Result<void> measure_handover(Arena& arena, Handover event) {
    const Method method = streamfile_method(arena.settings().store);
    arena.announce(work::handover, method);
    SF_TRY(add_jobs(arena, std::vector<int>(event == Handover::join ? 1000 : 1, 20)));
    Workers workers{arena};
    const Workers::Setup hanging{.handler = report_and_hang,
                                 .has_timeout = event == Handover::stop};
    const ChildProcess& first =
        *SF_TRY(workers.add(event == Handover::join ? Workers::Setup{sleep_for_job} : hanging));
    SF_TRY(first.receive<Clock::time_point>());
    if (event != Handover::join) SF_TRY(first.receive<Clock::time_point>());
    // It is now well into a job, and has let go of the write lock, which nobody could take from it.
    std::this_thread::sleep_for(100ms);
    Clock::time_point from = Clock::now();
    if (event == Handover::stop) SF_TRY(first.signal(SIGSTOP));

    const ChildProcess& second = *SF_TRY(workers.add(hanging));
    const auto started = SF_TRY(second.receive<Clock::time_point>());
    if (event == Handover::join) from = started;
    if (event == Handover::kill) {
        std::this_thread::sleep_for(arena.settings().duration / 2);
        from = Clock::now();
        workers.kill_first();
    }
    constexpr std::array settings{"to a process that joins", "from one that is killed",
                                  "from one that is stopped, with a timeout of 500 ms"};
    arena.record(work::handover, method,
                 {milliseconds_between(from, SF_TRY(second.receive<Clock::time_point>()))},
                 settings.at(static_cast<std::size_t>(event)));
    return {};
}

}  // namespace

Result<void> measure_competing(Arena& arena) {
    const auto rate = [&arena](std::size_t processes, bool is_shared) {
        return [=, &arena] { return measure_rate(arena, processes, is_shared); };
    };
    const auto uneven = [&arena](std::size_t processes) {
        return [=, &arena] { return measure_uneven_jobs(arena, processes); };
    };
    const auto handover = [&arena](Handover event) {
        return [=, &arena] { return measure_handover(arena, event); };
    };
    SF_TRY(arena.run_turns({work::shared_rate}, {rate(1, false), rate(1, true), rate(2, true)}));
    SF_TRY(arena.run_turns({work::uneven_jobs}, {uneven(4), uneven(100)}));
    return arena.run_turns({work::handover}, {handover(Handover::join), handover(Handover::kill),
                                              handover(Handover::stop)});
}

}  // namespace streamfile::bench
