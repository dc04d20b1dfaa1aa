#include "format/text/time_text.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/ctl/interruption.hpp"
#include "tools/text/quantity.hpp"
#include "tools/text/table.hpp"
#include "tools/text/time.hpp"

#include <streamfile/replication.hpp>

// The commands `replicate` and `restore`.
namespace streamfile::tools {
namespace {

using namespace std::chrono_literals;
using detail::timestamp_text;

constexpr std::string_view place_help = "A folder, or rclone:REMOTE:PATH";

Result<std::chrono::milliseconds> parse_milliseconds(std::string_view text) {
    return std::chrono::ceil<std::chrono::milliseconds>(SF_TRY(parse_duration(text)));
}

Result<std::filesystem::path> parse_place(std::string_view text) {
    if (text.empty()) return detail::fail(ErrorCode::invalid_argument, "the place is empty");
    return std::filesystem::path{text};
}

/// Shows how far a replicator has come: all the time on a terminal, and now and then as a line of
/// output.
class StatusDisplay {
public:
    explicit StatusDisplay(Output& output) : output_(output) {}

    void update(const ReplicaStatus& status) {
        const bool is_news = status.restorable.has_value() != status_.restorable.has_value();
        status_ = status;
        has_status_ = true;
        if (is_news || std::chrono::steady_clock::now() >= line_due_) print();
        if (progress_->due()) progress_->show(text());
    }

    /// Prints the status, unless it is the one that was last printed.
    void print() {
        line_due_ = std::chrono::steady_clock::now() + line_period;
        if (!has_status_ || std::exchange(printed_, text()) == text()) return;
        progress_.emplace();
        output_.write(printed_ + '\n');
        output_.flush();
    }

private:
    static constexpr std::chrono::minutes line_period{1};

    [[nodiscard]] std::string text() const {
        return fmt::format("restorable: {}, behind: {:.1f}s and {}, shipped: {}",
                           status_.restorable ? format_second(*status_.restorable) : "nothing yet",
                           std::chrono::duration<double>{status_.behind}.count(),
                           format_size(status_.behind_bytes), format_size(status_.shipped_bytes));
    }

    Output& output_;
    ReplicaStatus status_;
    bool has_status_ = false;
    std::string printed_;
    std::chrono::steady_clock::time_point line_due_ =
        std::chrono::steady_clock::now() + line_period;
    /// Making it anew erases its line.
    std::optional<ProgressLine> progress_{std::in_place};
};

Result<ExitStatus> print_moments(const std::filesystem::path& place, Output& output) {
    const Restorable found = SF_TRY(restorable(place));
    Table table{{{"timeline", Table::Align::left},
                 {"from", Table::Align::left},
                 {"to", Table::Align::left}}};
    for (const auto& [timeline, first, last] : found.spans) {
        table.add({timeline, timestamp_text(first), timestamp_text(last)});
    }
    output.write(table.text());
    for (const std::string& fault : found.damage) note(fault);
    return found.damage.empty() ? ExitStatus::fine : ExitStatus::damage;
}

}  // namespace

Result<ExitStatus> run_replicate(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::filesystem::path place;
    ReplicateOptions options{.log = note_event};
    line.path("FILE", "The stream file, which is only read", file);
    line.value({"--to", "PLACE", std::string{place_help}}, place, parse_place,
               CommandLine::Occurs::once);
    line.value({"--interval", "D", "How often to ship new commits (default 1s)"}, options.interval,
               parse_milliseconds);
    line.value({"--keep", "D",
                "Delete history that no moment of this last stretch needs,\n"
                "such as 7d (default: delete nothing)"},
               options.keep, parse_milliseconds);
    line.flag("--once", "Ship what the file holds now, and end", options.once);
    if (const auto status = line.parse()) return *status;
    if (options.interval == 0ms) return line.refuse("--interval must be at least 1ms");

    Interruption interruption;
    SF_TRY(interruption.watch());
    options.stop = interruption.token();
    StatusDisplay display{output};
    options.on_status = [&](const ReplicaStatus& status) { display.update(status); };
    const Result<void> ended = replicate(file, place, options);
    display.print();
    SF_TRY(ended);
    return interruption.has_failed() ? ExitStatus::failed : ExitStatus::fine;
}

Result<ExitStatus> run_restore(CommandLine& line, Output& output) {
    std::filesystem::path place;
    std::filesystem::path file;
    std::optional<Timestamp> at;
    bool lists = false;
    line.path("PLACE", fmt::format("{}, or a backup file; it is only read", place_help), place);
    line.path("NEW", "The restored file, which must not exist", file,
              CommandLine::Occurs::at_most_once);
    line.value({"--at", "T",
                "Restore the last commit at or before a time,\n"
                "such as 2026-01-02T03:04:05Z or 15m (ago)"},
               at, [](std::string_view text) {
                   return parse_time_or_age(text, std::chrono::system_clock::now());
               });
    line.flag("--list", "Only show the times that can be restored", lists);
    if (const auto status = line.parse()) return *status;
    if (lists && (!file.empty() || at)) return line.refuse("--list takes only PLACE");
    if (lists) return print_moments(place, output);
    if (file.empty()) return line.refuse("NEW is required, or --list");

    const Restored restored = SF_TRY(restore(place, file, {at, ProgressLine{}.of_bytes("copied")}));
    for (const std::string& warning : restored.warnings) note(warning);
    for (const std::string& fault : restored.damage) note(fault);
    SF_TRY(describe_copy(file, output));
    if (restored.moment) output.write(fmt::format("as of {}\n", timestamp_text(*restored.moment)));
    return restored.damage.empty() ? ExitStatus::fine : ExitStatus::damage;
}

}  // namespace streamfile::tools
