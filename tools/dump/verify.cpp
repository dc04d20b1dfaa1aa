#include "engine/seastreamer/file_reader.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/cli/findings.hpp"
#include "tools/dump/commands.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/inspect.hpp>

namespace streamfile::tools {
namespace {

ExitStatus conclude(const Verified& found, std::string_view structures, Output& output) {
    const ExitStatus status = report_findings(found.damage, found.torn_tail_bytes, output);
    const std::string verdict =
        found.damage.empty() ? "ok" : "damaged, " + counted(found.damage.size(), "fault");
    output.write(
        fmt::format("{}: {}, {}\n", verdict, counted(found.records, "record"), structures));
    return status;
}

Result<ExitStatus> verify_seastreamer(detail::sea::FileReader& reader, Output& output) {
    Verified found;
    const auto count = [&](const Record& /*record*/) {
        ++found.records;
        return Result<void>{};
    };
    found.damage = SF_TRY(reader.for_each(count, ProgressLine{}.of_bytes("checked")));
    found.torn_tail_bytes = reader.torn_tail_bytes();
    return conclude(found, "in a SeaStreamer file", output);
}

}  // namespace

Result<ExitStatus> run_verify(CommandLine& line, Output& output) {
    std::filesystem::path file;
    line.path("FILE", "A stream file or a SeaStreamer file", file);
    if (const auto status = line.parse()) return *status;

    if (auto reader = SF_TRY(detail::sea::FileReader::open(file))) {
        return verify_seastreamer(*reader, output);
    }
    const Store store = SF_TRY(open_read_only(file));
    const Verified found = SF_TRY(verify(store, ProgressLine{}.of_bytes("checked")));
    return conclude(found, counted(found.blocks, "block") + ", " + counted(found.frames, "frame"),
                    output);
}

}  // namespace streamfile::tools
