#pragma once

#include "runtime/file_broker/ownership/ownership.hpp"

namespace streamfile::detail {

/// The task that commits the settlements of all of a file's subscriptions, together. Thread-safe.
class Committer final : public Task {
public:
    /// `is_concurrent` says that handlers run on other threads while it commits.
    Committer(std::shared_ptr<SharedFile> file, bool is_concurrent)
        : Task({}), file_(std::move(file)), is_concurrent_(is_concurrent) {}

    /// Asks for the changes of a subscription's ledger to be committed.
    void request(std::weak_ptr<Ownership> owner, Ledger::Urgency urgency);

    Step step(Instant now, std::size_t limit) override;
    /// Commits all that was requested, however little time it has had to gather. Returns for how
    /// many subscriptions that has worked.
    std::size_t commit_requested();

private:
    using Owners = std::vector<std::shared_ptr<Ownership>>;

    /// Commits the oldest changes of the first of `owners`, as many as fit in one commit. Returns
    /// the result for each of those.
    std::vector<Result<void>> commit_together(std::span<const std::shared_ptr<Ownership>> owners);
    /// Does that, but gives no result for those that have to commit alone.
    std::vector<std::optional<Result<void>>> try_together(
        std::span<const std::shared_ptr<Ownership>> owners);

    const std::shared_ptr<SharedFile> file_;
    const bool is_concurrent_;

    Mutex mutex_;
    /// A subscription may be listed several times.
    std::vector<std::weak_ptr<Ownership>> requests_ SF_GUARDED_BY(mutex_);
    Ledger::Urgency urgency_ SF_GUARDED_BY(mutex_) = Ledger::Urgency::none;
    Instant commit_at_ SF_GUARDED_BY(mutex_) = Instant::max();
    /// When the last step that committed began, and how many records were appended since.
    Instant last_start_ SF_GUARDED_BY(mutex_);
    std::size_t last_records_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail
