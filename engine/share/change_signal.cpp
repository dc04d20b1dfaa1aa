#include "engine/share/change_signal.hpp"

#include "engine/io/process_bound.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

Result<std::shared_ptr<TopicWatch>> ChangeSignal::make_watch() {
    std::unique_ptr<Watch> made = SF_TRY(file_->watch());
    for (const std::filesystem::path& path : paths_) made->watch_path(path);
    has_watches_ = true;
    return make_process_bound<TopicWatch>(std::move(made), file_, finder_, looks_);
}

Result<void> ChangeSignal::add_topics(const std::shared_ptr<const Topics>& topics) {
    const Lock lock{mutex_};
    if (!shared_watch_) shared_watch_ = SF_TRY(make_watch());
    shared_watch_->add(topics);
    return {};
}

Result<bool> ChangeSignal::wait(std::uint64_t seen, Instant deadline) {
    const Lock lock{mutex_};
    SF_ASSERT(shared_watch_ != nullptr);
    const std::uint64_t start = shared_watch_->moment();
    for (bool is_in_time = true; is_in_time && count_ == seen;) {
        if (is_watching_) {
            is_in_time = changed_.wait(mutex_, deadline);
        } else {
            SF_TRY(sleep_on_watch(deadline));
            is_in_time = false;
        }
    }
    return count_ != seen || !SF_TRY(shared_watch_->is_quiet_until(start));
}

Result<void> ChangeSignal::sleep_on_watch(Instant deadline) {
    TopicWatch& shared = *shared_watch_;
    is_watching_ = true;
    Result<bool> is_changed;
    {
        const Unlock unlock{mutex_};
        is_changed = shared.wait(deadline);
    }
    is_watching_ = false;
    // If nothing has changed, one of the other threads takes over the watch.
    changed_.notify_all();
    if (SF_TRY(is_changed)) {
        shared.rearm();
        ++count_;
    }
    return {};
}

Result<std::shared_ptr<TopicWatch>> ChangeSignal::watch() {
    const Lock lock{mutex_};
    std::shared_ptr<TopicWatch> watch = SF_TRY(make_watch());
    std::erase_if(other_watches_, [](const auto& other) { return other.expired(); });
    other_watches_.push_back(watch);
    return watch;
}

Result<void> ChangeSignal::follow(const std::shared_ptr<File>& successor,
                                  const std::filesystem::path& path) {
    const Lock lock{mutex_};
    if (shared_watch_) SF_TRY(shared_watch_->follow(successor, path));
    for (const auto& other : other_watches_) {
        if (const auto watch = other.lock()) SF_TRY(watch->follow(successor, path));
    }
    file_ = successor;
    return {};
}

void ChangeSignal::notify() {
    if (!has_watches_) return;
    const Lock lock{mutex_};
    ++count_;
    if (is_watching_) shared_watch_->interrupt();
    for (const auto& other : other_watches_) {
        if (const auto watch = other.lock()) watch->interrupt();
    }
}

}  // namespace streamfile::detail
