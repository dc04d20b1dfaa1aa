#pragma once

#include "engine/read/block_walk.hpp"
#include "engine/share/topic_watch.hpp"
#include "format/file/key_filter.hpp"
#include "runtime/file_broker/file/shared_file.hpp"

#include <map>

namespace streamfile::detail {

/// The task that learns which keys of a file have got records, and wakes only their subscriptions.
/// So a subscription at rest costs the others nothing. Thread-safe.
class ChangeFeed final : public Task {
public:
    /// Frames that hold no block for a follower.
    struct Quiet {
        WalkPlace from;
        WalkPlace to;
    };

    /// A subscription, as the feed knows it. Only the feed uses the fields.
    struct Follower {
        KeyFilter filter;
        std::shared_ptr<Wakeup> wakeup;
        std::shared_ptr<const Topics> topics;
        /// Whether any change of the file may give it work, as it may a shared subscription.
        bool wants_all_changes = false;
        /// Whether it will read again without being woken.
        bool is_awake = true;
        /// It has been woken for all its blocks in the frames before this place.
        WalkPlace woken_until = {};
        Quiet quiet = {};
    };

    /// `on_change` is called for each change of the file, by any process.
    ChangeFeed(std::shared_ptr<SharedFile> file, std::shared_ptr<Scheduler> scheduler,
               std::function<void()> on_change);

    /// From now on, records of the filter's keys notify `wakeup`. `entry` names an entry whose
    /// changes are to count as changes of the file. With `wants_all_changes`, each of those
    /// notifies `wakeup` too. So does an operator's change to any subscription.
    Result<std::shared_ptr<Follower>> follow(KeyFilter filter, std::string_view entry,
                                             std::shared_ptr<Wakeup> wakeup,
                                             bool wants_all_changes);
    void unfollow(Follower& follower);
    /// Says that the follower has read all there is, and waits to be woken.
    void rest(Follower& follower);
    /// Returns the last frames that the follower has slept through.
    Quiet take_quiet(Follower& follower);
    [[nodiscard]] std::size_t follower_count() const { return follower_count_; }

    Step step(Instant now, std::size_t limit) override;
    /// While no follower rests, a change has nobody to wake, and need not wake this task.
    [[nodiscard]] bool listens() const override;

private:
    Result<void> open() SF_REQUIRES(mutex_);
    Result<void> wake_followers() SF_REQUIRES(mutex_);
    void wake_readers_of(std::string_view key, WalkPlace frame) SF_REQUIRES(mutex_);
    void wake(Follower& follower, WalkPlace until) SF_REQUIRES(mutex_);

    const std::shared_ptr<SharedFile> file_;
    const std::shared_ptr<Scheduler> scheduler_;
    const std::function<void()> on_change_;
    std::atomic<std::size_t> follower_count_{0};

    mutable Mutex mutex_;
    /// These are made for the first follower.
    std::shared_ptr<TopicWatch> watch_ SF_GUARDED_BY(mutex_);
    std::shared_ptr<const Topics> file_topics_ SF_GUARDED_BY(mutex_);
    std::optional<BlockWalk> walk_ SF_GUARDED_BY(mutex_);
    /// The followers, by what their keys start with.
    std::multimap<std::string_view, std::shared_ptr<Follower>> followers_ SF_GUARDED_BY(mutex_);
    /// How many of those prefixes have each length.
    std::map<std::size_t, std::size_t> prefix_lengths_ SF_GUARDED_BY(mutex_);
    std::vector<Follower*> wanting_all_changes_ SF_GUARDED_BY(mutex_);
    /// The value of the entry `notice_name` at the last look.
    std::optional<std::string> notice_ SF_GUARDED_BY(mutex_);
    std::size_t awake_ SF_GUARDED_BY(mutex_) = 0;
    bool is_listening_ SF_GUARDED_BY(mutex_) = true;
};

}  // namespace streamfile::detail
