#pragma once

#include "runtime/file_broker/file/change_feed.hpp"
#include "runtime/file_broker/sources/message_reader.hpp"

namespace streamfile::detail {

/// The source of a subscription that stores its position in the file. This class settles messages,
/// and its `Ownership` does the background work. `SoleSource` and `SharedSource` add the reading.
class DurableSource : public Source {
public:
    struct Parts {
        std::shared_ptr<SharedFile> file;
        std::shared_ptr<Ownership> owner;
        std::shared_ptr<ChangeFeed> feed;
        std::shared_ptr<ChangeFeed::Follower> follower;
    };

    void rest() override;
    void resume() override { must_start_over_ = true; }
    Controls heed_controls(bool has_waited) override;

    void note_call(Deliveries deliveries) override;
    bool settle(Deliveries deliveries) override;
    [[nodiscard]] const Store* store() const override { return &file_->store(); }
    Result<bool> commit_with(Deliveries deliveries, Commit& commit) override;
    Result<void> check_effects(const CommitView& records) override {
        return file_->handle().check_limits(records);
    }

    [[nodiscard]] IsolationLock::Terms isolation_terms() const override {
        return owner_->suspects().terms();
    }
    bool charge(const Delivery& suspect) override;
    void note_lapse(std::string_view key, Sequence sequence) override;
    void note_acquittal() override { owner_->suspects().note_acquittal(); }
    void flush() override;

    [[nodiscard]] Result<MessageId> id_of(const Delivery& delivery) const override {
        return file_->id_of(delivery.record);
    }
    [[nodiscard]] Lag lag() const override;
    [[nodiscard]] std::shared_ptr<Task> task() override { return owner_; }
    Result<void> close() override;
    void release() override;

protected:
    explicit DurableSource(Parts parts);

    // These are for the thread that reads.

    /// Commits what must be in the file before more is read. Returns false if nothing may be.
    bool is_ready() {
        return status_.state() == SubscriptionState::running &&
               ((!must_start_over_ && !ledger().is_full() && !ledger().is_void()) || get_ready());
    }
    /// Goes back to the first unsettled message of each key, at the start and after a seek.
    virtual Result<void> start_over(const StoredSubscription& stored) = 0;
    /// Frees the readers' buffers.
    virtual void free_buffers() = 0;
    /// Says that there is nothing to read for now.
    void note_end();
    /// Logs a loss that the subscription goes on after, or stops it. Returns whether it goes on.
    bool goes_on_after(const Error& error);

    [[nodiscard]] SharedFile& file() const { return *file_; }
    [[nodiscard]] Ownership& owner() const { return *owner_; }
    [[nodiscard]] Ledger& ledger() const { return owner_->ledger(); }
    [[nodiscard]] const Settings& settings() const { return settings_; }
    /// Lets a pattern's search pass the frames that the subscription has slept through.
    void skip_quiet_frames(PatternSearch& search);

private:
    bool get_ready();
    /// Takes in what an operator has changed, if the file says that one has.
    Result<void> look_for_news();
    /// Returns the seeks that the deliveries ask for. An error stops the subscription.
    Result<std::vector<Ledger::Seek>> resolve_seeks(Deliveries deliveries);
    /// Makes retries wait for which there is no room, so that their originals are delivered again.
    void delay_copies_without_room(Deliveries deliveries);
    /// Returns whether the dispatcher is done with the deliveries.
    bool note_taken(Deliveries deliveries, Ledger::Taken taken) const;
    [[nodiscard]] Result<Lag> stored_lag() const;

    const std::shared_ptr<SharedFile> file_;
    const std::shared_ptr<Ownership> owner_;
    const std::shared_ptr<ChangeFeed> feed_;
    const std::shared_ptr<ChangeFeed::Follower> follower_;
    const Settings& settings_;
    Status& status_;

    // Only the thread that reads uses these.
    bool must_start_over_ = true;
    bool has_rested_ = false;

    std::atomic<bool> must_look_for_news_{true};
    /// A hash of the entry `notice_name`, as of the last look.
    std::atomic<std::uint64_t> notice_{0};

    /// Counting the lag of a pattern takes as long as its backlog is large. So the last count is
    /// used again for a few times as long as it took, while the subscription is busy.
    mutable Mutex lag_mutex_;
    mutable Lag counted_lag_ SF_GUARDED_BY(lag_mutex_);
    mutable Instant count_again_at_ SF_GUARDED_BY(lag_mutex_){};
};

}  // namespace streamfile::detail
