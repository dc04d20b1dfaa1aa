#include "engine/seastreamer/file_reader.hpp"
#include "format/errors/try.hpp"
#include "runtime/inspect/sampled_overview.hpp"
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
    std::optional<Cursor<KeyInfo>> all_keys;
    if (auto reader = SF_TRY(detail::sea::FileReader::open(file))) {
        described.file = SF_TRY(describe(*reader, ProgressLine{}.of_bytes("read")));
    } else {
        const Store store = SF_TRY(open_read_only(file));
        described = SF_TRY(detail::sampled_overview(store, std::chrono::system_clock::now(),
                                                    all && !json ? unlimited : sampled_keys));
        if (described.file.key_count > described.file.keys.size()) all_keys = SF_TRY(store.keys());
    }
    if (json) {
        SF_TRY(write_json(described, all_keys ? &*all_keys : nullptr, output));
    } else {
        const Room room = all ? Room{.rows_per_table = unlimited} : Room{};
        for (const std::string& text : report(file.native(), described, room)) {
            output.write(text + '\n');
        }
    }
    return report_findings(described.file.damage, described.file.torn_tail_bytes, output);
}

}  // namespace streamfile::tools
