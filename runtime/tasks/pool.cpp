#include "runtime/tasks/pool.hpp"

#include "format/errors/on_exit.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t step_limit = 256;
/// An idle pool keeps one thread to take the next task, and one to stay free.
constexpr std::size_t idle_threads = 2;
constexpr std::chrono::milliseconds idle_time_before_ending = 2s;
/// A thread that has left a task to the busy threads looks again after this time.
constexpr std::chrono::milliseconds growth_pause = 1ms;
/// Busy threads that have all been in their steps for this long hold back no other thread. They may
/// be waiting for the write lock or for a slow disk.
constexpr std::chrono::milliseconds longest_stall = 100ms;

thread_local const Pool* own_pool = nullptr;

/// While this many threads are busy in the library's own code, no other joins them. That is one
/// for each core, but enough to overlap a wait for the disk, and few enough to share the locks
/// well.
std::size_t enough_busy_threads() {
    static const std::size_t count = std::clamp(std::thread::hardware_concurrency(), 2U, 6U);
    return count;
}

}  // namespace

std::atomic<bool>& Pool::blocking_flag() {
    thread_local std::atomic<bool> is_blocking{false};
    return is_blocking;
}

bool Pool::is_inside() const {
    return own_pool == this;
}

Result<void> Pool::start() {
    const Lock lock{scheduler_->mutex_};
    while (members_.size() < idle_threads) SF_TRY(add_thread());
    return {};
}

Result<void> Pool::add_thread() {
    const auto member = members_.emplace(members_.end());
    try {
        member->thread = std::thread{[pool = shared_from_this(), member] { pool->run(member); }};
    } catch (const std::system_error& error) {
        members_.erase(member);
        return fail(ErrorCode::io, "cannot start a thread: {}", error.what());
    }
    ++free_;
    return {};
}

void Pool::run(Members::iterator self) {
    own_pool = this;
    Result<void> served;
    std::thread predecessor;
    try {
        const Lock lock{scheduler_->mutex_};
        const OnExit leave{[&]() SF_UNCHECKED {
            --free_;
            // A signal wakes only one thread, so each thread that ends wakes the next.
            if (scheduler_->is_closed_) return scheduler_->events_.signal();
            predecessor = std::exchange(retired_, std::move(self->thread));
            members_.erase(self);
        }};
        served = serve(*self);
    } catch (const std::exception& exception) {
        served = fail(ErrorCode::io, "a thread of the app failed: {}", quoted(exception.what()));
    }
    if (!served) scheduler_->control_->fail(served.error());
    if (predecessor.joinable()) predecessor.join();
}

Result<void> Pool::serve(Member& self) {
    bool goes_on = false;
    for (Instant idle_since = Instant::max(); !scheduler_->is_closed_;) {
        if (const std::optional<std::string> warning = std::exchange(warning_, std::nullopt)) {
            const Unlock unlock{scheduler_->mutex_};
            scheduler_->control_->log(LogLevel::warning, {}, *warning);
            continue;
        }
        const Instant now = Instant::clock::now();
        scheduler_->schedule_.wake_due(now);
        scheduler_->busy_until_ = {};
        if (const std::optional<Schedule::Id> id = scheduler_->schedule_.next()) {
            const Task::Role role = scheduler_->tasks_.at(*id)->needs().role;
            if (make_way(role, now, goes_on) && scheduler_->schedule_.begin(*id)) {
                self.step_start = now;
                idle_since = Instant::max();
                --free_;
                self.is_blocking = &blocking_flag();
                blocking_flag() = role == Task::Role::service;
                goes_on = role != Task::Role::service;
                const OnExit become_free{[&]() SF_UNCHECKED {
                    ++free_;
                    self.is_blocking = nullptr;
                }};
                scheduler_->announce();
                SF_TRY(scheduler_->run_step(*id, now, step_limit));
                continue;
            }
            scheduler_->busy_until_ = now + growth_pause;
        }
        scheduler_->announce();
        SF_TRY(scheduler_->state_);
        goes_on = false;
        idle_since = std::min(idle_since, now);
        const bool is_surplus = free_ > idle_threads;
        if (is_surplus && now - idle_since >= idle_time_before_ending) break;
        std::vector<EventWait::Tag> tags;
        {
            const Unlock unlock{scheduler_->mutex_};
            tags = SF_TRY(scheduler_->events_.take(
                is_surplus ? std::optional{idle_time_before_ending} : std::nullopt));
        }
        scheduler_->note_events(tags);
    }
    return {};
}

bool Pool::is_saturated(Instant now) const {
    std::size_t busy = 0;
    bool is_moving = false;
    for (const Member& member : members_) {
        if (member.is_blocking == nullptr || member.is_blocking->load()) continue;
        is_moving = is_moving || now - member.step_start < longest_stall;
        if (++busy >= enough_busy_threads() && is_moving) return true;
    }
    return false;
}

bool Pool::make_way(Task::Role role, Instant now, bool goes_on) {
    const bool is_spare = free_ > 1;
    if (is_spare && goes_on) return true;
    if (role != Task::Role::service && is_saturated(now)) return false;
    if (is_spare) return true;
    const Result<void> added = add_thread();
    if (!added && !std::exchange(has_warned_, true)) {
        warning_ = added.error().message + "; handlers have to wait for each other";
    }
    // Without a new thread, the last free one still does the work that handlers may be waiting for.
    return added || role != Task::Role::handling;
}

std::vector<std::thread> Pool::take_threads() {
    const Lock lock{scheduler_->mutex_};
    SF_ASSERT(scheduler_->is_closed_ || members_.empty());
    std::vector<std::thread> threads;
    for (Member& member : members_) threads.push_back(std::move(member.thread));
    threads.push_back(std::move(retired_));
    std::erase_if(threads, [](const std::thread& thread) { return !thread.joinable(); });
    return threads;
}

void Pool::join() {
    for (std::thread& thread : take_threads()) thread.join();
}

void Pool::detach() {
    for (std::thread& thread : take_threads()) thread.detach();
}

}  // namespace streamfile::detail
