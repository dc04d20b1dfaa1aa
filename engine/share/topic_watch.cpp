#include "engine/share/topic_watch.hpp"

#include "engine/threads/background_thread.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// After this many looks in a row that brought no record, the file counts as busy with other keys.
constexpr std::uint64_t tolerated_looks = 32;
/// The writers have gone quiet if they announce nothing for this long. A frame that was never
/// announced, as after a kill, is therefore noticed within twice this time.
constexpr auto quiet_time = 100ms;
/// Looks that bring nothing get at most one part in this many of the time.
constexpr std::int64_t listening_pause_factor = 16;
constexpr std::chrono::nanoseconds shortest_look_pause = 2ms;
constexpr std::chrono::nanoseconds longest_look_pause = 500ms;
constexpr auto renewal_interval = 1s;

/// Whether `count` differs from `seen`, which this brings up to date.
bool has_changed(std::uint64_t count, std::uint64_t& seen) {
    return std::exchange(seen, count) != count;
}

bool is_dropped(const std::weak_ptr<const Topics>& topics) {
    return topics.expired();
}

}  // namespace

TopicWatch::TopicWatch(std::unique_ptr<Watch> watch, std::shared_ptr<File> file,
                       std::shared_ptr<PageFinder> finder, std::shared_ptr<const LookCounts> counts)
    : watch_(std::move(watch)),
      finder_(std::move(finder)),
      counts_(std::move(counts)),
      file_(std::move(file)) {}

TopicWatch::~TopicWatch() {
    {
        const Lock lock{mutex_};
        is_stopping_ = true;
        if (registration_) registration_->disarm();
        changed_.notify_one();
    }
    if (thread_.joinable()) thread_.join();
}

void TopicWatch::add(const std::shared_ptr<const Topics>& topics) {
    const Lock lock{mutex_};
    // Pruning only when the list is about to grow keeps the cost of many calls linear.
    if (topics_.size() == topics_.capacity())
        has_stale_topics_ |= std::erase_if(topics_, is_dropped) > 0;
    topics_.push_back(topics);
    if (registration_) registration_->add(*topics);
}

Result<void> TopicWatch::follow(std::shared_ptr<File> successor,
                                const std::filesystem::path& path) {
    const Lock lock{mutex_};
    SF_TRY(watch_->follow(path));
    file_ = std::move(successor);
    return {};
}

Result<bool> TopicWatch::wait(Instant deadline) {
    while (true) {
        const Watch::Events events = SF_TRY(watch_->wait(deadline));
        const Lock lock{mutex_};
        SF_TRY(state_);
        const bool is_changed = events.was_written || events.was_otherwise_changed;
        const bool can_sleep_on = is_changed && SF_TRY(try_to_mute());
        if (events.was_otherwise_changed || events.was_interrupted) return true;
        if (is_changed && !can_sleep_on) return true;
        if (!is_changed || Instant::clock::now() >= deadline) return false;
    }
}

Result<bool> TopicWatch::try_to_mute() {
    if (has_changed(counts_->advances, advances_)) ++fruitless_looks_;
    if (has_changed(counts_->finds, finds_)) fruitless_looks_ = 0;
    if (is_muted_) return true;
    if (!finder_ || (fruitless_looks_ < tolerated_looks && !can_sleep_on_page())) return false;
    if (!thread_.joinable()) {
        // Without a thread, every write goes on waking the caller, which is only slower.
        Result<std::thread> started = start_background_thread([this] { run(); });
        if (!started) return false;
        thread_ = *std::move(started);
    }
    SF_TRY(watch_->set_muted(true));
    is_muted_ = true;
    changed_.notify_one();
    return true;
}

void TopicWatch::rearm() {
    const Lock lock{mutex_};
    if (!registration_ || registration_->is_armed()) return;
    if (has_stale_topics_ || std::ranges::any_of(topics_, is_dropped)) set_topics();
    registration_->arm();
}

void TopicWatch::note_find() {
    const Lock lock{mutex_};
    fruitless_looks_ = 0;
}

