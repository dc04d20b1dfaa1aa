#include "format/errors/try.hpp"
#include "tools/ctl/arguments.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/maintenance.hpp>

namespace streamfile::tools {

Result<ExitStatus> run_purge(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::string pattern;
    std::optional<Position> before;
    PurgeOptions options;
    bool removes = false;
    line.path("FILE", "The stream file", file);
    line.value({"--key", "PATTERN", "The keys to purge; * stands for any characters"}, pattern,
               parse_pattern, CommandLine::Occurs::once);
    line.value({"--before", "SEQ|T",
                "Only the records before a sequence, or before\n"
                "a time such as 2026-01-02T03:04:05Z or 15m (ago)"},
               before, parse_position);
    line.flag("--remove", "Also take the keys out of use", removes);
    line.flag("--discard-unread", "Also free what a subscription has not settled",
              options.discard_unread);
    line.flag("--dry-run", "Only say what would be freed", options.dry_run);
    if (const auto status = line.parse()) return *status;
    if (before && removes)
        return line.refuse("--remove frees all records, so it takes no --before");
    options.before = before.value_or(Position::end());

    Store store = SF_TRY(open_existing(file, options.dry_run));
    SF_TRY(mention_if_absent(store, pattern));
    const Purged purged = SF_TRY((removes ? remove_key : purge)(store, pattern, options));
    SF_TRY(store.close());
    output.write(fmt::format("{}: {} of {}, {}\n", options.dry_run ? "would free" : "freed",
                             counted(purged.records, "record"), counted(purged.keys, "key"),
                             format_size(purged.stored_bytes)));
    if (purged.cancelled_messages > 0) {
        output.write(fmt::format("{}: {}\n", options.dry_run ? "would cancel" : "cancelled",
                                 counted(purged.cancelled_messages, "waiting message")));
    }
    if (removes) {
        output.write(fmt::format("{}: {}\n", options.dry_run ? "would remove" : "removed",
                                 counted(purged.keys, "key")));
    }
    return ExitStatus::fine;
}

}  // namespace streamfile::tools
