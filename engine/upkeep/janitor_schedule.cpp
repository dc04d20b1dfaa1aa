#include "engine/io/background_thread.hpp"
#include "engine/upkeep/janitor.hpp"

namespace streamfile::detail {

void Janitor::schedule_pass() {
    is_nudged_ = true;
    schedule(after(live_.clock().now(), pause_));
}

void Janitor::schedule(Instant due) {
    const std::scoped_lock lock{schedule_mutex_};
    due_ = std::min(due_, due);
    rescheduled_.notify_one();
    if (thread_.joinable() || is_closing_ || !live_.environment().threads) return;
    Result<std::thread> thread = start_background_thread([this] { run(); });
    if (thread) {
        thread_ = *std::move(thread);
    } else {
        // The next commit tries again.
        is_nudged_ = false;
    }
}

void Janitor::run() {
    std::unique_lock lock{schedule_mutex_};
    while (!is_closing_) {
        if (due_ == Instant::max()) {
            rescheduled_.wait(lock);
        } else {
            rescheduled_.wait_until(lock, due_);
        }
        lock.unlock();
        tend();
        lock.lock();
    }
}

Instant Janitor::tend() {
    std::unique_lock lock{schedule_mutex_};
    if (is_closing_) return Instant::max();
    if (due_ > live_.clock().now()) return due_;
    due_ = Instant::max();
    is_nudged_ = false;
    lock.unlock();
    // Any other failure is met again, and reported, by the commit that finds no room.
    if (try_pass() == ErrorCode::timeout) nudge();
    lock.lock();
    return due_;
}

std::optional<ErrorCode> Janitor::try_pass() {
    try {
        const Result<void> passed = pass();
        return passed ? std::nullopt : std::optional{passed.error().code};
    } catch (const std::bad_alloc&) {
        return ErrorCode::io;
    }
}

void Janitor::close() {
    std::unique_lock lock{schedule_mutex_};
    if (is_closing_.exchange(true)) return;
    rescheduled_.notify_one();
    std::thread thread = std::move(thread_);
    lock.unlock();
    if (thread.joinable()) thread.join();
    // Or a file that only short-lived programs write would never be looked after.
    if (has_committed_ && writer_.has_policies()) try_pass();
}

}  // namespace streamfile::detail
