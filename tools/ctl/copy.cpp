#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/maintenance.hpp>

// The commands that write a copy of a file without its freed records: `compact`, `upgrade`,
// `backup` and `repair`.
namespace streamfile::tools {
namespace {

struct Paths {
    std::filesystem::path file;
    std::filesystem::path copy;
};

void declare(CommandLine& line, Paths& paths) {
    line.path("FILE", "The stream file, which is only read", paths.file);
    line.path("NEW", "The copy, which must not exist", paths.copy);
}

void list(std::string_view label, const std::vector<Loss>& losses, Output& output) {
    for (const auto& [key, first, last] : losses) {
        output.write(fmt::format("{}: {} {}-{}\n", label, key, first, last));
    }
}

}  // namespace

Result<void> describe_copy(const std::filesystem::path& copy, Output& output) {
    const FileInfo described = SF_TRY(summary(SF_TRY(open_existing(copy, true))));
    output.write(fmt::format("wrote {}: {}, {}\n", copy.native(),
                             counted(described.key_count, "key"),
                             format_size(described.size_bytes)));
    return {};
}

Result<ExitStatus> run_compact(CommandLine& line, Output& output) {
    std::filesystem::path file;
    line.path("FILE", "The stream file; its file system needs room for a copy", file);
    if (const auto status = line.parse()) return *status;

    Store store = SF_TRY(open_existing(file));
    const std::uint64_t before_bytes = SF_TRY(summary(store)).disk_bytes;
    SF_TRY(compact(store, ProgressLine{}.of_bytes("copied")));
    SF_TRY(store.close());
    output.write(fmt::format("on disk: {}, was {}\n",
                             format_size(SF_TRY(summary(store)).disk_bytes),
                             format_size(before_bytes)));
    return ExitStatus::fine;
}

Result<ExitStatus> run_upgrade(CommandLine& line, Output& output) {
    std::filesystem::path file;
    line.path("FILE", "The stream file; programs built on 1.0 cannot open it afterwards", file);
    if (const auto status = line.parse()) return *status;

    Store store = SF_TRY(open_existing(file));
    const std::uint32_t before = SF_TRY(summary(store)).format;
    SF_TRY(upgrade(store, ProgressLine{}.of_bytes("copied")));
    SF_TRY(store.close());
    const std::uint32_t after = SF_TRY(summary(store)).format;
    output.write(before == after ? fmt::format("format: {} already\n", after)
                                 : fmt::format("format: {}, was {}\n", after, before));
    return ExitStatus::fine;
}

Result<ExitStatus> run_backup(CommandLine& line, Output& output) {
    Paths paths;
    declare(line, paths);
    if (const auto status = line.parse()) return *status;

    const Store store = SF_TRY(open_existing(paths.file, true));
    SF_TRY(backup(store, paths.copy, ProgressLine{}.of_bytes("copied")));
    SF_TRY(describe_copy(paths.copy, output));
    return ExitStatus::fine;
}

Result<ExitStatus> run_repair(CommandLine& line, Output& output) {
    Paths paths;
    declare(line, paths);
    if (const auto status = line.parse()) return *status;

    const Store store = SF_TRY(open_existing(paths.file, true));
    const Repaired repaired = SF_TRY(repair(store, paths.copy, ProgressLine{}.of_bytes("copied")));
    // List all damage, even damage that cost no record, such as in a slot or in the index.
    const std::vector<std::string> faults = SF_TRY(info(store)).damage;
    for (const std::string& fault : faults) note(fault);

    SF_TRY(describe_copy(paths.copy, output));
    output.write(fmt::format("saved: {}\n", counted(repaired.saved_records, "record")));
    list("lost", repaired.lost, output);
    if (repaired.unplaced_records > 0) {
        output.write(fmt::format("lost, from keys that the damage hides: {}\n",
                                 counted(repaired.unplaced_records, "record")));
    }
    list("perhaps lost", repaired.perhaps_lost, output);
    if (repaired.lost_state_changes > 0) {
        output.write(fmt::format("lost, so check subscriptions and policies: {} of stored state\n",
                                 counted(repaired.lost_state_changes, "change")));
    }
    const bool is_whole = repaired.lost.empty() && repaired.perhaps_lost.empty() &&
                          repaired.unplaced_records == 0 && repaired.lost_state_changes == 0;
    if (is_whole) output.write("lost: nothing\n");
    return is_whole && faults.empty() ? ExitStatus::fine : ExitStatus::damage;
}

}  // namespace streamfile::tools
