#include "bench/harness/interruption.hpp"
#include "bench/harness/raw_file.hpp"
#include "bench/program/arguments.hpp"
#include "bench/program/report.hpp"
#include "bench/works/delivery.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/program.hpp"

#include <fcntl.h>
#include <algorithm>

namespace streamfile::bench {
namespace {

using tools::CommandLine;
using tools::ExitStatus;

/// The compression benchmarks write their text repeatedly. A text below this size could appear
/// twice in one block, which would then compress unrealistically well.
constexpr std::size_t min_text_bytes = std::size_t{256} << 10;
constexpr std::size_t max_text_bytes = std::size_t{256} << 20;

Result<std::string> read_text(const std::filesystem::path& path) {
    const RawFile file = SF_TRY(RawFile::open(path, O_RDONLY));
    std::string text(std::min(SF_TRY(file.size()), max_text_bytes), '\0');
    text.resize(SF_TRY(file.read(0, text)).size());
    if (text.size() >= min_text_bytes) return text;
    return detail::fail(ErrorCode::invalid_argument, "{} is too short for --text: it needs 256 KiB",
                        path.string());
}

/// Runs `measure` in a new scratch directory, and prints the report. The directory needs `growth`
/// times `settings.size_bytes` of free space.
Result<ExitStatus> run(Settings settings, double growth, tools::Output& output,
                       const std::function<Result<void>(Arena&)>& measure) {
    SF_TRY(catch_interruptions());
    const ScratchDir scratch = SF_TRY(ScratchDir::create(
        settings.directory, static_cast<std::uint64_t>(std::min(
                                growth * static_cast<double>(settings.size_bytes), 0x1p63))));
    settings.store.io_path =
        SF_TRY(Store::open(scratch.path() / "probe.ss", settings.store)).io_path();
    Arena arena{settings, scratch};
    SF_TRY(measure(arena));

    std::vector<Series> series = arena.series();
    std::ranges::stable_sort(series, {}, [](const Series& one) {
        return std::ranges::find(work::all, one.work.name, &Work::name);
    });
    output.write(settings.json ? json_report(settings, series) : text_report(settings, series));
    return ExitStatus::fine;
}

Systems built_peers() {
    Systems peers;
#ifdef STREAMFILE_PEERS
    peers.push_back(rocksdb_system());
    peers.push_back(sqlite_system());
    peers.push_back(lmdb_system(false));
    peers.push_back(lmdb_system(true));
#endif
    return peers;
}

Result<ExitStatus> run_works(CommandLine& line, tools::Output& output, bool compares) {
    Settings settings;
    declare_common(line, settings);
    declare_works(line, settings);
    if (const auto status = line.parse()) return *status;
    Systems peers = compares ? built_peers() : Systems{};
    if (compares && peers.empty()) {
        return line.refuse(
            "this ssbench was built without RocksDB, SQLite and LMDB; build it with -Dpeers=true");
    }
    const auto is_named = [&](const Work& work) {
        return std::ranges::count(settings.works, work.name) > 0;
    };
    if (!peers.empty() && settings.keys > max_peer_keys) {
        return line.refuse(fmt::format("--keys must be {} or less here", max_peer_keys));
    }
    if (is_named(work::deliver_raw) && settings.keys > max_delivered_keys) {
        return line.refuse(fmt::format("deliver-raw takes {} keys or less", max_delivered_keys));
    }
    if ((is_named(work::zstd_speed) || is_named(work::zstd_size)) && settings.text.empty()) {
        return line.refuse("zstd-speed and zstd-size need --text");
    }
    const std::string text = settings.text.empty() ? "" : SF_TRY(read_text(settings.text));

    return run(settings, peers.empty() ? 1.125 : 2.5, output, [&](Arena& arena) -> Result<void> {
        Systems systems;
        StoreOptions options = arena.settings().store;
        systems.push_back(streamfile_system(options));
        options.mapped = true;
        systems.push_back(streamfile_system(options));
        std::ranges::move(peers, std::back_inserter(systems));
        systems.push_back(plain_system());
        if (auto uring = uring_system(arena.scratch().path() / "probe")) {
            systems.push_back(*std::move(uring));
        } else {
            tools::note("raw is measured with plain calls only: " + uring.error().message);
        }
        SF_TRY(measure_tail_latency(arena));
        SF_TRY(measure_timers(arena));
        SF_TRY(measure_json_delivery(arena));
        if (!text.empty()) SF_TRY(measure_compression(arena, text));
        return measure_storage(arena, systems);
    });
}

Result<ExitStatus> run_disk(CommandLine& line, tools::Output& output) {
    return run_works(line, output, false);
}

Result<ExitStatus> run_compare(CommandLine& line, tools::Output& output) {
    return run_works(line, output, true);
}

Result<ExitStatus> run_growth(CommandLine& line, tools::Output& output) {
    Settings settings{.size_bytes = std::uint64_t{10} << 30, .runs = 1, .keys = 1'000'000};
    declare_common(line, settings);
    declare_choice(line, settings, work::of_growth);
    if (const auto status = line.parse()) return *status;
    return run(settings, 2, output, [](Arena& arena) -> Result<void> {
        SF_TRY(measure_growth(arena));
        SF_TRY(measure_many_keys(arena));
        Systems systems = built_peers();
        systems.insert(systems.begin(), streamfile_system(arena.settings().store));
        return measure_values(arena, systems);
    });
}

Result<ExitStatus> run_sharing(CommandLine& line, tools::Output& output) {
    Settings settings;
    declare_common(line, settings);
    declare_choice(line, settings, work::of_sharing);
    if (const auto status = line.parse()) return *status;
    return run(settings, 1, output, measure_sharing);
}

Result<ExitStatus> run_subscriptions(CommandLine& line, tools::Output& output) {
    Settings settings{.keys = 1'000'000};
    declare_common(line, settings);
    declare_choice(line, settings, work::of_subscriptions);
    if (const auto status = line.parse()) return *status;
    return run(settings, 1, output, [](Arena& arena) -> Result<void> {
        // This forks, so it comes before the clients that leave threads running.
        SF_TRY(measure_many_subscriptions(arena));
        SF_TRY(measure_settlement_bytes(arena));
        return measure_relay(arena);
    });
}

Result<ExitStatus> run_jobs(CommandLine& line, tools::Output& output) {
    Settings settings{.runs = 3, .keys = 1'000'000};
    declare_common(line, settings);
    declare_choice(line, settings, work::of_jobs);
    if (const auto status = line.parse()) return *status;
    return run(settings, 1.125, output, [](Arena& arena) -> Result<void> {
        SF_TRY(measure_waiting(arena));
        return measure_competing(arena);
    });
}

Result<ExitStatus> run_replication(CommandLine& line, tools::Output& output) {
    Settings settings{.runs = 3, .keys = 1'000'000};
    declare_common(line, settings);
    declare_choice(line, settings, work::of_replication);
    if (const auto status = line.parse()) return *status;
    return run(settings, 5, output, measure_replication);
}

}  // namespace
}  // namespace streamfile::bench

