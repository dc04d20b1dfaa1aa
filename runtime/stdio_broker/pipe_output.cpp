#include "runtime/stdio_broker/pipe_output.hpp"

#include "engine/threads/background_thread.hpp"
#include "format/errors/try.hpp"

#include <poll.h>
#include <unistd.h>
#include <climits>

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// With less than `batch_bytes` to write, the output thread waits until `gather_time` has passed
/// since its previous write. So a line goes out at once when the stage is idle, and lines are
/// batched when it is busy.
constexpr std::size_t batch_bytes = std::size_t{64} << 10;
constexpr std::chrono::milliseconds gather_time = 1ms;

/// Returns the bytes for the next `write` call, ending at a line's end if possible.
///
/// While the app is stopping, it returns at most `PIPE_BUF` bytes, because the output then fails if
/// a write takes too long. A write that small finishes soon even for a slow reader. It is also
/// atomic on a pipe, so a reader that stalls is not left with half a line, unless the line is
/// longer than `PIPE_BUF`.
std::string_view next_portion(std::string_view bytes, bool is_stopping) {
    bytes = bytes.substr(0, is_stopping ? PIPE_BUF : batch_bytes);
    const std::size_t last = bytes.rfind('\n');
    return last == bytes.npos ? bytes : bytes.substr(0, last + 1);
}

Error reader_has_gone() {
    return {ErrorCode::closed, "standard output has no reader any more"};
}

}  // namespace

PipeOutput::PipeOutput(const AppEnvironment& environment)
    : control_(environment.control),
      stall_timeout_(std::max<std::chrono::milliseconds>(environment.shutdown_timeout, 1s)),
      is_test_(environment.sandbox.has_value()) {}

Result<void> PipeOutput::start() {
    if (!is_test_)
        thread_ = SF_TRY(start_background_thread([self = shared_from_this()] { self->run(); }));
    return {};
}

void PipeOutput::add_wakeup(std::shared_ptr<Wakeup> wakeup) {
    const Lock lock{mutex_};
    wakeups_.push_back(std::move(wakeup));
}

PipeOutput::Mark PipeOutput::write(std::string_view lines, std::string_view ending) {
    const Lock lock{mutex_};
    given_bytes_ += lines.size() + ending.size();
    if (error_ || lines.empty()) return Mark{given_bytes_};
    const std::size_t before = buffer_.size();
    buffer_.append(lines).append(ending);
    if (is_test_) {
        written_bytes_ = given_bytes_;
    } else {
        unwritten_bytes_ += buffer_.size() - before;
        if (before == 0 || (before < batch_bytes && buffer_.size() >= batch_bytes)) {
            work_.notify_one();
        }
    }
    return Mark{given_bytes_};
}

Result<void> PipeOutput::wait_until_written(Mark mark) {
    const auto bytes = static_cast<std::uint64_t>(mark);
    const WakeOnStop wake{control_->stop_token(), mutex_, progress_};
    const Lock lock{mutex_};
    SF_ASSERT(bytes <= given_bytes_);
    awaited_bytes_ = std::max(awaited_bytes_, bytes);
    work_.notify_one();
    while (written_bytes_ < bytes && !error_ && !control_->stopping()) progress_.wait(mutex_);
    // Once the app is stopping, the wait goes on only while the reader makes progress.
    while (written_bytes_ < bytes && !error_) {
        const auto has_moved = [&, before = written_bytes_]() SF_REQUIRES(mutex_) {
            return written_bytes_ != before || error_;
        };
        const Instant deadline = Instant::clock::now() + stall_timeout_;
        if (progress_.wait_until(mutex_, has_moved, deadline)) continue;
        const Error stuck{ErrorCode::timeout,
                          fmt::format("standard output was not read for {} ms after the stop, so "
                                      "up to {} bytes of lines are lost",
                                      stall_timeout_.count(), given_bytes_ - written_bytes_)};
        {
            const Unlock unlock{mutex_};
            fail_output(stuck);
        }
        // If another thread called `fail_output` first, the call above did nothing. Wait until that
        // thread has stored its error.
        while (!error_) progress_.wait(mutex_);
    }
    if (written_bytes_ >= bytes) return {};
    return tl::unexpected(*error_);
}

