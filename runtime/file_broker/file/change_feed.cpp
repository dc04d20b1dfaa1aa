#include "runtime/file_broker/file/change_feed.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"

namespace streamfile::detail {
namespace {

/// Waking a follower for nothing costs about as much as walking over this many blocks. So past this
/// many for each follower, the feed wakes them all instead.
constexpr std::size_t blocks_per_follower = 8;
/// The same in bytes, for frames that hold few blocks or none.
constexpr std::uint64_t walked_bytes_per_follower = std::uint64_t{64} << 10;

}  // namespace

ChangeFeed::ChangeFeed(std::shared_ptr<SharedFile> file, std::shared_ptr<Scheduler> scheduler,
                       std::function<void()> on_change)
    : Task({Role::waking}),
      file_(std::move(file)),
      scheduler_(std::move(scheduler)),
      on_change_(std::move(on_change)) {}

Result<void> ChangeFeed::open() {
    const std::shared_ptr<TopicWatch> watch = SF_TRY(file_->handle().watch());
    file_topics_ = std::make_shared<const Topics>(Topics{entry_topic(end_of_stream_name),
                                                         entry_topic(entry_name(Space::policy)),
                                                         entry_topic(notice_name)});
    watch->add(file_topics_);
    BlockWalk& walk = walk_.emplace(SF_TRY(file_->handle().live()), WalkPlace{});
    walk.move_to_end();
    notice_ = SF_TRY(file_->handle().entry(notice_name));
    const auto drain = [this, watch] {
        const Result<bool> is_changed = watch->wait(Instant{});
        if (!is_changed) file_->control().fail(is_changed.error());
        if (!is_changed.value_or(true)) return;
        watch->rearm();
        on_change_();
    };
    SF_TRY(scheduler_->add_input(*this, {watch->descriptor(), drain}));
    watch_ = watch;
    // The new watch does not report earlier changes.
    on_change_();
    return {};
}

Result<std::shared_ptr<ChangeFeed::Follower>> ChangeFeed::follow(KeyFilter filter,
                                                                 std::string_view entry,
                                                                 std::shared_ptr<Wakeup> wakeup,
                                                                 bool wants_all_changes) {
    auto topics =
        std::make_shared<const Topics>(Topics{pattern_topic(filter.pattern), entry_topic(entry)});
    const auto follower = std::make_shared<Follower>(
        Follower{std::move(filter), std::move(wakeup), topics, wants_all_changes});
    const Lock lock{mutex_};
    if (!watch_) SF_TRY(open());
    watch_->add(topics);
    follower->woken_until = walk_->place();
    const std::string_view prefix = follower->filter.pattern.prefix();
    followers_.emplace(prefix, follower);
    if (wants_all_changes) wanting_all_changes_.push_back(follower.get());
    ++prefix_lengths_[prefix.size()];
    ++follower_count_;
    ++awake_;
    return follower;
}

void ChangeFeed::unfollow(Follower& follower) {
    const Lock lock{mutex_};
    const std::string_view prefix = follower.filter.pattern.prefix();
    for (auto [at, end] = followers_.equal_range(prefix); at != end; ++at) {
        if (at->second.get() != &follower) continue;
        if (--prefix_lengths_.at(prefix.size()) == 0) prefix_lengths_.erase(prefix.size());
        if (std::exchange(follower.is_awake, false)) --awake_;
        --follower_count_;
        std::erase(wanting_all_changes_, &follower);
        follower.topics.reset();
        followers_.erase(at);
        break;
    }
    wakeup().notify();
}

void ChangeFeed::rest(Follower& follower) {
    const Lock lock{mutex_};
    if (!std::exchange(follower.is_awake, false)) return;
    --awake_;
    if (!std::exchange(is_listening_, true)) wakeup().notify();
}

ChangeFeed::Quiet ChangeFeed::take_quiet(Follower& follower) {
    const Lock lock{mutex_};
    return std::exchange(follower.quiet, {});
}

bool ChangeFeed::listens() const {
    const Lock lock{mutex_};
    return is_listening_;
}

Step ChangeFeed::step(Instant /*now*/, std::size_t /*limit*/) {
    const Lock lock{mutex_};
    // If the file cannot be read, each subscription meets the error itself, and reports it.
    if (walk_ && !wake_followers()) {
        for (const auto& [prefix, follower] : followers_) wake(*follower, {});
    }
    is_listening_ = followers_.empty() || awake_ < followers_.size();
    return {};
}

Result<void> ChangeFeed::wake_followers() {
    SF_ASSERT(walk_);
    BlockWalk& walk = *walk_;
    const WalkPlace before = walk.place();
    SF_TRY(walk.refresh());
    const WalkPlace end = walk.end();
    if (end == before) return {};
    file_->note_progress();
    const std::optional<std::string> notice = SF_TRY(file_->handle().entry(notice_name));
    if (std::exchange(notice_, notice) != notice) {
        for (const auto& [prefix, follower] : followers_) wake(*follower, follower->woken_until);
    }
    for (Follower* follower : wanting_all_changes_) wake(*follower, follower->woken_until);
    const bool is_near = walk.place() == before && end.frame >= before.frame &&
                         end.frame - before.frame <= walked_bytes_per_follower * followers_.size();
    for (std::size_t left = blocks_per_follower * followers_.size(); is_near && left > 0; --left) {
        const BlockWalk::Step step = SF_TRY(walk.next());
        if (step == BlockWalk::Step::end) return {};
        if (step == BlockWalk::Step::hole) break;
        wake_readers_of(walk.block().key, walk.place());
    }
    walk.move_to_end();
    for (const auto& [prefix, follower] : followers_) wake(*follower, walk.place());
    return {};
}

void ChangeFeed::wake_readers_of(std::string_view key, WalkPlace frame) {
    for (const auto& [length, count] : prefix_lengths_) {
        if (length > key.size()) break;
        for (auto [at, end] = followers_.equal_range(key.substr(0, length)); at != end; ++at) {
            Follower& follower = *at->second;
            if (!follower.filter.matches(key)) continue;
            if (!follower.is_awake) {
                follower.quiet = {follower.woken_until, frame};
                watch_->note_find();
            }
            wake(follower, {frame.salt, frame.frame + 1});
        }
    }
}

void ChangeFeed::wake(Follower& follower, WalkPlace until) {
    if (!std::exchange(follower.is_awake, true)) ++awake_;
    follower.woken_until = until;
    follower.wakeup->notify();
}

}  // namespace streamfile::detail
