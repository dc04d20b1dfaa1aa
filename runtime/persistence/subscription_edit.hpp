#pragma once

#include "runtime/persistence/claims.hpp"
#include "runtime/persistence/waiting_list.hpp"

namespace streamfile::detail {

/// The state of one subscription while it is being changed: its positions, waits and claims. It
/// reads from the file only the parts that are asked for, and `write` adds the parts that differ to
/// a commit. That commit requires the subscription's entry to be as it was read, so it fails if
/// anyone else has changed the subscription meanwhile.
///
/// After a failure of any call or of the commit, throw the edit away and load a new one. One thread
/// at a time.
class SubscriptionEdit {
public:
    struct Key {
        KeyPosition position;
        KeyWaits waits;
        StoredKey stored;
        /// No wait below this sequence needs its record where it is.
        Sequence oldest_wait = 1;
        /// The sequence of a wait whose record was too large to move aside, and the room then.
        std::pair<Sequence, std::uint64_t> too_large = {};
        bool is_changed = false;
    };
    /// For each key in which a handler's seek is under way, its target. Nothing more is read until
    /// the seek has ended, so any message that is settled in the meantime was read before it.
    using Seeks = std::map<std::string, Sequence, std::less<>>;

    /// `value` is the subscription's entry in the file, or nothing for a new subscription.
    static Result<SubscriptionEdit> load(StoredSubscription subscription,
                                         std::optional<std::string> value, WaitClock clock);
    /// Puts the waits in order if release 1.0 or damage has left them otherwise. Call this first,
    /// unless the last change to the subscription is known to be this release's.
    Result<void> repair();

    [[nodiscard]] StoredSubscription& subscription() { return subscription_; }
    /// Changes to the entry count only once `mark_changed` is called too.
    [[nodiscard]] SubscriptionEntry& entry() { return subscription_.entry; }
    void mark_changed() { is_changed_ = true; }
    [[nodiscard]] Handle& handle() const { return *subscription_.handle; }
    [[nodiscard]] WaitingList& waiting() { return waiting_; }
    Result<Claims*> claims();
    /// Returns nothing if the claims were not read, and so are unchanged.
    [[nodiscard]] std::optional<bool> has_claim_of(MemberId member) const {
        return claims_ ? std::optional{claims_->all().contains(member)} : std::nullopt;
    }
    [[nodiscard]] Seeks& seeks() { return seeks_; }

    /// The pointers last until `forget`.
    Result<Key*> key(std::string_view name);
    Result<Key*> change(std::string_view name);
    [[nodiscard]] const std::vector<std::string_view>& changed_keys() const { return changed_; }

    Result<std::optional<Wait>> find_wait(std::string_view key, Sequence sequence);
    /// Does `WaitingList::scan`, but at no cost in a key that has no waits there.
    Result<void> scan_waits(std::string_view key, Sequences sequences,
                            const std::function<bool(const Wait&)>& visit);

    /// Settles messages, and ends the waits of those that were unsettled.
    Result<void> settle(std::string_view key, Sequences sequences);
    /// Makes a message that was just delivered, or passed over, wait.
    Result<void> start_wait(std::string_view key, Wait wait, std::string_view error);
    /// Makes a wait of the kind `unsettled` out of another, and adds it to `woken`.
    Result<void> wake(std::string_view key, Wait wait);
    /// Stores a wait whose kind is unchanged.
    Result<void> update_wait(std::string_view key, const Wait& wait);
    /// Erases a wait with its error and its bytes aside. The position stays as it is.
    Result<void> end_wait(std::string_view key, Sequence sequence);
    /// Carries out a handler's seek from the message `from`.
    Result<void> seek(std::string_view key, Sequence from, Place to);
    /// The first unsettled message of the key, apart from those that were woken.
    Result<Sequence> reached(std::string_view key);
    /// The first unsettled message of the key that has no wait.
    Result<Sequence> first_not_waiting(std::string_view key);
    /// Carries out an operator's seek, except for cancelling the retries that wait to be copied.
    /// Returns how many other waits it has cancelled. With `keeps_earlier`, none of those is before
    /// `to`.
    Result<std::uint64_t> move(std::string_view key, Place to, bool keeps_earlier);

    /// The records of the key that are needed for waits alone: from the pin up to the first
    /// unsettled message that does not wait.
    Result<Sequences> held_by_waits(std::string_view key);
    /// Entries other than the above that the commit is to set or erase.
    [[nodiscard]] Commit& other_entries() { return other_entries_; }
    /// The messages that were woken since the last `forget`.
    [[nodiscard]] const std::vector<KeyRun>& woken() const { return woken_; }

    [[nodiscard]] bool is_changed() const;
    /// `is_running` says that the caller runs the subscription.
    Result<void> write(Commit& commit, bool is_running);
    /// The subscription's entry as it was last read or written.
    [[nodiscard]] const std::optional<std::string>& value() const { return value_; }
    /// Drops from memory what can be read again and is not likely to be needed soon. No commit from
    /// `write` may be outstanding.
    void forget();
    /// How many keys and pages `forget` would look at.
    [[nodiscard]] std::size_t forgettable() const {
        return touched_.size() + waiting_.pages_in_memory();
    }
    [[nodiscard]] bool has_keys_in_memory() const { return !keys_.empty(); }

private:
    SubscriptionEdit(StoredSubscription subscription, std::optional<std::string> value,
                     WaitingList waiting)
        : subscription_(std::move(subscription)),
          value_(std::move(value)),
          waiting_(std::move(waiting)) {}

    /// Does `WaitingList::replace`, and keeps the key's counts.
    Result<std::optional<Wait>> replace_wait(std::string_view name, Sequence sequence,
                                             const std::optional<Wait>& wait);
    /// Settles messages as far as a seek that is under way allows.
    void mark_settled(std::string_view name, Key& key, Sequences sequences);
    /// After a change of the position from `first` on, makes each wait there fit its kind again.
    /// It ends those of the kind `unsettled` whose messages are settled, or all of them with
    /// `ends_all`. Returns how many it has ended.
    Result<std::uint64_t> fit_waits(std::string_view name, Sequences sequences, bool ends_all);

    StoredSubscription subscription_;
    std::optional<std::string> value_;
    WaitingList waiting_;
    std::optional<Claims> claims_;
    Seeks seeks_;
    std::map<std::string, Key, std::less<>> keys_;
    /// These point into `keys_`. `touched_` has the keys that were loaded or written since the last
    /// `forget`.
    std::vector<std::string_view> changed_;
    std::set<std::string_view> touched_;
    Commit other_entries_{Purpose::metadata};
    std::vector<KeyRun> woken_;
    bool is_changed_ = false;
};

/// Loads a subscription's waits in order to read them.
Result<SubscriptionEdit> load_for_reading(StoredSubscription subscription);
Result<std::uint64_t> count_waiting(const StoredSubscription& subscription);

/// Calls `attempt` until it returns true or fails. It is to return false if its commit has met
/// someone else's change to the subscription. From the third call on it runs with the write lock,
/// so that it does not lose again and again to a busy process.
Result<void> repeat_until_current(Handle& handle, const std::function<Result<bool>()>& attempt);

/// Whether a subscription's entry differs from `value` by now.
Result<bool> has_entry_changed(Handle& handle, std::string_view name,
                               const std::optional<std::string>& value);

}  // namespace streamfile::detail
