#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/cli/findings.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/convert.hpp>

namespace streamfile::tools {
namespace {

void tell_of_changes(const Converted& converted) {
    if (converted.renumbered_records > 0) {
        note(fmt::format("renumbered {}: a stream file counts each key's sequences from 1",
                         counted(converted.renumbered_records, "record")));
    }
    if (converted.merged_keys > 0) {
        note(fmt::format("merged the shards of {}, in the order of the file",
                         counted(converted.merged_keys, "key")));
    }
    if (converted.rounded_times > 0) {
        note(fmt::format("rounded the time of {}: SeaStreamer has whole milliseconds, from 1970 on",
                         counted(converted.rounded_times, "record")));
    }
    if (converted.left_state) {
        note(
            "left out subscriptions, their waiting retries, retention policies and values, and any "
            "delays: a "
            "SeaStreamer file has none");
    }
}

}  // namespace

Result<ExitStatus> run_convert(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::filesystem::path copy;
    std::optional<FileKind> to;
    line.path("FILE", "A stream file or a SeaStreamer file, which is only read", file);
    line.path("NEW", "The copy, which must not exist", copy);
    line.choice("--to", "The format of the copy; required", to,
                {{"streamfile", FileKind::streamfile}, {"seastreamer", FileKind::seastreamer}});
    if (const auto status = line.parse()) return *status;
    if (!to) return line.refuse("--to is required: streamfile or seastreamer");

    const Converted converted = SF_TRY(convert(file, copy, *to, ProgressLine{}.of_bytes("read")));
    tell_of_changes(converted);
    const ExitStatus status = report_findings(converted.damage, converted.torn_tail_bytes, output);
    output.write(fmt::format("wrote {}: {}, {}\n", copy.native(), counted(converted.keys, "key"),
                             counted(converted.records, "record")));
    return status;
}

}  // namespace streamfile::tools
