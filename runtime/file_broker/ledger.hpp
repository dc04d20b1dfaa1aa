#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/file_broker/open_keys.hpp"
#include "runtime/file_broker/retry_schedule.hpp"

#include <list>

namespace streamfile::detail {

/// The state of one subscription on a file (its positions, waiting retries and charges), with the
/// changes to it that are not yet committed. Thread-safe.
///
/// Changes gather in a *group*, which lands in one commit. The open group collects the records that
/// settlements append. *Sealing* it adds what has changed in the subscription's state, and opens a
/// new group. Sealed groups are committed in order, so after a crash the file holds a state that
/// matches the records in it.
///
/// ledger.cpp has the changes, and ledger_commits.cpp how they reach the file.
class Ledger {
public:
    /// How soon the ledger's changes should be committed. `none` means that nothing has changed,
    /// and `soon` that the changes may wait a little, to share a commit with later ones.
    enum class Urgency : std::uint8_t { none, soon, now };
    using Seek = Standing::Seek;

    /// `on_change` is called, under the ledger's lock, whenever the urgency rises. `file` and
    /// `settings` must outlive the ledger.
    Ledger(SharedFile& file, const Settings& settings, std::function<void(Urgency)> on_change);

    /// Loads the subscription from the file, or creates it. Then it changes the subscription's
    /// entry, so that any later commit of a previous owner fails. Call it before all else.
    Result<void> take_ownership(const Status& status);
    /// Fails if the file's subscription of this name, if any, cannot run with these settings.
    static Result<void> check(Handle& handle, std::string_view name, const Settings& settings);

    [[nodiscard]] SubscriptionId id() const { return id_; }
    /// Whether the last owner has died, or has left suspects.
    [[nodiscard]] bool follows_crash() const { return follows_crash_; }
    /// The subscription as of the last sealed group.
    [[nodiscard]] StoredSubscription stored() const;

    // The methods from here to `is_full` are for the thread that reads.

    /// The sequences of a key that are to be read.
    struct Stretch {
        Sequence first = 0;
        Sequence end = 0;
        /// Records from here on need no `look_up`.
        Sequence plain_from = 0;
    };
    /// Returns what the reader has yet to read of a key. Under a pattern, that is up to `end` or
    /// the key's delivery limit, and `place` says how far the search for keys has come.
    Result<Stretch> open(std::string_view key, Sequence end = max_number, WalkPlace place = {});
    /// Notes how far the search for keys has come, when it has found no more.
    void set_place(WalkPlace place);
    /// Ends any seek that is under way, and returns the open keys. Each is to be read again from
    /// its first unsettled record. Call `commit` first, so that the seek is in the file before
    /// anything is delivered from its target.
    std::vector<std::string> resume();

    /// The time that the subscription waits for a record to reach, if any.
    [[nodiscard]] std::optional<Timestamp> start_time();

    /// What is known of an unsettled message.
    struct History {
        /// Whether it lies before the start time, or was settled before a seek.
        bool is_early = false;
        bool is_spent = false;
        /// Whether it lies below the delivery limit that a crash has left.
        bool is_in_window = false;
        std::uint32_t charges = 0;
        std::optional<OpenKey::Wait> wait = {};
        Sequence plain_from = 0;
    };
    /// A record that reaches the start time clears it.
    History look_up(const Record& record);
    /// The least unsettled sequence of the key from `sequence` on.
    [[nodiscard]] Sequence next_unsettled(std::string_view key, Sequence sequence);
    /// Marks the sequences from `first` up to but not including `end` as settled, without a
    /// delivery. It is for records that are lost, or are not meant for this subscription.
    void skip(std::string_view key, Sequence first, Sequence end);
    /// Returns whether a handler may be called for this sequence of a subscription to one key. If
    /// not, the next commit raises the delivery limit so that it may.
    bool admits(Sequence sequence) {
        if (sequence > cursor_.load(std::memory_order_relaxed)) {
            cursor_.store(sequence, std::memory_order_relaxed);
        }
        return sequence < committed_delivery_limit_ || ask_for_delivery_limit();
    }
    /// Whether so much is uncommitted that the caller should commit before it reads on.
    [[nodiscard]] bool is_full() const { return is_full_.load(std::memory_order_relaxed); }

    /// Charges a suspect one attempt, or takes that back.
    void set_charged(std::string_view key, Sequence sequence, bool is_charged);
    /// Stores the count of `Suspects`.
    void set_lapses(std::uint32_t lapses);

    /// Adds the settlements and the seeks to the open group. Returns false, and changes nothing,
    /// after `close` or after memory has run out during an earlier change.
    bool settle(Deliveries deliveries, std::span<const Seek> seeks);
    /// Settles messages that will not be retried in a commit of their own, which `commit` starts
    /// out as. Returns false if a value has changed or is locked. Unless it returns true, the
    /// ledger stays as it was. So no later settlement ever builds on one that may have to be taken
    /// back.
    Result<bool> try_commit(Deliveries deliveries, std::span<const Seek> seeks, Commit& commit);
    /// Whether the subscription's entry in the file is still the one that this ledger wrote.
    Result<bool> is_owner();

    /// Takes the next waiting retry that is due. It stays stored in the file until the caller
    /// passes it to `fire`, or until a delivery with the tag `tag_of` it is settled.
    Result<std::optional<RetrySchedule::Due>> pop_due(Instant now);
    static std::uint64_t tag_of(const RetrySchedule::Due& due) {
        return static_cast<std::uint64_t>(due.cell) + 1;
    }
    /// Adds a retry copy of `record` and erases the waiting retry `due`. Both changes will land in
    /// one commit. If the original record is lost, `record` is null and no copy is made.
    void fire(const RetrySchedule::Due& due, const Record* record);
    /// When the next waiting retry falls due.
    [[nodiscard]] Instant next_deadline() const;
    /// The key under which a copy of the record goes.
    [[nodiscard]] std::string_view copy_key(const Record& record) const {
        return settings_.out_retry_key ? *settings_.out_retry_key : record.key;
    }
    [[nodiscard]] std::size_t uncommitted_bytes() const;

