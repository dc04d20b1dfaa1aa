#include "bench/harness/child_process.hpp"
#include "bench/harness/process_figures.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/app.hpp>

#include <thread>

namespace streamfile::bench {
namespace {

constexpr Clock::duration probe_interval = std::chrono::microseconds{500};
constexpr Clock::duration sampling_interval = std::chrono::milliseconds{10};

/// An app in another process handles one record of each of `keys`, and then rests. This process
/// then appends *probes* to the first key, each of which holds the time at which it was offered.
class RestingApp {
public:
    RestingApp(Arena& arena, std::uint64_t keys, bool has_pattern)
        : arena_(arena),
          workload_(min_record_bytes, keys),
          has_pattern_(has_pattern),
          probes_(std::max<Clock::rep>(arena.settings().duration / probe_interval, 1)) {}

    Result<void> measure() {
        const Method method = streamfile_method(options());
        arena_.announce(work::key_latency, method);
        // The app's process would inherit the memory that this takes.
        SF_TRY(in_child([&] { return fill().map([] { return 0.0; }); }));
        const ChildProcess child = SF_TRY(
            ChildProcess::start([&](const ChildProcess::Parent& parent) { return run(parent); }));
        SF_TRY(child.receive<bool>());
        Store store = SF_TRY(Store::open(arena_.file(), options()));
        Feed feed{workload_, {.records = probes_, .interval = probe_interval}};
        SF_TRY(feed.run([&](Span, std::size_t) -> Result<void> {
            const auto offered = std::bit_cast<TimeBytes>(feed.offered_at());
            SF_TRY(store.append(workload_.key(0), {offered.data(), offered.size()}));
            return {};
        }));
        const Figures figures = SF_TRY(child.receive<Figures>());
        const std::string setting =
            has_pattern_ ? "a pattern over " + tools::counted(workload_.keys(), "key")
                         : tools::counted(workload_.keys(), "subscription");
        arena_.record(work::app_threads, method, {figures.threads}, setting);
        arena_.record(work::app_memory, method, {figures.mib}, setting);
        arena_.record(work::key_latency, method, figures.latency, setting);
        return {};
    }

private:
    using TimeBytes = std::array<char, sizeof(Clock::time_point)>;
    struct Figures {
        double threads = 0;
        double mib = 0;
        Sample latency = {};
    };

    [[nodiscard]] const StoreOptions& options() const { return arena_.settings().store; }

    Result<void> fill() const {
        Store store = SF_TRY(Store::open(arena_.file(), options()));
        Batch batch;
        Feed feed{workload_, {.records = workload_.keys(), .per_commit = records_per_commit}};
        SF_TRY(feed.run([&](Span records, std::size_t) -> Result<void> {
            batch.clear();
            for (std::uint64_t record = records.first; record < records.end; ++record) {
                batch.add(workload_.key(record), "");
            }
            SF_TRY(store.commit(batch));
            return {};
        }));
        return store.close();
    }

    Result<void> run(const ChildProcess::Parent& parent) const {
        std::vector<Clock::duration> latencies;
        latencies.reserve(probes_);
        std::atomic<std::uint64_t> handled{0};
        const auto handler = [&](const Record& record) {
            if (TimeBytes offered; record.payload.copy(offered.data(), offered.size()) > 0) {
                latencies.push_back(Clock::now() - std::bit_cast<Clock::time_point>(offered));
            }
            ++handled;
            return ack();
        };
        App app{"ssbench"};
        auto& file = app.broker(FileBroker{arena_.file(), {.store = options()}});
        for (std::size_t key = 0; key < (has_pattern_ ? 1 : workload_.keys()); ++key) {
            file.subscribe(has_pattern_ ? "*" : workload_.key(key), handler)
                .visibility(Durability::written);
        }
        SF_TRY(app.start());
        Figures figures;
        const auto wait_for = [&](std::uint64_t count) -> Result<void> {
            do {
                std::this_thread::sleep_for(sampling_interval);
                figures.threads = std::max(figures.threads, SF_TRY(thread_count()));
                if (app.finished()) return app.health();
            } while (handled < count);
            return {};
        };
        SF_TRY(wait_for(workload_.keys()));
        // The last settlements are committed and synced meanwhile.
        std::this_thread::sleep_for(arena_.settings().duration);
        SF_TRY(parent.send(true));
        SF_TRY(wait_for(workload_.keys() + probes_));
        figures.mib = SF_TRY(peak_mib());
        SF_TRY(app.stop());
        figures.latency = percentiles(latencies);
        return parent.send(figures);
    }

    Arena& arena_;
    Workload workload_;
    bool has_pattern_;
    std::uint64_t probes_;
};

}  // namespace

Result<void> measure_many_subscriptions(Arena& arena) {
    const std::uint64_t keys = arena.settings().keys;
    const auto turn = [&arena](std::uint64_t count, bool has_pattern) {
        return [=, &arena] { return RestingApp{arena, count, has_pattern}.measure(); };
    };
    return arena.run_turns(
        {work::app_threads, work::app_memory, work::key_latency},
        {turn(1, false), turn(std::max<std::uint64_t>(keys / 100, 2), false), turn(keys, true)});
}

}  // namespace streamfile::bench
