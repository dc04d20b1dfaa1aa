#pragma once

#include "runtime/file_broker/change_feed.hpp"
#include "runtime/file_broker/message_reader.hpp"

namespace streamfile::detail {

/// The source of a subscription that stores its position in the file. Workers read and settle
/// through it, and its `Ownership` does the background work.
class DurableSource final : public Source {
public:
    DurableSource(std::shared_ptr<SharedFile> file, std::shared_ptr<Ownership> owner,
                  std::shared_ptr<ChangeFeed> feed, std::shared_ptr<ChangeFeed::Follower> follower);

    bool next(Delivery& delivery) override;
    Reading read_parked(std::string_view key, Sequences sequences, Delivery& delivery) override;
    Sequence pass_over_key(const Delivery& delivery) override;
    void rest() override;
    void resume() override { must_start_over_ = true; }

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

private:
    /// Commits what must be in the file before more is read. Returns false if nothing may be.
    bool is_ready();
    /// Goes back to the first unsettled message of each open key, at the start and after a seek.
    void start_over();
    /// Points `fresh_` at the next stretch. Returns `none` if there is none now.
    Reading find_stretch();
    Reading open(std::string_view key, Sequence end, WalkPlace place);
    /// Returns the seeks that the deliveries ask for. An error stops the subscription.
    Result<std::vector<Ledger::Seek>> resolve_seeks(Deliveries deliveries);
    /// Makes retries wait for which there is no room, so that their originals are delivered again.
    void delay_copies_without_room(Deliveries deliveries);
    [[nodiscard]] Result<Lag> stored_lag() const;

    const std::shared_ptr<SharedFile> file_;
    const std::shared_ptr<Ownership> owner_;
    const std::shared_ptr<ChangeFeed> feed_;
    const std::shared_ptr<ChangeFeed::Follower> follower_;
    const Settings& settings_;
    Status& status_;

    // Only the thread that reads uses these.
    /// Reads each message for the first time.
    MessageReader fresh_;
    /// Reads parked messages, and the originals of retries.
    MessageReader again_;
    bool must_start_over_ = true;
    /// The open keys that are to be read before the search goes on.
    std::vector<std::string> reopened_;
    /// Set for a pattern.
    std::unique_ptr<PatternSearch> search_;
    bool has_rested_ = false;

    /// Counting the lag of a pattern takes as long as its backlog is large. So the last count is
    /// used again for a few times as long as it took, while the subscription is busy.
    mutable Mutex lag_mutex_;
    mutable Lag counted_lag_ SF_GUARDED_BY(lag_mutex_);
    mutable Instant count_again_at_ SF_GUARDED_BY(lag_mutex_){};
};

}  // namespace streamfile::detail
