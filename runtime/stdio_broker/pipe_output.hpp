#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"

#include <atomic>
#include <string>
#include <thread>

namespace streamfile::detail {

/// Buffers lines, and writes them to standard output on a thread of its own. That thread blocks
/// signals, so a closed pipe gives an error instead of SIGPIPE. Under `TestApp` there is no thread,
/// and all lines stay in memory. Thread-safe.
class PipeOutput : public std::enable_shared_from_this<PipeOutput> {
public:
    /// An offset in the output, counted in bytes from the first byte that was given to `write`.
    enum class Mark : std::uint64_t {};

    explicit PipeOutput(const AppEnvironment& environment);

    Result<void> start();
    /// Adds a wakeup, which is notified in two cases. One is that the output fails. The other is
    /// that `is_full` has returned true or `is_drained` false, and enough has since been written
    /// that the answer may have changed.
    void add_wakeup(std::shared_ptr<Wakeup> wakeup);

    /// Buffers `lines` and `ending`, which together must be whole lines, and returns the mark after
    /// them. It never waits for the reader. Once the output has failed, it drops them.
    Mark write(std::string_view lines, std::string_view ending = {});
    /// Blocks until all bytes before `mark` are written. Fails with `closed` if the reader has
    /// gone, and with `timeout` if the reader stalls while the app is stopping.
    Result<void> wait_until_written(Mark mark);

    /// Whether so much is unwritten that callers should stop producing output.
    [[nodiscard]] bool is_full() { return has_unwritten(full_bytes); }
    [[nodiscard]] bool is_drained() { return !has_unwritten(1); }
    [[nodiscard]] bool has_failed() const { return failed_; }
    /// Call this when the process that reads standard output has closed the pipe. It stops the app
    /// without an error.
    void hang_up();

    /// Writes what is left and ends the thread. It returns no error, since a failure is reported to
    /// the app when it happens.
    void close();

    /// Under `TestApp`, returns everything that was written.
    [[nodiscard]] std::string captured() const;

private:
    static constexpr std::size_t full_bytes = std::size_t{1} << 20;

    /// Whether at least `bytes` are still to be written. If so, it sets `wants_wakeup_`, so that
    /// `advance` notifies `wakeups_`.
    bool has_unwritten(std::size_t bytes);
    /// The body of the output thread.
    void run();
    Result<void> write_out(std::string_view bytes) SF_EXCLUDES(mutex_);
    /// Counts `bytes` as written, and wakes the threads that wait for that.
    void advance(std::size_t bytes);
    /// Stops the app and fails all further output. Only the first call has an effect.
    void fail_output(const Error& error) SF_EXCLUDES(mutex_);

    // Constant after construction.
    std::shared_ptr<Control> control_;
    /// During a stop, the output fails if its reader takes nothing for this long.
    std::chrono::milliseconds stall_timeout_;
    bool is_test_;

    mutable Mutex mutex_;
    /// The output thread waits on this for lines to write.
    Condition work_;
    /// Notified when bytes have been written, the output has failed, or the app begins to stop.
    Condition progress_;
    /// The lines that the output thread has not taken yet.
    std::string buffer_ SF_GUARDED_BY(mutex_);
    std::uint64_t given_bytes_ SF_GUARDED_BY(mutex_) = 0;
    std::uint64_t written_bytes_ SF_GUARDED_BY(mutex_) = 0;
    /// The highest mark that `wait_until_written` was asked for. The output thread writes the bytes
    /// up to that mark at once, without waiting for more lines to gather.
    std::uint64_t awaited_bytes_ SF_GUARDED_BY(mutex_) = 0;
    std::optional<Error> error_ SF_GUARDED_BY(mutex_);
    bool closed_ SF_GUARDED_BY(mutex_) = false;
    std::vector<std::shared_ptr<Wakeup>> wakeups_ SF_GUARDED_BY(mutex_);

    // Atomic, so that `is_full`, `is_drained` and `has_failed` need no lock.
    std::atomic<std::size_t> unwritten_bytes_{0};
    /// Set when `is_full` returns true or `is_drained` returns false. `advance` clears it when it
    /// notifies `wakeups_`.
    std::atomic<bool> wants_wakeup_{false};
    std::atomic<bool> failed_{false};

    /// Only `start` and `close` use this, and they never run at the same time.
    std::thread thread_;
};

}  // namespace streamfile::detail
