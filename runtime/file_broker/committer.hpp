#pragma once

#include "runtime/file_broker/durable_source.hpp"
#include "runtime/file_broker/replay_source.hpp"

namespace streamfile::detail {

/// The task that does the background work of a file's subscriptions, which must go on while their
/// handlers are busy. It commits their settlements, fires their retries, takes over when another
/// app lets go of a subscription, and ends them as `FileBrokerOptions::until` says. One thread at a
/// time.
class Committer final : public Task {
public:
    Committer(std::shared_ptr<SharedFile> file, const AppEnvironment& environment);

    /// Creates and starts the source of a subscription. Call it only before the first step.
    Result<std::shared_ptr<Source>> add(const Settings& settings, std::shared_ptr<Status> status);

    Step step(Instant now, std::size_t limit) override { return run_due_work(now, limit, false); }
    [[nodiscard]] std::vector<Input> inputs() override;
    /// Does one step's work: checks the file, takes over free subscriptions, fires due retries and
    /// commits. With `commit_now`, acks do not wait to share a commit with later acks.
    Step run_due_work(Instant now, std::size_t limit, bool commit_now);

    Result<void> close();

private:
    /// Ends all subscriptions in `durables_` together, if none has anything left to do and every
    /// replay is over. Returns whether it did.
    bool end_if_all_idle();

    std::shared_ptr<SharedFile> file_;
    /// False if no other process can reach the file, so that subscription locks are not needed.
    bool takes_locks_;
    /// True if the engine has no threads, so that this task must run the engine's background work.
    bool drives_engine_;
    LockWatch lock_watch_;
    std::vector<std::shared_ptr<DurableSource>> durables_;
    std::vector<std::shared_ptr<ReplaySource>> replays_;
};

}  // namespace streamfile::detail
