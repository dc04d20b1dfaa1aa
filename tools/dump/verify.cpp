#include "format/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/dump/commands.hpp"
#include "tools/dump/findings.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/inspect.hpp>

namespace streamfile::tools {
namespace {

Result<Verification> verify_with_progress(const Store& store) {
    ProgressLine progress;
    return verify(store, [&](std::uint64_t done_bytes, std::uint64_t total_bytes) {
        if (!progress.due()) return;
        progress.show(
            fmt::format("checked {} of {}", format_size(done_bytes), format_size(total_bytes)));
    });
}

}  // namespace

Result<ExitStatus> run_verify(CommandLine& line, Output& output) {
    std::filesystem::path file;
    line.path("FILE", "The stream file", file);
    if (const auto status = line.parse()) return *status;

    const Store store = SF_TRY(open_read_only(file));
    const Verification found = SF_TRY(verify_with_progress(store));
    const ExitStatus status = report_findings(found.damage, found.torn_tail_bytes, output);
    const std::string verdict =
        found.damage.empty() ? "ok" : "damaged, " + counted(found.damage.size(), "fault");
    output.write(fmt::format("{}: {}, {}, {}\n", verdict, counted(found.records, "record"),
                             counted(found.blocks, "block"), counted(found.frames, "frame")));
    return status;
}

}  // namespace streamfile::tools
