#include "runtime/tasks/stop_timer.hpp"

#include "engine/threads/background_thread.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

StopTimer::~StopTimer() {
    {
        const Lock lock{mutex_};
        is_ending_ = true;
        changed_.notify_one();
    }
    if (thread_.joinable()) thread_.join();
}

Result<void> StopTimer::start() {
    const Lock lock{mutex_};
    if (!thread_.joinable()) thread_ = SF_TRY(start_background_thread([this] { run(); }));
    return {};
}

void StopTimer::set(std::stop_source stop, std::chrono::nanoseconds delay) {
    const Lock lock{mutex_};
    stop_ = std::move(stop);
    due_ = after(Instant::clock::now(), delay);
    if (due_ < next_look_) changed_.notify_one();
}

bool StopTimer::clear() {
    const Lock lock{mutex_};
    due_ = Instant::max();
    return !std::exchange(stop_, std::nullopt);
}

void StopTimer::run() {
    const Lock lock{mutex_};
    while (!is_ending_) {
        if (!stop_ || Instant::clock::now() < due_) {
            next_look_ = due_;
            changed_.wait(mutex_, next_look_);
            continue;
        }
        std::stop_source stop = *std::exchange(stop_, std::nullopt);
        due_ = Instant::max();
        const Unlock unlock{mutex_};
        stop.request_stop();
    }
}

}  // namespace streamfile::detail
