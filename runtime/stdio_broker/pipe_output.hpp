#pragma once

#include "runtime/broker/connection.hpp"

#include <condition_variable>
#include <string>
#include <thread>

namespace streamfile::detail {

/// Standard output, behind a buffer and a thread of its own. That thread takes no signal, so a
/// closed pipe is an error and no SIGPIPE. Under a test it has no thread, and keeps all it is
/// given. Thread-safe.
class PipeOutput : public std::enable_shared_from_this<PipeOutput> {
public:
    /// How many bytes had been given at some moment.
    enum class Mark : std::uint64_t {};

    explicit PipeOutput(const AppEnvironment& environment);

    Result<void> start();
    /// The bell is rung when `is_full` or `is_drained` may have changed its discouraging answer.
    void tell(std::shared_ptr<Wakeup> wakeup);

    /// Takes whole lines, and never waits. After a failure it drops them.
    Mark write(std::string_view lines, std::string_view ending = {});
    /// Fails with `closed` if the reader has gone.
    Result<void> wait_until_written(Mark mark);

    /// Whether those who can hold back should.
    [[nodiscard]] bool is_full() { return holds(full_bytes); }
    [[nodiscard]] bool is_drained() { return !holds(1); }
    [[nodiscard]] bool has_failed() const { return failed_; }
    /// Notes that the reader has gone, which stops the app without an error.
    void hang_up();

    /// Writes what is left. Any failure has been reported to the app.
    void close();

    /// Under a test, all that was written.
    [[nodiscard]] std::string kept() const;

private:
    static constexpr std::size_t full_bytes = std::size_t{1} << 20;

    bool holds(std::size_t bytes);
    void run();
    Result<void> write_out(std::string_view bytes);
    void advance(std::size_t bytes);
    void give_up(const Error& error);

    std::shared_ptr<Control> control_;
    /// How long a stop waits for a reader that takes nothing.
    std::chrono::milliseconds patience_;
    bool keeps_;

    mutable std::mutex mutex_;
    std::condition_variable work_;
    std::condition_variable_any progress_;
    std::string buffer_;
    std::uint64_t given_bytes_ = 0;
    std::uint64_t written_bytes_ = 0;
    /// Someone waits for the bytes up to here.
    std::uint64_t awaited_bytes_ = 0;
    std::optional<Error> error_;
    bool closed_ = false;
    std::vector<std::shared_ptr<Wakeup>> wakeups_;

    std::atomic<std::size_t> held_bytes_{0};
    std::atomic<bool> watched_{false};
    std::atomic<bool> failed_{false};
    std::thread thread_;
};

}  // namespace streamfile::detail