int main(int argc, char** argv) {
    namespace bench = streamfile::bench;
    const streamfile::tools::Program program{
        .name = "ssbench",
        .summary = "Measures streamfile on this machine",
        .commands = {{"disk", "Throughput and latency, beside the raw device",
                      "ssbench /mnt/nvme --size 10GiB --json", bench::run_disk},
                     {"compare", "The same beside RocksDB, SQLite and LMDB",
                      "ssbench compare /mnt/nvme --work append-durable", bench::run_compare},
                     {"growth", "What a file costs as its size, its keys and its values grow",
                      "ssbench growth /mnt/nvme --size 100GiB", bench::run_growth},
                     {"sharing", "Many processes that write to one file, or wait on it",
                      "ssbench sharing /mnt/nvme --duration 3s", bench::run_sharing},
                     {"subscriptions",
                      "Handlers beside SQLite, NATS and Redis, and many of them at once",
                      "ssbench subscriptions /mnt/nvme --work relay", bench::run_subscriptions},
                     {"jobs", "Millions of waiting messages, and processes that compete for jobs",
                      "ssbench jobs /mnt/nvme --work shared-rate", bench::run_jobs},
                     {"replication", "A replicator beside a writer, and a restore beside cp",
                      "ssbench replication /mnt/nvme --work restore-speed",
                      bench::run_replication}},
        .default_command = "disk",
    };
    return streamfile::tools::run_program(program, argc, argv);
}
