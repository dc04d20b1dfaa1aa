#pragma once

#include "format/pipe/pipe_line.hpp"
#include "runtime/stdio_broker/stage.hpp"

namespace streamfile::detail {

/// Decides what becomes of each line of input: it goes to the stage's subscriptions, is copied to
/// standard output, is ignored, or is refused as a bad line. Only one thread at a time may use it.
class Intake {
public:
    Intake(std::shared_ptr<Stage> stage, std::shared_ptr<PipeOutput> output, bool passes_through,
           const AppEnvironment& environment);

    void take(const Line& line);
    /// Counts a bad line that is skipped, and logs it unless too many have been logged already.
    void refuse(std::uint64_t line_number, const Error& error);

    /// Fails if any line was refused.
    [[nodiscard]] Result<void> result() const;

private:
    Result<void> route(const Line& line);

    std::shared_ptr<Stage> stage_;
    std::shared_ptr<PipeOutput> output_;
    bool passes_through_;
    std::shared_ptr<Clock> clock_;
    std::shared_ptr<Control> control_;

    PipeLineParser parser_;
    EnvelopeOpener opener_;
    bool warned_of_stray_bracket_ = false;
    std::uint64_t refused_lines_ = 0;
};

}  // namespace streamfile::detail