    /// Commits all changes so far. After a failure, the next call tries the remaining groups again.
    Result<void> commit();
    /// With these two, a caller that holds `SharedFile::commit_mutex` commits the oldest group as a
    /// part of a larger commit. `oldest_group` returns null if nothing has changed.
    Result<const Commit*> oldest_group();
    void note_committed();
    /// Refuses further settlements, and makes the next commit record a clean stop.
    void close(bool leaves_suspects);

    [[nodiscard]] std::uint64_t waiting_retries() const;
    /// For a subscription to one key: how many of these records it has not settled.
    [[nodiscard]] std::uint64_t lag(KeyRange held);
    /// For a key, the lowest unsettled sequence. For a pattern, the serial of the last commit.
    /// Returns nothing if there is work that this does not show.
    [[nodiscard]] std::optional<std::uint64_t> idle_mark();

private:
    struct Group {
        Commit commit;
        std::uint64_t serial = 0;
        Sequence delivery_limit = 0;
        std::vector<OpenKey*> keys;
    };

    /// These two take no lock, because no other thread knows of the ledger yet.
    Result<void> load(const Status& status) SF_UNCHECKED;
    /// Gives each key of a new pattern a pin, if its start depends on where the keys end now.
    Result<void> fix_start() SF_UNCHECKED;

    bool ask_for_delivery_limit();
    void apply(const Delivery& delivery) SF_REQUIRES(mutex_);
    /// Adds what the handler has published, or the dead letter.
    void add_records(const Delivery& delivery, Commit& commit) const SF_REQUIRES(mutex_);
    void add_retry(const Delivery& delivery, OpenKey& key) SF_REQUIRES(mutex_);
    /// Settles the message in its key. `commit` gets the erasure of what it has waited with.
    void note_settled(const Delivery& delivery, OpenKey& key, Commit& commit) SF_REQUIRES(mutex_);
    void apply(const Seek& seek) SF_REQUIRES(mutex_);
    void erase_retry(RetrySchedule::Cell cell, OpenKey& key, Commit& commit) SF_REQUIRES(mutex_);
    /// Seals the open group if `incoming_bytes` more would make it too large. It may release
    /// `mutex_` for a while.
    void make_room(std::size_t incoming_bytes) SF_REQUIRES(mutex_);
    /// Notes a change, and raises `urgency_` to at least `urgency`.
    void changed(Urgency urgency) SF_REQUIRES(mutex_);

    /// Sets the delivery limit in `standing`, and adds to `commit` what brings the file from
    /// `stored` to `standing`.
    void store_key(Commit& commit, std::string_view key, Standing& standing, StoredKey& stored)
        SF_REQUIRES(mutex_);
    /// Adds the subscription's own entry, with the requirement that fences other owners off.
    void store_entry(Commit& commit) SF_REQUIRES(mutex_);
    void seal() SF_REQUIRES(mutex_);
    Result<void> commit_sealed() SF_REQUIRES(mutex_);
    void drop_oldest_group() SF_REQUIRES(mutex_);

    // These are constant after `take_ownership`.
    SharedFile& file_;
    const Settings& settings_;
    std::function<void(Urgency)> on_change_;
    SubscriptionId id_{};
    bool follows_crash_ = false;

    // These are atomic, so that the source can use them for each message without a lock.
    /// For a subscription to one key, the greatest sequence that was read.
    std::atomic<Sequence> cursor_{0};
    std::atomic<Sequence> committed_delivery_limit_{0};
    std::atomic<bool> is_full_{false};

    /// `SharedFile::commit_mutex` is taken before this. It stays held while a group is written to
    /// the file, and this mutex does not.
    mutable Mutex mutex_;
    /// Its entry is what the file holds once all sealed groups are committed.
    StoredSubscription subscription_ SF_GUARDED_BY(mutex_);
    /// The encoding of that entry, which the next commit requires it to have.
    std::optional<std::string> stored_value_ SF_GUARDED_BY(mutex_);
    /// The value of `cursor_` when that entry was made.
    Sequence stored_cursor_ SF_GUARDED_BY(mutex_) = 0;
    std::uint64_t committed_serial_ SF_GUARDED_BY(mutex_) = 0;
    WalkPlace place_ SF_GUARDED_BY(mutex_);
    OpenKeys keys_ SF_GUARDED_BY(mutex_);
    RetrySchedule retries_ SF_GUARDED_BY(mutex_);
    bool closed_ SF_GUARDED_BY(mutex_) = false;
    /// Set while a function updates several fields that must agree. If an allocation throws in the
    /// middle, the flag stays set, and the inconsistent state is never committed.
    bool is_half_changed_ SF_GUARDED_BY(mutex_) = false;

    Urgency urgency_ SF_GUARDED_BY(mutex_) = Urgency::none;
    Commit open_ SF_GUARDED_BY(mutex_){Purpose::settlement};
    /// How many changes the open group has.
    std::size_t open_changes_ SF_GUARDED_BY(mutex_) = 0;
    std::list<Group> sealed_ SF_GUARDED_BY(mutex_);
    /// Set while `try_commit` writes. No group may be sealed then, because it is not yet known what
    /// the group would follow.
    bool is_trying_ SF_GUARDED_BY(mutex_) = false;
    Condition try_ended_;
};

}  // namespace streamfile::detail
