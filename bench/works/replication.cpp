#include "bench/harness/child_process.hpp"
#include "bench/harness/interruption.hpp"
#include "bench/harness/process_figures.hpp"
#include "bench/harness/raw_file.hpp"
#include "bench/works/works.hpp"
#include "engine/io/disk.hpp"
#include "engine/io/subprocess.hpp"
#include "format/errors/try.hpp"

#include <streamfile/replication.hpp>

#include <fcntl.h>
#include <thread>

namespace streamfile::bench {
namespace {

namespace fs = std::filesystem;

/// The rate of the writer that the replicator follows.
constexpr double followed_bytes_per_second = 50 << 20;
/// A followed writer runs for this many times `Settings::duration`.
constexpr int followed_durations = 10;

fs::path replica_folder(const Arena& arena) {
    return arena.scratch().path() / "replica";
}

Result<void> commit_span(Store& store, Batch& batch, const Workload& workload, Span records) {
    batch.clear();
    for (std::uint64_t number = records.first; number < records.end; ++number) {
        batch.add(workload.key(number), workload.payload(number));
    }
    SF_TRY(store.commit(batch));
    return check_not_interrupted();
}

/// What a replicator has measured after its snapshot.
struct Followed {
    /// The greatest age of the newest commit that could be restored.
    Seconds worst_lag{};
    std::uint64_t shipped_bytes = 0;
    double peak_mib = 0;
};

/// Runs a replicator until it has a commit that is `duration` later than its snapshot. It sends the
/// time at which the snapshot is complete, and `Followed` at its end.
Result<void> follow_writer(const Arena& arena, std::chrono::nanoseconds duration,
                           const ChildProcess::Parent& parent) {
    const std::stop_source stop;
    Followed followed;
    std::optional<std::uint64_t> snapshot_bytes;
    Timestamp start{};
    Timestamp covered{};
    Result<void> sent;
    const auto observe = [&](const ReplicaStatus& status) {
        if (!status.restorable) return;
        const Timestamp now = std::chrono::system_clock::now();
        if (!snapshot_bytes) {
            snapshot_bytes = status.shipped_bytes;
            start = covered = now;
            sent = parent.send(start);
        }
        followed.worst_lag = std::max<Seconds>(followed.worst_lag, now - covered);
        covered = std::max(covered, *status.restorable);
        followed.shipped_bytes = status.shipped_bytes - *snapshot_bytes;
        if (!sent || covered >= start + duration) stop.request_stop();
    };
    SF_TRY(replicate(arena.file(), replica_folder(arena),
                     {.stop = stop.get_token(), .on_status = observe}));
    followed.peak_mib = SF_TRY(peak_mib());
    return sent.and_then([&] { return parent.send(followed); });
}

/// A writer that pauses for a fixed time after each commit. It never makes up for lost time, so
/// anything that slows a commit lowers its rate.
class PausingWriter {
public:
    PausingWriter(Store store, const Workload& workload)
        : store_(std::move(store)), workload_(workload) {}

    /// Writes until `end`, and returns the size of the payloads.
    Result<std::uint64_t> write_until(Timestamp end) {
        const std::uint64_t first = next_;
        for (bool is_last = false; !is_last; next_ += records_per_commit) {
            is_last = std::chrono::system_clock::now() >= end;
            SF_TRY(commit_span(store_, batch_, workload_, {next_, next_ + records_per_commit}));
            std::this_thread::sleep_for(pause_);
        }
        return (next_ - first) * workload_.record_bytes();
    }