void TopicWatch::set_topics() {
    std::erase_if(topics_, is_dropped);
    has_stale_topics_ = false;
    registration_->clear_topics();
    for (const auto& added : topics_) {
        if (const auto topics = added.lock()) registration_->add(*topics);
    }
}

std::uint64_t TopicWatch::announced() const {
    return registration_ ? registration_->page().layout().announced.checksum.load() : 0;
}

bool TopicWatch::can_sleep_on_page() const {
    return registration_ && announced() != stale_announcement_ && registration_->is_armed();
}

std::uint64_t TopicWatch::moment() const {
    const Lock lock{mutex_};
    return announced();
}

Result<bool> TopicWatch::is_quiet_until(std::uint64_t moment) const {
    const Lock lock{mutex_};
    if (!can_sleep_on_page()) return false;
    // A later announcement covers all frames before it.
    const bool is_all_announced =
        announced() != moment || SF_TRY(ends_as_announced(registration_->page(), *file_));
    return is_all_announced && registration_->is_armed();
}

void TopicWatch::run() {
    const Lock lock{mutex_};
    while (true) {
        while (!is_muted_ && !is_stopping_) changed_.wait(mutex_);
        if (is_stopping_) return;
        try {
            state_ = stand_in();
        } catch (const std::bad_alloc&) {
            state_ = tl::unexpected(Error{ErrorCode::io, "out of memory"});
        }
        if (!state_) return watch_->interrupt();
    }
}

Result<void> TopicWatch::stand_in() {
    SF_TRY(sleep_while_others_write());
    bool is_quiet = can_sleep_on_page();
    if (!is_quiet && fruitless_looks_ >= tolerated_looks) {
        renew_registration();
        pause();
    }
    // This fails if the process has given up its right to read the file since the watch was muted.
    // The thread then goes on standing in for the watch, on a timer.
    is_muted_ = !watch_->set_muted(false);
    if (is_muted_ && !is_quiet) sleep_until(Instant::clock::now() + quiet_time);
    // From here on each write wakes the watch. This looks for one that was missed while it was
    // muted. If the file cannot be read, the caller's own look reports that.
    if (is_quiet && !ends_as_announced(registration_->page(), *file_).value_or(false)) {
        stale_announcement_ = announced();
        is_quiet = false;
    }
    if (is_quiet && registration_->is_armed()) return {};
    watch_->interrupt();
    return {};
}

Result<void> TopicWatch::sleep_while_others_write() {
    std::uint64_t last = announced();
    for (Instant check = Instant::clock::now() + quiet_time; can_sleep_on_page();) {
        {
            const Registration& registration = *registration_;
            const Unlock unlock{mutex_};
            SF_TRY(registration.sleep(check));
        }
        const Instant now = Instant::clock::now();
        if (now < check) continue;
        if (!has_changed(announced(), last)) break;
        // The page is doing its job, so the next wake-up need not be put off.
        fruitless_looks_ = 0;
        check = now + quiet_time;
    }
    return {};
}

void TopicWatch::renew_registration() {
    const Instant now = Instant::clock::now();
    if (now < next_renewal_) return;
    next_renewal_ = now + renewal_interval;
    if (registration_ && registration_->page().memory().is_current()) return;
    registration_.reset();
    registration_ = finder_->register_follower();
    if (!registration_) return;
    set_topics();
    stale_announcement_ = announced();
}

void TopicWatch::pause() {
    const std::chrono::nanoseconds spent{counts_->spent_ns - spent_ns_};
    sleep_until(paused_at_ + std::clamp(listening_pause_factor * spent, shortest_look_pause,
                                        longest_look_pause));
    spent_ns_ += spent.count();
    paused_at_ = Instant::clock::now();
}

void TopicWatch::sleep_until(Instant deadline) {
    changed_.wait_until(mutex_, [&]() SF_REQUIRES(mutex_) { return is_stopping_; }, deadline);
}

}  // namespace streamfile::detail