bool PipeOutput::has_unwritten(std::size_t bytes) {
    if (unwritten_bytes_ < bytes) return false;
    wants_wakeup_ = true;
    // Check again. The output thread may have written the bytes just before `wants_wakeup_` was
    // set, and then no wakeup will come.
    return unwritten_bytes_ >= bytes;
}

void PipeOutput::hang_up() {
    fail_output(reader_has_gone());
}

void PipeOutput::close() {
    // The result can be ignored, because `fail_output` has already told the app of any failure.
    (void)wait_until_written(write({}));
    bool is_stuck = false;
    {
        const Lock lock{mutex_};
        closed_ = true;
        if (!error_ && !is_test_) error_ = {ErrorCode::closed, "the stage has stopped"};
        // A timeout error means that the reader has stalled, so the output thread is blocked in a
        // write that cannot be cancelled. The thread is then detached, and ends with the process.
        is_stuck = error_ && error_->code == ErrorCode::timeout;
    }
    work_.notify_one();
    progress_.notify_all();
    if (thread_.joinable()) is_stuck ? thread_.detach() : thread_.join();
}

std::string PipeOutput::captured() const {
    const Lock lock{mutex_};
    return buffer_;
}

void PipeOutput::run() {
    std::string taken;
    for (Instant last_write;;) {
        {
            const Lock lock{mutex_};
            while (buffer_.empty() && !closed_) work_.wait(mutex_);
            const auto is_urgent = [this]() SF_REQUIRES(mutex_) {
                return buffer_.size() >= batch_bytes || awaited_bytes_ > written_bytes_;
            };
            work_.wait_until(mutex_, is_urgent, last_write + gather_time);
            if (error_) return;
            // `close` sets `error_` along with `closed_`, so a closed output has already taken the
            // `return` above.
            SF_ASSERT(!closed_);
            taken.swap(buffer_);
        }
        if (const Result<void> written = write_out(taken); !written)
            return fail_output(written.error());
        last_write = Instant::clock::now();
        taken.clear();
        if (taken.capacity() > 4 * full_bytes) taken.shrink_to_fit();
    }
}

Result<void> PipeOutput::write_out(std::string_view bytes) {
    while (!bytes.empty() && !failed_) {
        const std::string_view portion = next_portion(bytes, control_->stopping());
        const ssize_t written =
            uninterrupted([&] { return ::write(STDOUT_FILENO, portion.data(), portion.size()); });
        if (written >= 0) {
            bytes.remove_prefix(written);
            advance(written);
            continue;
        }
        if (errno == EPIPE || errno == ECONNRESET) return tl::unexpected(reader_has_gone());
        pollfd output{STDOUT_FILENO, POLLOUT, 0};
        if (errno != EAGAIN || uninterrupted([&] { return ::poll(&output, 1, -1); }) < 0) {
            return system_failure(errno, "write to", "standard output");
        }
    }
    return {};
}

void PipeOutput::advance(std::size_t bytes) {
    const Lock lock{mutex_};
    written_bytes_ += bytes;
    SF_ASSERT(written_bytes_ <= given_bytes_);
    unwritten_bytes_ -= bytes;
    progress_.notify_all();
    if (unwritten_bytes_ >= full_bytes || !wants_wakeup_.exchange(false)) return;
    for (const auto& wakeup : wakeups_) wakeup->notify();
}

void PipeOutput::fail_output(const Error& error) {
    if (failed_.exchange(true)) return;
    // Stop the app before any waiter sees the error. A delivery that fails because of this error
    // then counts as interrupted by the stop, and costs its message no attempt.
    error.code == ErrorCode::closed ? control_->request_stop() : control_->fail(error);
    const Lock lock{mutex_};
    error_ = error;
    progress_.notify_all();
    for (const auto& wakeup : wakeups_) wakeup->notify();
}

}  // namespace streamfile::detail
