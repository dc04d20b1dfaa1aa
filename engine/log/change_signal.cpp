#include "engine/log/change_signal.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

Result<std::unique_ptr<Watch>> ChangeSignal::make_watch() {
    std::unique_ptr<Watch> made = SF_TRY(file_->watch());
    for (const std::filesystem::path& path : paths_) made->watch_path(path);
    return made;
}

Result<void> ChangeSignal::wait(std::uint64_t seen, Instant deadline) {
    const Lock lock{mutex_};
    if (!shared_watch_) {
        shared_watch_ = SF_TRY(make_watch());
        // The new watch cannot report changes from before it was made. Raising the count makes this
        // call return at once, so that the caller looks at the file again.
        ++count_;
    }
    if (count_ != seen) return {};
    if (is_watching_) {
        changed_.wait_until(mutex_, [&] { return count_ != seen; }, deadline);
        return {};
    }
    is_watching_ = true;
    Result<void> waited;
    {
        Watch& shared = *shared_watch_;
        const Unlock unlock{mutex_};
        waited = shared.wait(deadline);
    }
    is_watching_ = false;
    ++count_;
    changed_.notify_all();
    return waited;
}

Result<std::shared_ptr<Watch>> ChangeSignal::watch() {
    const Lock lock{mutex_};
    std::shared_ptr<Watch> watch = SF_TRY(make_watch());
    std::erase_if(other_watches_, [](const auto& other) { return other.expired(); });
    other_watches_.push_back(watch);
    return watch;
}

Result<void> ChangeSignal::follow(std::shared_ptr<File> successor,
                                  const std::filesystem::path& path) {
    const Lock lock{mutex_};
    if (shared_watch_) SF_TRY(shared_watch_->follow(path));
    for (const auto& other : other_watches_) {
        if (const auto watch = other.lock()) SF_TRY(watch->follow(path));
    }
    file_ = std::move(successor);
    return {};
}

void ChangeSignal::notify() {
    const Lock lock{mutex_};
    ++count_;
    if (is_watching_) shared_watch_->interrupt();
    for (const auto& other : other_watches_) {
        if (const auto watch = other.lock()) watch->interrupt();
    }
}

}  // namespace streamfile::detail
