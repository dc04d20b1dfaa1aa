#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/file_broker/copies.hpp"
#include "runtime/file_broker/retry_schedule.hpp"
#include "runtime/file_broker/standing.hpp"

#include <deque>

namespace streamfile::detail {

/// The state of one subscription on a file (its position, waiting retries and charges), with the
/// changes to it that are not yet committed. Thread-safe.
///
/// Changes gather in a *group*, which becomes one commit. The open group collects the records that
/// settlements append. *Sealing* it adds the subscription's state as it is at that moment, and
/// opens a new group. Sealed groups are committed in order, so after a crash the file holds a state
/// that matches the records in it.
class Ledger {
public:
    /// How soon the ledger's changes should be committed. `none` means that nothing has changed,
    /// and `soon` that the changes may wait a little, to share a commit with later ones.
    enum class Urgency : std::uint8_t { none, soon, now };

    /// Tells the source where to read, and what to skip: the `settled` sequences, the retry copies
    /// among the `spent` ones, and the records before `start_time`.
    struct Bookmark {
        RangeSet settled;
        RangeSet spent;
        std::optional<StartTime> start_time;
    };

    using Seek = Standing::Seek;

    /// Loads the subscription from the file, or creates it. Then it changes the subscription's
    /// entry, so that any later commit of a previous owner fails. `file`, `settings` and `status`
    /// must outlive the ledger.
    static Result<std::unique_ptr<Ledger>> take_ownership(SharedFile& file,
                                                          const Settings& settings,
                                                          const Status& status);
    /// Decodes `value`, a subscription's stored entry, or returns nothing if there is no `value`.
    /// Fails if the entry is malformed, or if its key is not `settings.key`.
    static Result<std::optional<SubscriptionEntry>> stored(const std::optional<std::string>& value,
                                                           const Settings& settings);

    Ledger(SharedFile& file, const Settings& settings, std::string_view name);

    [[nodiscard]] SubscriptionId id() const { return sender_.id; }

    // The methods from here to `is_full` are for the thread that reads.

    /// Ends any seek that is under way, and returns where to read from. Call `commit` first, so
    /// that the seek is in the file before anything is delivered from its target.
    Result<Bookmark> resume();
    /// Unsettled messages below this sequence are suspects.
    [[nodiscard]] Sequence suspect_until() const;
    /// Notes the sequence that was read last. The next commit sets the delivery limit beyond it.
    void set_cursor(Sequence sequence) { cursor_.store(sequence, std::memory_order_relaxed); }
    /// The delivery limit that is in the file. A handler may be called only for sequences below it.
    [[nodiscard]] Sequence committed_delivery_limit() const { return committed_delivery_limit_; }
    /// Makes the next commit move the delivery limit past the record that is being read.
    void ask_for_delivery_limit();
    /// Returns how many attempts at the suspect were begun by earlier owners of the subscription
    /// and never settled. An attempt by the present owner is not counted.
    [[nodiscard]] std::uint32_t charges(Sequence sequence) const;
    /// Charges the suspect one attempt, which the next commit stores. Does nothing if this owner
    /// has already charged it.
    void charge(Sequence sequence);
    /// Marks the sequences from `first` up to but not including `end` as settled, without a
    /// delivery. It is for records that are lost, or are not meant for this subscription.
    void skip(Sequence first, Sequence end);
    /// Clears the stored start time. Call it before delivering the first record whose timestamp has
    /// reached that time.
    void reach_start_time();
    /// Whether so many bytes are uncommitted that the caller should commit before it reads on.
    [[nodiscard]] bool is_full() const { return is_full_.load(std::memory_order_relaxed); }

    /// Adds the settlements and the seek to the open group. Returns false, and changes nothing,
    /// after `close` or after memory has run out during an earlier change.
    bool settle(Deliveries deliveries, const std::optional<Seek>& seek);
    /// Settles acks and drops in a commit of their own, which `commit` starts out as. Returns false
    /// if a value has changed or is locked. Unless it returns true, the ledger stays as it was. So
    /// no later settlement ever builds on one that may have to be taken back.
    Result<bool> try_commit(Deliveries deliveries, std::optional<Seek> seek, Commit& commit);
    /// Whether the subscription's entry in the file is still the one that this ledger wrote.
    Result<bool> is_owner();

