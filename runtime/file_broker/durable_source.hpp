#pragma once

#include "runtime/file_broker/ledger.hpp"
#include "runtime/file_broker/rereader.hpp"
#include "runtime/persistence/subscription_lock.hpp"

namespace streamfile::detail {

/// A named subscription on a stream file. Workers read through it, and the committer tends it.
class DurableSource final : public Source {
public:
    /// There is no lock where no other process can reach the file.
    DurableSource(std::shared_ptr<SharedFile> file, Settings settings,
                  std::shared_ptr<Status> status, std::optional<SubscriptionLock> lock);

    bool next(Delivery& delivery, bool alone) override;
    void resume() override { must_reposition_ = true; }
    bool settle(Deliveries deliveries) override;
    Result<void> check_effects(const CommitView& records) override {
        return file_->handle().check_limits(records);
    }
    [[nodiscard]] bool recovering() const override { return recovering_; }
    void flush() override;
    [[nodiscard]] std::vector<Input> inputs() override { return file_->changes(); }
    [[nodiscard]] MessageId id_of(const Delivery& delivery) const override {
        return file_->id_of(delivery.record);
    }
    [[nodiscard]] Lag lag() const override;
    void release() override { lock_.reset(); }

    // For the committer, one thread at a time.

    /// Becomes the owner, or stands by with the watch open.
    Result<void> start(LockWatch& watch);
    [[nodiscard]] bool is_standing_by() const { return !has_lock_ && !status_->is_over(); }
    void try_take_over();
    /// Fires the retries that are due, and commits. With `hurry`, acks do not wait for company.
    Step run_due_work(Instant now, std::size_t limit, bool hurry);
    /// Where it, or the owner that it stands by for, will read next, if there is nothing else to
    /// do.
    [[nodiscard]] std::optional<Sequence> resting_at() const;
    /// Whether the reader has come to the end, which is where it hears of a damaged one.
    [[nodiscard]] bool has_read_to_the_end() const { return has_read_to_the_end_; }
    Result<void> close();

    [[nodiscard]] const std::string& key() const { return settings_.key; }
    [[nodiscard]] Status& status() const { return *status_; }

private:
    bool read(Delivery& delivery);
    bool is_wanted(Delivery& delivery);
    bool is_before_start_time(const Record& record);
    bool reposition();
    bool admit(Delivery& delivery);
    bool move_reader(Sequence sequence);

    Result<void> claim();
    std::size_t fire_retries(Instant now, std::size_t limit);
    bool commit();
    /// Pauses the subscription if the commit may work later, and otherwise stops it.
    void refuse(const Error& error);

    std::shared_ptr<SharedFile> file_;
    Settings settings_;
    std::shared_ptr<Status> status_;
    std::optional<SubscriptionLock> lock_;
    std::unique_ptr<Ledger> ledger_;
    /// Set once `ledger_` is.
    std::atomic<bool> owning_{false};
    /// Set once no commit can work any more.
    std::atomic<bool> broken_{false};
    std::atomic<bool> recovering_{false};
    std::atomic<bool> has_read_to_the_end_{false};

    // Of the thread that reads.
    std::optional<Reader> reader_;
    bool must_reposition_ = true;
    Ledger::Bookmark bookmark_;
    Sequence suspect_until_ = 0;
    Sequence cursor_ = 0;
    /// Was read, but could not be delivered before a commit that failed.
    std::optional<Record> held_;
    /// The headers of a suspect, with its count brought up to date.
    Headers recounted_;

    // Of the committer.
    bool has_lock_ = false;
    Rereader rereader_;
    Instant commit_at_ = Instant::max();
    Instant try_again_at_{};
    std::chrono::milliseconds pause_{0};
};

}  // namespace streamfile::detail
