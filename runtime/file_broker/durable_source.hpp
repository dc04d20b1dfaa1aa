#pragma once

#include "runtime/file_broker/ledger.hpp"
#include "runtime/file_broker/rereader.hpp"
#include "runtime/persistence/subscription_lock.hpp"

namespace streamfile::detail {

/// The source of a subscription that stores its position in the file. Workers read and settle
/// through it, and the `Committer` does its background work.
class DurableSource final : public Source {
public:
    /// `lock` is empty if no other process can reach the file.
    DurableSource(std::shared_ptr<SharedFile> file, Settings settings,
                  std::shared_ptr<Status> status, std::optional<SubscriptionLock> lock);

    bool next(Delivery& delivery, bool alone) override;
    void resume() override { must_reposition_ = true; }
    bool settle(Deliveries deliveries) override;
    [[nodiscard]] const Store* store() const override { return &file_->store(); }
    Result<bool> commit_with(Deliveries deliveries, Commit& commit) override;
    Result<void> check_effects(const CommitView& records) override {
        return file_->handle().check_limits(records);
    }
    [[nodiscard]] bool recovering() const override { return recovering_; }
    void flush() override;
    [[nodiscard]] std::vector<Input> inputs() override { return file_->changes(); }
    [[nodiscard]] Result<MessageId> id_of(const Delivery& delivery) const override {
        return file_->id_of(delivery.record);
    }
    [[nodiscard]] Lag lag() const override;
    void release() override { lock_.reset(); }

    // The methods from here to `close` are for the committer, on one thread at a time.

    /// Makes this app the subscription's owner. If another app holds the subscription's lock, this
    /// source becomes a standby instead, and opens `watch` in order to hear when the lock is
    /// released.
    Result<void> start(LockWatch& watch);
    [[nodiscard]] bool is_standby() const { return !has_lock_ && !status_->is_over(); }
    /// Lets a standby try again to take the subscription's lock. If it gets the lock, the next
    /// `run_due_work` loads the ledger.
    void try_take_over();
    /// Fires the retries that are due, and commits. With `commit_now`, acks are committed at once
    /// instead of waiting to share a commit with later acks.
    Step run_due_work(Instant now, std::size_t limit, bool commit_now);
    /// The lowest unsettled sequence, or nothing if commits, retries or a seek are pending. A
    /// standby returns the pin of the app that owns the subscription.
    [[nodiscard]] std::optional<Sequence> idle_position() const;
    /// Whether the last read found no more records. The committer does not end the subscription
    /// until this is true, because damage at the end of the key is reported only when the reader
    /// gets there.
    [[nodiscard]] bool has_read_to_the_end() const { return has_read_to_the_end_; }
    Result<void> close();

    [[nodiscard]] const std::string& key() const { return settings_.key; }
    [[nodiscard]] Status& status() const { return *status_; }

private:
    /// Reads the next unsettled record that is for this subscription. Returns false if there is
    /// none.
    bool read(Delivery& delivery);
    /// Returns whether `delivery.record` is to be delivered to this subscription, and sets
    /// `delivery.attempt`.
    bool is_wanted(Delivery& delivery);
    bool is_before_start_time(const Record& record);
    /// Moves the reader to the ledger's position, at the start and after a seek.
    bool reposition();
    /// Commits what must be in the file before the handler is called: a higher delivery limit, or a
    /// suspect's charge. Returns false if that fails.
    bool admit(Delivery& delivery);
    bool move_reader(Sequence sequence);
    /// Returns the last seek that the deliveries ask for, if any. An error stops the subscription.
    Result<std::optional<Ledger::Seek>> resolve_seek(Deliveries deliveries);

    Result<void> become_owner();
    std::size_t fire_retries(Instant now, std::size_t limit);
    bool commit();
    /// Handles a failed commit: pauses the subscription if trying again later may work, and stops
    /// it with `error` if not.
    void pause_or_fail(const Error& error);

    // These three are constant after construction.
    std::shared_ptr<SharedFile> file_;
    Settings settings_;
    std::shared_ptr<Status> status_;

    /// The subscription's lock. Only the committer uses it, until `release` destroys it after the
    /// committer has stopped.
    std::optional<SubscriptionLock> lock_;
    /// The committer sets this once, before it sets `owning_` and lets the subscription run.
    std::unique_ptr<Ledger> ledger_;
    /// Tells other threads that `ledger_` is set.
    std::atomic<bool> owning_{false};
    /// Set once a commit has failed with an error that trying again cannot cure. No further commit
    /// is tried.
    std::atomic<bool> broken_{false};
    /// Set when `commit_with` has paused the subscription. The dispatcher then tries that commit
    /// again, and the success of a smaller one does not end the pause.
    std::atomic<bool> awaits_rerun_{false};
    /// Set while suspects are left to be read.
    std::atomic<bool> recovering_{false};
    std::atomic<bool> has_read_to_the_end_{false};

    // Only the thread that reads uses these.
    std::optional<Reader> reader_;
    bool must_reposition_ = true;
    Ledger::Bookmark bookmark_;
    Sequence suspect_until_ = 0;
    Sequence cursor_ = 0;
    /// A record that was read but not delivered, because `admit` failed. The next `read` returns it
    /// again before any other.
    std::optional<Record> undelivered_;
    /// The headers that the current suspect is delivered with: the record's own, but with the retry
    /// count raised by the attempts during which the process died.
    Headers retry_headers_;

    // Only the committer uses these.
    bool has_lock_ = false;
    Rereader rereader_;
    Instant commit_at_ = Instant::max();
    Instant try_again_at_{};
    std::chrono::milliseconds pause_{0};
};

}  // namespace streamfile::detail
