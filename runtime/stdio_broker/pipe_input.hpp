#pragma once

#include "runtime/stdio_broker/intake.hpp"
#include "runtime/stdio_broker/line_splitter.hpp"

#include <thread>

namespace streamfile::detail {

/// Reads standard input for as long as the stage has room. That takes a thread of its own, which
/// its first step starts: epoll refuses a regular file, and reading outlasts the app's other tasks.
class PipeInput final : public Task {
public:
    PipeInput(std::shared_ptr<Intake> intake, std::shared_ptr<Stage> stage,
              std::shared_ptr<PipeOutput> output, std::chrono::milliseconds linger,
              const AppEnvironment& environment);

    Step step(Instant now, std::size_t limit) override;
    /// Waits until reading is over. The app must be stopping.
    void close();

private:
    Result<void> run();
    /// Takes the whole lines that have been read, while there is room. Says whether there still is.
    bool take_lines(bool takes_all);
    /// Waits, and reads if `reads` and there is input.
    Result<void> wait(Instant deadline, bool reads);

    std::shared_ptr<Intake> intake_;
    std::shared_ptr<Stage> stage_;
    std::shared_ptr<PipeOutput> output_;
    /// What is left of it.
    std::chrono::nanoseconds linger_;
    std::chrono::nanoseconds longest_linger_;
    std::shared_ptr<Control> control_;

    LineSplitter splitter_{max_pipe_line_bytes};
    bool is_pipe_ = false;
    bool watches_output_ = false;
    bool started_ = false;
    std::thread thread_;
};

/// Fails if standard output, or standard input where that is to be read, is not open.
Result<void> check_standard_stream(int descriptor);

}  // namespace streamfile::detail
