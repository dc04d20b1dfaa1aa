#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/operations.hpp>

namespace streamfile::tools {
namespace {

/// Parses a range such as `7`, `7-9` or `7-`. Returns nothing if it is invalid.
std::optional<SequenceRange> parse_range(std::string_view text) {
    const std::size_t dash = text.find('-');
    SequenceRange range{parse_count(text.substr(0, dash)).value_or(0)};
    if (dash == text.npos) {
        range.last = range.first;
    } else if (dash + 1 < text.size()) {
        range.last = parse_count(text.substr(dash + 1)).value_or(0);
    }
    return range.first > 0 && range.first <= range.last ? std::optional{range} : std::nullopt;
}

Result<Redriven> redrive_with_progress(Store& store, std::string_view key, RedriveOptions options) {
    ProgressLine progress;
    options.progress = [&](std::uint64_t done, std::uint64_t total) {
        if (progress.due()) progress.show(fmt::format("read {} of {} records", done, total));
    };
    return redrive(store, key, options);
}

ExitStatus report(const Redriven& result, bool dry_run, Output& output) {
    const std::string_view verb = dry_run ? "would send" : "sent";
    for (const auto& [key, subscription, letters] : result.sent) {
        output.write(fmt::format("{} {} to {}, for {}\n", verb, counted(letters, "dead letter"),
                                 key, subscription.empty() ? "all who read it" : subscription));
    }
    if (result.sent.empty()) output.write(fmt::format("{} 0 dead letters\n", verb));
    for (const auto& [records, why] : {std::pair{result.done_before, "redriven before"},
                                       {result.other_records, "not a dead letter"},
                                       {result.freed, "no longer in the file"}}) {
        if (records == 0) continue;
        output.write(fmt::format("passed over {}: {}\n", counted(records, "record"), why));
    }
    output.flush();
    for (const std::string& fault : result.damage) note(fault);
    for (const auto& [key, subscription, letters] : result.stranded) {
        note(
            fmt::format("{} cannot go back to {}, which was removed, was a replay, or stands past "
                        "the end of its key; '--to {}' sends to all who read that key",
                        counted(letters, "dead letter"), subscription, key));
    }
    if (!result.stranded.empty()) return ExitStatus::failed;
    return result.damage.empty() ? ExitStatus::fine : ExitStatus::damage;
}

}  // namespace

Result<void> add_ranges(std::vector<SequenceRange>& ranges, std::string_view text) {
    while (true) {
        const std::size_t comma = text.find(',');
        std::string_view item = text.substr(0, comma);
        while (item.starts_with(' ')) item.remove_prefix(1);
        const std::optional<SequenceRange> range = parse_range(item);
        if (!range) {
            return detail::fail(ErrorCode::invalid_argument,
                                "{} is not a sequence from 1 on, or a range such as 10-20 or 10-",
                                detail::quoted(item));
        }
        ranges.push_back(*range);
        if (comma == text.npos) return {};
        text.remove_prefix(comma + 1);
    }
}

Result<ExitStatus> run_redrive(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::string key;
    RedriveOptions options;
    line.path("FILE", "The stream file", file);
    line.value({"--key", "DEAD", "The key that holds the dead letters"}, key, parse_key,
               CommandLine::Occurs::once);
    line.value({"--to", "K", "Send them to this key instead, for all who read it"}, options.to,
               parse_key);
    line.option({"--sequence", "LIST", "Only these of DEAD, as in 3,10-20,50-; may be repeated"},
                CommandLine::Occurs::any_number,
                [&](std::string_view text) { return add_ranges(options.sequences, text); });
    line.flag("--again", "Also send those that were redriven before", options.again);
    line.flag("--dry-run", "Say what would be sent, and change nothing", options.dry_run);
    if (const auto status = line.parse()) return *status;
    if (options.to == key) return line.refuse("--to must differ from --key");

    Store store = SF_TRY(open_existing(file, options.dry_run));
    const ExitStatus status =
        report(SF_TRY(redrive_with_progress(store, key, options)), options.dry_run, output);
    SF_TRY(store.close());
    return status;
}

}  // namespace streamfile::tools
