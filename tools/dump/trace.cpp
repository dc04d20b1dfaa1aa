#include "format/errors/try.hpp"
#include "tools/cli/findings.hpp"
#include "tools/dump/commands.hpp"
#include "tools/dump/wait_text.hpp"

#include <streamfile/trace.hpp>

#include <algorithm>

namespace streamfile::tools {
namespace {

std::string describe_record(const TracedRecord& record) {
    using Kind = TracedRecord::Kind;
    std::string text;
    detail::append_timestamp(text, record.timestamp);
    text += fmt::format(" {} {} ", record.key, record.sequence);
    if (record.kind == Kind::original) {
        text += "original";
        if (record.deliver_at)
            detail::append_timestamp(text += ", delayed until ", *record.deliver_at);
        return text;
    }
    text += record.kind == Kind::dead_letter  ? "dead letter of "
            : record.kind == Kind::retry_copy ? "retry copy of "
                                              : "redriven copy of ";
    append_printable(text, record.subscription);
    if (record.attempts > 0) text += ", after " + counted(record.attempts, "attempt");
    if (!record.reason.empty()) append_printable(text += ": ", record.reason, "\\");
    if (!record.error.empty() && !record.reason.ends_with(record.error)) {
        append_printable(text += ": ", record.error, "\\");
    }
    return text;
}

std::string describe_standing(const MessageStanding& standing) {
    using State = MessageStanding::State;
    const std::string state = standing.wait ? "waiting " + describe_wait(*standing.wait)
                              : standing.state == State::unsettled ? "pending"
                              : standing.state == State::given_up  ? "given up"
                                                                   : "settled";
    return fmt::format("{}, as {} {}: {}", standing.subscription, standing.key, standing.sequence,
                       state);
}

Result<Trace> trace_with_progress(const Store& store, std::string_view id) {
    ProgressLine progress;
    return trace(store, id, [&](std::uint64_t done, std::uint64_t total) {
        if (progress.due())
            progress.show(fmt::format("read {} of {}", done, counted(total, "record")));
    });
}

}  // namespace

Result<ExitStatus> run_trace(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::string id;
    line.path("FILE", "The stream file", file);
    line.value(
        {"--id", "ID", "The message's id, as in SS_ID, or KEY/SEQUENCE of any\nof its records"}, id,
        [](std::string_view text) { return Result<std::string>{text}; }, CommandLine::Occurs::once);
    if (const auto status = line.parse()) return *status;

    const Trace found = SF_TRY(trace_with_progress(SF_TRY(open_read_only(file)), id));
    std::string heading = "message ";
    append_printable(heading, found.id);
    output.write(heading + '\n');
    if (std::ranges::count(found.records, TracedRecord::Kind::original, &TracedRecord::kind) == 0) {
        output.write("the original is no longer in its key\n");
    }
    for (const TracedRecord& record : found.records) output.write(describe_record(record) + '\n');
    output.write(found.standings.empty() ? "\nno subscription reads it\n" : "\n");
    for (const MessageStanding& standing : found.standings) {
        output.write(describe_standing(standing) + '\n');
    }
    return report_findings(found.damage, 0, output);
}

}  // namespace streamfile::tools
