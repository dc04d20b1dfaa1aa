#include "engine/seastreamer/file_reader.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/cli/findings.hpp"
#include "tools/dump/commands.hpp"
#include "tools/dump/overview_json.hpp"
#include "tools/dump/report.hpp"

namespace streamfile::tools {

Result<ExitStatus> run_info(CommandLine& line, Output& output) {
    std::filesystem::path file;
    bool json = false;
    bool all = false;
    line.path("FILE", "A stream file or a SeaStreamer file", file);
    line.flag("--json", "Print one JSON object, with every row", json);
    line.flag("--all", "List every row of each table, however many", all);
    if (const auto status = line.parse()) return *status;

    Overview described;
    if (auto reader = SF_TRY(detail::sea::FileReader::open(file))) {
        described.file = SF_TRY(describe(*reader, ProgressLine{}.of_bytes("read")));
    } else {
        described = SF_TRY(overview(SF_TRY(open_read_only(file))));
    }
    if (json) {
        write_json(described, output);
    } else {
        const Room room = all ? Room{.rows_per_table = unlimited} : Room{};
        for (const std::string& text : report(file.native(), described, room)) {
            output.write(text + '\n');
        }
    }
    return report_findings(described.file.damage, described.file.torn_tail_bytes, output);
}

}  // namespace streamfile::tools
