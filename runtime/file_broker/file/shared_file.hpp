#pragma once

#include <streamfile/context.hpp>
#include <streamfile/file_broker.hpp>

#include "engine/store/handle.hpp"
#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"

#include <atomic>
#include <vector>

namespace streamfile::detail {

/// What the subscriptions of one file broker share. Thread-safe.
class SharedFile {
public:
    SharedFile(Store store, const FileBrokerOptions& options, const AppEnvironment& environment);

    [[nodiscard]] Store& store() { return store_; }
    [[nodiscard]] Handle& handle() const { return Access::handle(store_); }
    [[nodiscard]] Clock& clock() const { return *environment_.clock; }
    [[nodiscard]] Result<std::uint64_t> random() const { return environment_.disk->random(); }
    [[nodiscard]] Control& control() const { return *control_; }
    /// The wakeup of the file's `Supervisor`.
    [[nodiscard]] const std::shared_ptr<Wakeup>& supervisor() const { return supervisor_; }

    /// Whether the subscriptions should end once they have nothing left to do.
    [[nodiscard]] bool is_ending() const;
    /// Call this when a subscription may have run out of work.
    void note_progress() const {
        if (is_ending()) supervisor_->notify();
    }

    [[nodiscard]] Result<MessageId> id_of(const Record& record) const;
    /// Returns `error`, with the code changed to `outcome_unknown` if a sync of the file has
    /// failed. The engine's own code after a failed sync is `io`, which would make a subscription
    /// keep trying a commit that can never succeed.
    [[nodiscard]] Error classify(Error error) const;

    /// Held while settlements are committed, so that each ledger's reach the file in order.
    [[nodiscard]] Mutex& commit_mutex() const { return handle().turn_mutex(); }
    /// How long a member of a shared subscription should let pass between its commits, so that it
    /// spends little of its time on them. That grows while many members wait for the write lock.
    [[nodiscard]] std::chrono::nanoseconds member_pace() const { return member_pace_; }
    /// The caller holds `commit_mutex`.
    void note_member_commit(std::chrono::nanoseconds duration);
    /// With these two, a busy ledger reuses the memory of its commits, and an idle one holds none.
    Commit take_spare_commit();
    void keep_spare_commit(Commit commit);

    /// Takes bytes from the memory budget for the records of waiting retries. Returns false if too
    /// few are left.
    [[nodiscard]] bool reserve_payload(std::size_t bytes);
    void return_payload(std::size_t bytes) { payload_bytes_left_ += bytes; }

private:
    // These are constant after construction.
    Store store_;
    Until until_;
    Environment environment_;
    std::shared_ptr<Control> control_;
    std::shared_ptr<Wakeup> supervisor_ = std::make_shared<Wakeup>();

    std::atomic<std::size_t> payload_bytes_left_;
    std::atomic<std::chrono::nanoseconds> member_pace_{};

    Mutex spare_mutex_;
    std::vector<Commit> spare_commits_ SF_GUARDED_BY(spare_mutex_);
};

}  // namespace streamfile::detail
