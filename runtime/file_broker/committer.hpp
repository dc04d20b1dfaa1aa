#pragma once

#include "runtime/file_broker/durable_source.hpp"
#include "runtime/file_broker/replay_source.hpp"

namespace streamfile::detail {

/// Does for the subscriptions of one file all that must not wait for a handler: it commits their
/// settlements, fires their retries, takes over from a dead owner, and ends them.
class Committer final : public Task {
public:
    Committer(std::shared_ptr<SharedFile> file, const AppEnvironment& environment);

    Result<std::shared_ptr<Source>> add(const Settings& settings, std::shared_ptr<Status> status);

    Step step(Instant now, std::size_t limit) override { return run_due_work(now, limit, false); }
    [[nodiscard]] std::vector<Input> inputs() override;
    /// With `hurry`, whatever is settled is committed now.
    Step run_due_work(Instant now, std::size_t limit, bool hurry);

    Result<void> close();

private:
    bool end_if_all_rest();

    std::shared_ptr<SharedFile> file_;
    bool takes_locks_;
    bool drives_engine_;
    LockWatch lock_watch_;
    std::vector<std::shared_ptr<DurableSource>> durables_;
    std::vector<std::shared_ptr<ReplaySource>> replays_;
};

}  // namespace streamfile::detail
