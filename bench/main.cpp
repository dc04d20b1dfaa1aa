#include "bench/interruption.hpp"
#include "bench/report.hpp"
#include "bench/rounds.hpp"
#include "format/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/cli/program.hpp"
#include "tools/text/quantity.hpp"

namespace streamfile::bench {
namespace {

using tools::CommandLine;
using tools::ExitStatus;

struct Settings {
    std::filesystem::path directory = ".";
    std::uint64_t size_bytes = std::uint64_t{2} << 30;
    std::uint64_t runs = 5;
    IoPath io_path = IoPath::io_uring;
    bool json = false;
};

void declare(CommandLine& line, Settings& settings) {
    line.path("DIR", "A directory on the disk to measure (default: this one)", settings.directory,
              CommandLine::Occurs::at_most_once);
    line.value({"--size", "SIZE", "Payload that each run writes (default: 2GiB)"},
               settings.size_bytes, tools::parse_size);
    line.value({"--runs", "N", "Runs of which the median is taken (default: 5)"}, settings.runs,
               tools::parse_count);
    line.choice("--io", "streamfile's I/O path (default: io_uring)", settings.io_path,
                {{"io_uring", IoPath::io_uring}, {"plain", IoPath::plain}});
    line.flag("--json", "Print one JSON object", settings.json);
}

Result<ExitStatus> run_disk(CommandLine& line, tools::Output& output) {
    Settings settings;
    declare(line, settings);
    if (const auto status = line.parse()) return *status;
    if (settings.size_bytes < chunk_bytes) return line.refuse("--size must be 1M or more");
    if (settings.runs == 0) return line.refuse("--runs must be 1 or more");

    SF_TRY(catch_interruptions());
    const std::uint64_t needed_bytes = settings.size_bytes + settings.size_bytes / 8;
    const ScratchDir scratch = SF_TRY(ScratchDir::create(settings.directory, needed_bytes));

    std::vector<std::unique_ptr<System>> systems;
    systems.push_back(SF_TRY(streamfile_system(settings.io_path, scratch.path() / "probe.ss")));
    systems.push_back(plain_system());
    if (auto uring = uring_system(scratch.path() / "probe")) {
        systems.push_back(*std::move(uring));
    } else {
        tools::note("raw is measured with plain calls only: " + uring.error().message);
    }

    const Workload work{settings.size_bytes};
    const auto series = SF_TRY(run_rounds(systems, work, scratch, settings.runs));
    output.write(settings.json ? json_report(work, series) : text_report(work, series));
    return ExitStatus::fine;
}

}  // namespace
}  // namespace streamfile::bench

int main(int argc, char** argv) {
    const streamfile::tools::Program program{
        .name = "ssbench",
        .summary = "Measures streamfile on this machine",
        .commands = {{"disk", "Append and scan, beside the raw device",
                      "ssbench /mnt/nvme --size 10GiB --json", streamfile::bench::run_disk}},
        .default_command = "disk",
    };
    return streamfile::tools::run_program(program, argc, argv);
}