    /// Sets the pause so that the writer has `followed_bytes_per_second` by itself.
    Result<void> calibrate(std::chrono::nanoseconds duration) {
        const auto commit_bytes =
            static_cast<double>(records_per_commit * workload_.record_bytes());
        const Seconds period{commit_bytes / followed_bytes_per_second};
        pause_ = period;
        for (int round = 0; round < 2; ++round) {
            const Clock::time_point start = Clock::now();
            const auto size_bytes = static_cast<double>(
                SF_TRY(write_until(std::chrono::system_clock::now() + duration)));
            pause_ += period - Seconds{Clock::now() - start} * commit_bytes / size_bytes;
        }
        return {};
    }

private:
    Store store_;
    const Workload& workload_;
    Batch batch_;
    std::uint64_t next_ = 0;
    Seconds pause_{};
};

Result<void> measure_following(Arena& arena, Durability durability) {
    const Settings& settings = arena.settings();
    const std::string setting = durability == Durability::durable ? "durable" : "written";
    const Method method{"streamfile", "replicated"};
    StoreOptions options = settings.store;
    options.durability = durability;
    arena.announce(work::replicated_rate, method);
    const std::chrono::nanoseconds duration = followed_durations * settings.duration;
    const Workload workload{settings.record_bytes, Settings{}.keys};
    PausingWriter writer{SF_TRY(Store::open(arena.file(), options)), workload};
    SF_TRY(writer.calibrate(settings.duration));

    Timestamp start = std::chrono::system_clock::now();
    std::uint64_t size_bytes = SF_TRY(writer.write_until(start + duration));
    const auto record_rate = [&](const Method& how) {
        const Seconds took = std::chrono::system_clock::now() - start;
        arena.record(work::replicated_rate, how, mib_per_second(size_bytes, took), setting);
    };
    record_rate({"raw", "not replicated"});

    const ChildProcess replicator =
        SF_TRY(ChildProcess::start([&](const ChildProcess::Parent& parent) {
            return follow_writer(arena, duration, parent);
        }));
    start = SF_TRY(replicator.receive<Timestamp>());
    size_bytes = SF_TRY(writer.write_until(start + duration));
    record_rate(method);
    const Followed followed = SF_TRY(replicator.receive<Followed>());
    arena.record(work::replica_lag, method, {1000 * followed.worst_lag.count()}, setting);
    arena.record(
        work::replica_bytes, method,
        {100 * static_cast<double>(followed.shipped_bytes) / static_cast<double>(size_bytes)},
        setting);
    arena.record(work::replica_memory, method, {followed.peak_mib}, setting);
    return {};
}

Result<void> fill_for_snapshot(const Arena& arena, std::uint64_t keys) {
    const Settings& settings = arena.settings();
    const Workload workload{settings.record_bytes, keys};
    Store store = SF_TRY(Store::open(arena.file(), settings.store));
    Batch batch;
    Feed feed{
        workload,
        {.records = workload.records_in(settings.size_bytes), .per_commit = records_per_commit}};
    SF_TRY(feed.run(
        [&](Span records, std::size_t) { return commit_span(store, batch, workload, records); }));
    return store.close();
}

Result<void> copy_with_cp(const fs::path& from, const fs::path& to) {
    const detail::ScratchFile no_input = SF_TRY(detail::ScratchFile::create());
    const int status = SF_TRY(detail::run_subprocess({"cp", "--reflink=never", "--", from, to},
                                                     no_input, check_not_interrupted))
                           .status;
    if (status == 0) return {};
    return detail::fail(ErrorCode::io, "cp has ended with status {}", status);
}

Result<void> measure_restoring(Arena& arena, std::uint64_t keys) {
    const std::string setting = fmt::format("{} keys", keys);
    const Method method{"streamfile", "restore"};
    arena.announce(work::restore_speed, method);
    SF_TRY(in_child([&] { return fill_for_snapshot(arena, keys).map([] { return 0.0; }); }));
    const double mib = SF_TRY(in_child([&] {
        return replicate(arena.file(), replica_folder(arena), {.once = true}).and_then(peak_mib);
    }));
    arena.record(work::replica_memory, {"streamfile", "replicated"}, {mib},
                 "snapshot of " + setting);

    SF_TRY(arena.scratch().make_warm());
    const FileInfo original =
        SF_TRY(summary(SF_TRY(Store::open(arena.file(), {.read_only = true}))));
    const fs::path copy = arena.scratch().path() / "copy";
    const auto remove_copy = [&]() -> Result<void> {
        SF_TRY(detail::system_disk()->remove(copy));
        return detail::system_disk()->sync_directory_of(arena.file());
    };
    // The first use of memory is slow in a virtual machine, so the first copy is not timed.
    SF_TRY(copy_with_cp(arena.file(), copy));
    SF_TRY(remove_copy());

    Clock::time_point start = Clock::now();
    const auto record = [&](const Method& how) {
        arena.record(work::restore_speed, how,
                     mib_per_second(original.size_bytes, Clock::now() - start), setting);
    };
    SF_TRY(copy_with_cp(arena.file(), copy));
    record({"cp", "not synced"});
    SF_TRY(SF_TRY(RawFile::open(copy, O_RDONLY)).sync());
    record({"raw", "cp and a sync"});
    SF_TRY(remove_copy());

    start = Clock::now();
    SF_TRY(in_child([&] {
        return restore(replica_folder(arena), copy).map([](const Restored&) { return 0.0; });
    }));
    record(method);
    const FileInfo restored = SF_TRY(summary(SF_TRY(Store::open(copy, {.read_only = true}))));
    return check_read_back(method, restored.records == original.records);
}

}  // namespace

Result<void> measure_replication(Arena& arena) {
    SF_TRY(arena.run_turns(
        {work::replicated_rate, work::replica_lag, work::replica_bytes, work::replica_memory},
        {[&] { return measure_following(arena, Durability::written); },
         [&] { return measure_following(arena, Durability::durable); }}));
    return arena.run_turns({work::replica_memory, work::restore_speed},
                           {[&] { return measure_restoring(arena, Settings{}.keys); },
                            [&] { return measure_restoring(arena, arena.settings().keys); }});
}

}  // namespace streamfile::bench
