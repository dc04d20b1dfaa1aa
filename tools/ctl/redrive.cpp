#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/ctl/arguments.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/operations.hpp>

namespace streamfile::tools {
namespace {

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
