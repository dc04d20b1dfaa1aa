#include "engine/seastreamer/file_reader.hpp"
#include "format/errors/try.hpp"
#include "runtime/inspect/sampled_overview.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/cli/findings.hpp"
#include "tools/dump/commands.hpp"
#include "tools/dump/metrics.hpp"
#include "tools/dump/overview_json.hpp"
#include "tools/dump/report.hpp"

namespace streamfile::tools {
namespace {

Result<std::vector<std::optional<Timestamp>>> find_oldest_unsettled(const Store& store,
                                                                    const Overview& overview,
                                                                    Timestamp now) {
    std::vector<std::optional<Timestamp>> all;
    for (const SubscriptionInfo& one : overview.subscriptions) {
        const Result<std::optional<Timestamp>> oldest =
            one.lag == 0 ? std::optional<Timestamp>{} : oldest_unsettled(store, one.name, now);
        // The subscription may have been removed meanwhile.
        const bool is_gone = !oldest && oldest.error().code == ErrorCode::not_found;
        all.push_back(is_gone ? std::nullopt : SF_TRY(oldest));
    }
    return all;
}

}  // namespace

Result<ExitStatus> run_info(CommandLine& line, Output& output) {
    std::filesystem::path file;
    bool json = false;
    bool all = false;
    bool prometheus = false;
    line.path("FILE", "A stream file or a SeaStreamer file", file);
    line.flag("--json", "Print one JSON object, with every row", json);
    line.flag("--all", "List every row of each table, however many", all);
    line.flag("--prometheus", "Print metrics in the text format of Prometheus", prometheus);
    if (const auto status = line.parse()) return *status;
    if (json && prometheus) return line.refuse("give --json or --prometheus, but not both");

    const Timestamp now = std::chrono::system_clock::now();
    Overview described;
    std::vector<std::optional<Timestamp>> oldest;
    std::optional<Cursor<KeyInfo>> all_keys;
    if (auto reader = SF_TRY(detail::sea::FileReader::open(file))) {
        described.file = SF_TRY(describe(*reader, ProgressLine{}.of_bytes("read")));
    } else {
        const Store store = SF_TRY(open_read_only(file));
        described =
            SF_TRY(detail::sampled_overview(store, now, all && !json ? unlimited : sampled_keys));
        if (described.file.key_count > described.file.keys.size()) all_keys = SF_TRY(store.keys());
        if (prometheus) oldest = SF_TRY(find_oldest_unsettled(store, described, now));
    }
    if (prometheus) {
        write_metrics(file.native(), described, oldest, now, output);
    } else if (json) {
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
