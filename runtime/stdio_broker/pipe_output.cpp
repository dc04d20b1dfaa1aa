#include "runtime/stdio_broker/pipe_output.hpp"

#include "engine/threads/background_thread.hpp"
#include "format/errors/try.hpp"

#include <poll.h>
#include <unistd.h>
#include <climits>

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// Less than this is written at most once in `gather_time`: at once when idle, rarely under load.
constexpr std::size_t batch_bytes = std::size_t{64} << 10;
constexpr std::chrono::milliseconds gather_time = 1ms;

/// During a stop it is what a pipe takes whole. Then a slow reader is seen to be reading, and one
/// that is given up on is not left with half a line.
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
      patience_(std::max<std::chrono::milliseconds>(environment.shutdown_timeout, 1s)),
      keeps_(environment.sandbox.has_value()) {}

Result<void> PipeOutput::start() {
    if (!keeps_)
        thread_ = SF_TRY(start_background_thread([self = shared_from_this()] { self->run(); }));
    return {};
}

void PipeOutput::tell(std::shared_ptr<Wakeup> wakeup) {
    const std::scoped_lock lock{mutex_};
    wakeups_.push_back(std::move(wakeup));
}

PipeOutput::Mark PipeOutput::write(std::string_view lines, std::string_view ending) {
    const std::scoped_lock lock{mutex_};
    given_bytes_ += lines.size() + ending.size();
    if (error_ || lines.empty()) return Mark{given_bytes_};
    const std::size_t before = buffer_.size();
    buffer_.append(lines).append(ending);
    if (keeps_) {
        written_bytes_ = given_bytes_;
    } else {
        held_bytes_ += buffer_.size() - before;
        if (before == 0 || (before < batch_bytes && buffer_.size() >= batch_bytes)) {
            work_.notify_one();
        }
    }
    return Mark{given_bytes_};
}

Result<void> PipeOutput::wait_until_written(Mark mark) {
    const auto bytes = static_cast<std::uint64_t>(mark);
    std::unique_lock lock{mutex_};
    awaited_bytes_ = std::max(awaited_bytes_, bytes);
    work_.notify_one();
    progress_.wait(lock, control_->stop_token(), [&] { return written_bytes_ >= bytes || error_; });
    while (written_bytes_ < bytes && !error_) {
        const auto has_moved = [&, before = written_bytes_] {
            return written_bytes_ != before || error_;
        };
        if (progress_.wait_for(lock, patience_, has_moved)) continue;
        const Error stuck{ErrorCode::timeout,
                          fmt::format("standard output was not read for {} ms after the stop, so "
                                      "up to {} bytes of lines are lost",
                                      patience_.count(), given_bytes_ - written_bytes_)};
        lock.unlock();
        give_up(stuck);
        lock.lock();
        progress_.wait(lock, [&] { return error_.has_value(); });
    }
    if (written_bytes_ >= bytes) return {};
    return tl::unexpected(*error_);
}

bool PipeOutput::holds(std::size_t bytes) {
    if (held_bytes_ < bytes) return false;
    watched_ = true;
    return held_bytes_ >= bytes;
}

void PipeOutput::hang_up() {
    give_up(reader_has_gone());
}

void PipeOutput::close() {
    // `give_up` has told the app of any failure.
    (void)wait_until_written(write({}));
    std::unique_lock lock{mutex_};
    closed_ = true;
    if (!error_ && !keeps_) error_ = {ErrorCode::closed, "the stage has stopped"};
    // Nothing ends a write that the reader does not take, but the end of the process.
    const bool is_stuck = error_ && error_->code == ErrorCode::timeout;
    lock.unlock();
    work_.notify_one();
    progress_.notify_all();
    if (thread_.joinable()) is_stuck ? thread_.detach() : thread_.join();
}

std::string PipeOutput::kept() const {
    const std::scoped_lock lock{mutex_};
    return buffer_;
}

void PipeOutput::run() {
    std::string taken;
    for (Instant last_write;;) {
        std::unique_lock lock{mutex_};
        work_.wait(lock, [&] { return !buffer_.empty() || closed_; });
        work_.wait_until(lock, last_write + gather_time, [&] {
            return buffer_.size() >= batch_bytes || awaited_bytes_ > written_bytes_;
        });
        if (error_) return;
        taken.swap(buffer_);
        lock.unlock();

        if (const Result<void> written = write_out(taken); !written)
            return give_up(written.error());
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
    const std::scoped_lock lock{mutex_};
    written_bytes_ += bytes;
    held_bytes_ -= bytes;
    progress_.notify_all();
    if (held_bytes_ >= full_bytes || !watched_.exchange(false)) return;
    for (const auto& wakeup : wakeups_) wakeup->notify();
}

void PipeOutput::give_up(const Error& error) {
    if (failed_.exchange(true)) return;
    // The app stops first, so that those who hear of the error charge no message with it.
    error.code == ErrorCode::closed ? control_->request_stop() : control_->fail(error);
    const std::scoped_lock lock{mutex_};
    error_ = error;
    progress_.notify_all();
    for (const auto& wakeup : wakeups_) wakeup->notify();
}

}  // namespace streamfile::detail