    /// Takes the next waiting retry that is due. The retry stays stored in the file until the
    /// caller passes it to `fire`.
    std::optional<RetrySchedule::Due> pop_due(Instant now);
    /// Adds a retry copy of `record` and erases the waiting retry `due`. Both changes will land in
    /// one commit. If the original record is lost, `record` is null and no copy is made.
    void fire(const RetrySchedule::Due& due, const Record* record);
    /// When the next waiting retry falls due.
    [[nodiscard]] Instant next_deadline() const;

    [[nodiscard]] Urgency urgency() const;
    /// Commits all changes so far. After a failure, the next call tries the remaining groups again.
    Result<void> commit();
    /// Refuses further settlements, and makes the next commit record a clean stop.
    void close();

    [[nodiscard]] Lag lag() const;
    /// The lowest unsettled sequence. Returns nothing if there is still work to do: an uncommitted
    /// change, a waiting retry or a seek.
    [[nodiscard]] std::optional<Sequence> idle_position() const;

private:
    struct Group {
        Commit commit;
        Sequence delivery_limit = 0;
    };

    /// What the file holds once all sealed groups are committed.
    struct Stored {
        /// The value of the subscription's entry, which the next commit requires it to have.
        std::optional<std::string> value;
        /// The sequence that had been read last when that value was made.
        Sequence cursor = 0;
        Sequence pin = 0;
        bool has_start_time = false;
    };

    /// Reads the subscription's state from the file, or sets up a new one. It takes no lock,
    /// because `take_ownership` calls it before any other thread knows of the ledger.
    Result<void> load(const Status& status) SF_UNCHECKED;
    void apply(const Delivery& delivery) SF_REQUIRES(mutex_);
    /// Seals the open group if `incoming_bytes` more would make it too large. It may release
    /// `mutex_` for a while.
    void make_room(std::size_t incoming_bytes) SF_REQUIRES(mutex_);
    /// Raises `urgency_` to at least `urgency`, and wakes the committer if that changes it.
    void changed(Urgency urgency) SF_REQUIRES(mutex_);
    /// Sets the delivery limit in `standing`, and adds to `commit` what brings the file from
    /// `stored` to `standing`. Then `stored` describes the result.
    void store(Standing& standing, Stored& stored, Commit& commit) const SF_REQUIRES(mutex_);
    void seal() SF_REQUIRES(mutex_);
    Result<void> commit_sealed() SF_REQUIRES(commit_mutex_, mutex_);
    [[nodiscard]] std::string_view copy_key() const;

    // These are constant after `load`.
    SharedFile& file_;
    const Settings& settings_;
    Sender sender_;
    std::string entry_name_;

    // These are atomic, so that the source can use them for each message without a lock.
    std::atomic<Sequence> cursor_{0};
    std::atomic<Sequence> committed_delivery_limit_{0};
    std::atomic<bool> is_full_{false};

    /// Serialises commits, so that groups reach the file in order. It is taken before
    /// `mutex_`, and stays held while a group is written to the file. `mutex_` is released for that
    /// write.
    Mutex commit_mutex_;

    mutable Mutex mutex_;
    Standing standing_ SF_GUARDED_BY(mutex_);
    RetrySchedule retries_ SF_GUARDED_BY(mutex_);
    bool closed_ SF_GUARDED_BY(mutex_) = false;
    /// Set while a function updates several fields that must agree. If an allocation throws in the
    /// middle, the flag stays set, and the inconsistent state is never committed.
    bool is_half_changed_ SF_GUARDED_BY(mutex_) = false;

    Urgency urgency_ SF_GUARDED_BY(mutex_) = Urgency::none;
    Commit open_ SF_GUARDED_BY(mutex_){Purpose::settlement};
    std::deque<Group> sealed_ SF_GUARDED_BY(mutex_);
    /// The emptied commit of an earlier group, kept so that the next group can reuse its memory.
    Commit spare_ SF_GUARDED_BY(mutex_){Purpose::settlement};

    Stored stored_ SF_GUARDED_BY(mutex_);
    /// Set while `try_commit` writes. No group may be sealed then, because it is not yet known what
    /// the group would follow.
    bool is_trying_ SF_GUARDED_BY(mutex_) = false;
    Condition try_ended_;
};

}  // namespace streamfile::detail
