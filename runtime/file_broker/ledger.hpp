#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/file_broker/copies.hpp"
#include "runtime/file_broker/retry_schedule.hpp"
#include "runtime/persistence/start_time.hpp"

#include <deque>
#include <set>

namespace streamfile::detail {

/// The stored state of a subscription, and the changes to it that are not yet committed.
///
/// Changes gather in an open group. Sealing the group adds the position and the pages of waiting
/// retries as they are at that moment, and each sealed group is one commit. So whatever prefix of
/// the groups reaches the file describes one moment. Thread-safe.
class Ledger {
public:
    enum class Urgency : std::uint8_t { none, soon, now };

    /// Where reading is to go on.
    struct Bookmark {
        RangeSet settled;
        RangeSet spent;
        std::optional<StartTime> start_time;
    };

    struct Seek {
        /// The message whose handler asked for it.
        Sequence from = 0;
        Place to;
    };

    /// Reads the subscription, or creates it, and commits a change that fences off earlier owners.
    /// The arguments must outlive the ledger.
    static Result<std::unique_ptr<Ledger>> claim(SharedFile& file, const Settings& settings,
                                                 const Status& status);
    /// What the file holds under the subscription's name, checked against its settings.
    static Result<std::optional<SubscriptionEntry>> stored(const std::optional<std::string>& value,
                                                           const Settings& settings);

    Ledger(SharedFile& file, const Settings& settings, std::string_view name);

    [[nodiscard]] SubscriptionId id() const { return sender_.id; }

    // For the thread that reads.

    /// Ends a seek. All groups must be committed.
    Bookmark resume();
    /// Unsettled sequences below this may have killed the process.
    [[nodiscard]] Sequence suspect_until() const;
    void note_reading(Sequence sequence) { cursor_.store(sequence, std::memory_order_relaxed); }
    /// Handlers may be called for sequences below this.
    [[nodiscard]] Sequence committed_delivery_limit() const { return committed_delivery_limit_; }
    /// Has the next commit move the delivery limit past what is being read.
    void ask_for_delivery_limit();
    /// How many attempts of earlier runs were begun and not settled.
    [[nodiscard]] std::uint32_t charges(Sequence sequence) const;
    /// Has the next commit record one more, unless this run has already.
    void charge(Sequence sequence);
    /// Settles what is not for this subscription, or is lost.
    void skip(Sequence first, Sequence end);
    /// Call before delivering the first record that has the bookmark's start time.
    void reach_start_time();
    /// Whether so much is uncommitted that reading should wait.
    [[nodiscard]] bool is_crowded() const { return crowded_.load(std::memory_order_relaxed); }

    /// False after `close`.
    bool settle(Deliveries deliveries, std::optional<Seek> seek);

    std::optional<RetrySchedule::Due> pop_due(Instant now);
    /// Appends the copy, unless the record is lost, and ends the wait, in one commit.
    void fire(const RetrySchedule::Due& due, const Record* record);
    [[nodiscard]] Instant next_deadline() const;

    [[nodiscard]] Urgency urgency() const;
    /// Commits all changes so far. What a failure leaves is committed by the next call.
    Result<void> commit();
    /// Takes no more settlements, and has the next commit record a clean stop.
    void close();

    [[nodiscard]] Lag lag() const;
    /// The least unsettled sequence, if no retry or seek waits and all is committed.
    [[nodiscard]] std::optional<Sequence> resting_at() const;

private:
    struct Group {
        Commit commit;
        Sequence delivery_limit = 0;
    };

    Result<void> load(const Status& status) SF_UNCHECKED;
    void apply(const Delivery& delivery) SF_REQUIRES(mutex_);
    void move(Seek seek) SF_REQUIRES(mutex_);
    void refund(Sequence sequence) SF_REQUIRES(mutex_);
    void make_room(std::size_t incoming_bytes) SF_REQUIRES(mutex_);
    void changed(Urgency urgency) SF_REQUIRES(mutex_);
    void seal() SF_REQUIRES(mutex_);
    [[nodiscard]] std::string_view copy_key() const;

    SharedFile& file_;
    const Settings& settings_;
    Sender sender_;
    std::string entry_name_;

    std::atomic<Sequence> cursor_{0};
    std::atomic<Sequence> committed_delivery_limit_{0};
    std::atomic<bool> crowded_{false};

    /// Held through a commit, and taken before `mutex_`.
    Mutex commit_mutex_;

    mutable Mutex mutex_;
    SubscriptionEntry entry_ SF_GUARDED_BY(mutex_);
    RetrySchedule retries_ SF_GUARDED_BY(mutex_);
    std::optional<StartTime> start_time_ SF_GUARDED_BY(mutex_);
    Sequence suspect_until_ SF_GUARDED_BY(mutex_) = 0;
    std::set<Sequence> charged_in_this_run_ SF_GUARDED_BY(mutex_);
    /// The target of a seek. Until `resume`, settlements are of messages that were read before it.
    std::optional<Sequence> seeking_ SF_GUARDED_BY(mutex_);
    bool closed_ SF_GUARDED_BY(mutex_) = false;
    /// Stays set if an allocation throws in mid-change, after which nothing may be committed.
    bool is_half_changed_ SF_GUARDED_BY(mutex_) = false;

    Urgency urgency_ SF_GUARDED_BY(mutex_) = Urgency::none;
    Commit open_ SF_GUARDED_BY(mutex_){Purpose::settlement};
    std::deque<Group> sealed_ SF_GUARDED_BY(mutex_);
    /// A committed group's memory, for use again.
    Commit spare_ SF_GUARDED_BY(mutex_){Purpose::settlement};
    // As of the last sealed group.
    std::optional<std::string> sealed_value_ SF_GUARDED_BY(mutex_);
    Sequence sealed_cursor_ SF_GUARDED_BY(mutex_) = 0;
    Sequence sealed_pin_ SF_GUARDED_BY(mutex_) = 0;
    bool has_sealed_start_time_ SF_GUARDED_BY(mutex_) = false;
};

}  // namespace streamfile::detail
