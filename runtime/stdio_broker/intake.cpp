#include "runtime/stdio_broker/intake.hpp"

#include <streamfile/batch.hpp>

#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// Input in the wrong encoding fails on every line, so only this many bad lines are logged.
constexpr std::uint64_t max_logged_refusals = 100;

}  // namespace

Intake::Intake(std::shared_ptr<Stage> stage, std::shared_ptr<PipeOutput> output,
               bool passes_through, const AppEnvironment& environment)
    : stage_(std::move(stage)),
      output_(std::move(output)),
      passes_through_(passes_through),
      clock_(environment.engine.clock),
      control_(environment.control) {}

void Intake::take(const Line& line) {
    if (const Result<void> routed = route(line); !routed) refuse(line.number, routed.error());
}

Result<void> Intake::route(const Line& line) {
    const std::optional<PipeLine> parsed = SF_TRY(parser_.parse(line));
    if (!parsed) return {};
    if (parsed->has_stray_bracket && !std::exchange(warned_of_stray_bracket_, true)) {
        control_->log(LogLevel::warning, {},
                      fmt::format("line {}: {}", line.number, stray_bracket_warning(*parsed)));
    }
    if (parsed->key.empty() ? !stage_->has_subscriptions() : !stage_->reads(parsed->key)) {
        if (passes_through_) output_->write(parsed->text, "\n");
        return {};
    }
    Record record;
    record.key = parsed->key;
    record.timestamp = parsed->time ? *parsed->time : clock_->wall();
    record.payload = parsed->payload;
    opener_.open(record);
    // `check_record` fails for an empty key, but a line may have no key. So pass a placeholder. If
    // the line does have a key, the parser has already checked it.
    SF_TRY(check_record({"any", record.payload, record.headers, record.partition_key}));
    stage_->accept(record, parsed->sequence);
    return {};
}

void Intake::refuse(std::uint64_t line_number, const Error& error) {
    if (++refused_lines_ > max_logged_refusals) return;
    control_->log(
        LogLevel::error, {},
        fmt::format(
            "line {} is skipped: {}{}", line_number, error.message,
            refused_lines_ == max_logged_refusals ? "; further bad lines are only counted" : ""));
}

Result<void> Intake::result() const {
    if (refused_lines_ == 0) return {};
    return fail(ErrorCode::invalid_argument, "{} bad line(s) of input were skipped",
                refused_lines_);
}

}  // namespace streamfile::detail
