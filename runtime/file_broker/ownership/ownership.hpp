#pragma once

#include "runtime/file_broker/ledger/suspects.hpp"
#include "runtime/file_broker/ledger/waker.hpp"
#include "runtime/file_broker/members/membership.hpp"
#include "runtime/file_broker/members/unread_claim.hpp"

namespace streamfile::detail {

class Committer;

/// An app's hold on one stored subscription: its lock and, while it has that, its ledger. As a
/// task, it does what must go on while the handlers are busy. It loads the ledger after a takeover,
/// ends waits that are due, tends a member's claim, and tries a failed commit again. Thread-safe.
class Ownership final : public Task, public std::enable_shared_from_this<Ownership> {
public:
    struct Parts {
        std::shared_ptr<SharedFile> file;
        std::shared_ptr<Committer> committer;
        /// Null if no other process can reach the file.
        std::shared_ptr<const SubscriptionLocks> locks;
        Settings settings;
        std::shared_ptr<Status> status;
    };

    explicit Ownership(Parts parts);

    /// Makes this app the subscription's owner or one of its members or, if it cannot have the
    /// lock, a standby.
    Result<void> start();
    [[nodiscard]] bool is_standby() const { return !has_lock_ && !status_->is_halted(); }
    /// Lets a standby try again to take the lock.
    void try_take_over();
    /// Has the step stored, so that due times are still right after a crash.
    void note_clock_step() {
        has_clock_stepped_ = true;
        wakeup().notify();
    }
    Step step(Instant now, std::size_t limit) override;
    /// Commits a clean stop. Later settlements are refused.
    Result<void> close();
    /// Gives the lock up.
    Result<void> release();

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] Status& status() const { return *status_; }
    /// Whether it runs the subscription, alone or as a member.
    [[nodiscard]] bool is_owner() const { return is_owner_; }
    /// These three need `is_owner`.
    [[nodiscard]] Instant owner_since() const { return owner_since_; }
    [[nodiscard]] Ledger& ledger() const { return *ledger_; }
    [[nodiscard]] Suspects& suspects() const { return *suspects_; }

    /// Whether a commit has failed with an error that trying again cannot cure. No further commit
    /// is tried.
    [[nodiscard]] bool is_broken() const { return is_broken_; }
    /// Commits all changes so far, and returns whether that has worked.
    bool commit() { return !is_broken_ && note_commit(ledger_->commit()); }
    /// Lets the subscription run after a commit has succeeded. After a failure, it pauses it if
    /// trying again later may work, and stops it if not. Returns whether it was a success.
    bool note_commit(const Result<void>& committed);
    /// Sets the subscription running, which ends a pause.
    void run();
    /// While this is set, the dispatcher has a commit to try again, and the success of a smaller
    /// one does not end the pause.
    std::atomic<bool>& awaits_rerun() { return awaits_rerun_; }

    // The next five are for a member. Only the thread that reads may use the watch.
    [[nodiscard]] UnreadClaim& unread_claim() { return *unread_claim_; }
    [[nodiscard]] MemberWatch& member_watch() { return *member_watch_; }
    /// Returns this member's claim, which is added if need be, for the caller to change.
    WorkClaim& join(Claims& claims) const;
    /// Says that these runs have just been claimed, and may stay unread for `patience`.
    void note_claim(std::list<UnreadClaim::Run> runs, Instant now,
                    std::chrono::nanoseconds patience);
    /// Fails if the other members cannot see that this one lives.
    [[nodiscard]] Result<void> check_own_lock() const;

    /// Says whether the last read has found no more records. The subscription does not end until it
    /// has, because damage at the end of a key is reported only when the reader gets there.
    void set_read_to_the_end(bool is_at_end) {
        has_read_to_the_end_.store(is_at_end, std::memory_order_release);
    }
    /// Returns a mark of how far the subscription has come, or nothing if it surely has work left.
    [[nodiscard]] Result<std::optional<std::uint64_t>> idle_mark() const;
    /// Whether the subscription had settled, at that mark, all that the file holds now.
    [[nodiscard]] Result<bool> was_done_at(std::uint64_t mark) const;

private:
    Result<void> become_owner() SF_REQUIRES(lock_mutex_);
    /// Tries again what has paused the subscription. Returns whether it runs.
    bool try_again(Instant now);
    [[nodiscard]] Result<bool> try_lock() const;
    Step wake_due(Instant now);
    /// Gives back what the handlers are too slow for, and renews the claim. Returns when to call it
    /// again.
    Instant tend_claim(Instant now);
    [[nodiscard]] std::chrono::nanoseconds renewal_interval() const;

    const std::shared_ptr<SharedFile> file_;
    const std::shared_ptr<Committer> committer_;
    const std::shared_ptr<const SubscriptionLocks> locks_;
    const Settings settings_;
    const std::shared_ptr<Status> status_;

    /// Held while the lock or the ownership changes hands.
    Mutex lock_mutex_;
    bool is_closed_ SF_GUARDED_BY(lock_mutex_) = false;
    std::atomic<bool> has_lock_{false};
    /// These five are set before `is_owner_`, and are constant from then on.
    Instant owner_since_;
    std::optional<MemberId> member_;
    std::unique_ptr<MemberWatch> member_watch_;
    std::unique_ptr<Ledger> ledger_;
    std::unique_ptr<Suspects> suspects_;
    std::atomic<bool> is_owner_{false};

    std::atomic<bool> is_broken_{false};
    std::atomic<bool> awaits_rerun_{false};
    std::atomic<bool> has_clock_stepped_{false};
    std::atomic<bool> has_read_to_the_end_{false};

    /// Null unless the subscription is shared.
    const std::unique_ptr<UnreadClaim> unread_claim_;
    /// When the claim is next to be renewed, and when `tend_claim` is next called.
    std::atomic<Instant> renew_at_{Instant::max()};
    std::atomic<Instant> tend_at_{Instant::max()};

    // Only `step` uses these.
    Waker waker_;
    Instant try_again_at_{};
    std::chrono::milliseconds pause_{0};
};

}  // namespace streamfile::detail
