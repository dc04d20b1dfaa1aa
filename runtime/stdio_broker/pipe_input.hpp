#pragma once

#include "runtime/stdio_broker/intake.hpp"
#include "runtime/stdio_broker/line_splitter.hpp"

#include <thread>

namespace streamfile::detail {

/// Reads standard input whenever the stage has room for more. The task's first step starts a thread
/// to do the reading, for two reasons: epoll cannot watch a regular file, and reading must go on
/// after the app's other tasks have stopped. `StdioBrokerOptions::linger` limits how long that
/// thread waits for input once the app is stopping.
class PipeInput final : public Task {
public:
    PipeInput(std::shared_ptr<Intake> intake, std::shared_ptr<Stage> stage,
              std::shared_ptr<PipeOutput> output, std::chrono::milliseconds linger,
              const AppEnvironment& environment);

    Step step(Instant now, std::size_t limit) override;
    /// Waits until reading is over. The app must be stopping.
    void close();

private:
    /// The body of the input thread. Unless it fails, it returns only once the app is stopping.
    Result<void> run();
    /// Passes complete lines to the intake while the stage has room, or all of them if `takes_all`.
    /// Returns whether there is room left.
    bool take_lines(bool takes_all);
    /// Waits for the deadline, a stop or room in the stage. If `reads` is set, it also waits for
    /// input, and reads what comes.
    Result<void> wait(Instant deadline, bool reads);

    // Constant after construction.
    std::shared_ptr<Intake> intake_;
    std::shared_ptr<Stage> stage_;
    std::shared_ptr<PipeOutput> output_;
    /// After a stop, reading ends within this time even if input keeps coming.
    std::chrono::nanoseconds longest_linger_;
    std::shared_ptr<Control> control_;
    /// Whether standard input is a pipe or a socket.
    bool is_pipe_ = false;
    /// Whether standard output is a pipe, which can be watched for its reader going away.
    bool watches_output_ = false;

    // Only the input thread uses these.
    /// How much longer the input thread may wait for more input after a stop.
    std::chrono::nanoseconds linger_left_;
    /// An eventfd that the stage's `room_wakeup` makes readable.
    std::shared_ptr<Descriptor> room_;
    LineSplitter splitter_{max_pipe_line_bytes};

    // Only `step` and `close` use these, and they never run at the same time.
    bool started_ = false;
    std::thread thread_;
};

/// Fails if `descriptor`, which is standard input or standard output, is not open.
Result<void> check_standard_stream(int descriptor);

}  // namespace streamfile::detail
