#pragma once

#include <streamfile/context.hpp>
#include <streamfile/file_broker.hpp>

#include "engine/share/topic_watch.hpp"
#include "engine/store/handle.hpp"
#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/file_broker/file_monitor.hpp"

#include <atomic>
#include <vector>

namespace streamfile::detail {

/// What the subscriptions of one file broker share. Thread-safe once all of them are made.
class SharedFile {
public:
    SharedFile(Store store, const FileBrokerOptions& options, const AppEnvironment& environment);

    [[nodiscard]] Store& store() { return store_; }
    [[nodiscard]] Handle& handle() const { return Access::handle(store_); }
    [[nodiscard]] Clock& clock() const { return *environment_.clock; }
    [[nodiscard]] Result<std::uint64_t> random() const { return environment_.disk->random(); }
    [[nodiscard]] Control& control() const { return *control_; }
    [[nodiscard]] const std::shared_ptr<Wakeup>& committer_wakeup() const {
        return committer_wakeup_;
    }
    /// Only the committer may step or close the monitor.
    [[nodiscard]] FileMonitor& monitor() { return monitor_; }

    /// Makes every change to `topics`, or to the file as a whole, notify `wakeup`. Call it only
    /// while subscriptions are being made.
    Result<void> follow(std::shared_ptr<Wakeup> wakeup, Topics topics);
    /// The input that becomes readable when the file changes. Every idle subscription waits on it
    /// directly, so that an append wakes it with no thread in between. The subscription that drains
    /// the input wakes all the others.
    [[nodiscard]] std::vector<Input> changes();

    /// Whether the subscriptions should end once they have nothing left to do.
    [[nodiscard]] bool is_ending() const;
    [[nodiscard]] Result<MessageId> id_of(const Record& record) const;
    /// Returns `error`, with the code changed to `outcome_unknown` if a sync of the file has
    /// failed. The engine's own code after a failed sync is `io`, which would make a subscription
    /// keep trying a commit that can never succeed.
    [[nodiscard]] Error classify(Error error) const;

    /// Takes bytes from the memory budget for the records of waiting retries. Returns false if too
    /// few are left.
    [[nodiscard]] bool reserve_payload(std::size_t bytes);
    void return_payload(std::size_t bytes) { payload_bytes_left_ += bytes; }

private:
    void drain_changes();

    // These are constant after construction.
    Store store_;
    Until until_;
    Environment environment_;
    std::shared_ptr<Control> control_;
    std::shared_ptr<Wakeup> committer_wakeup_ = std::make_shared<Wakeup>();

    std::atomic<std::size_t> payload_bytes_left_;
    /// Belongs to the committer. Other threads call only `note_change`, which is thread-safe.
    FileMonitor monitor_{handle(), control_, committer_wakeup_};

    /// Serialises the calls of `watch_->wait`, which is for one thread at a time.
    Mutex drain_mutex_;

    // These are constant once all subscriptions are made.
    std::shared_ptr<TopicWatch> watch_;
    std::vector<std::shared_ptr<const Topics>> topics_;
    std::vector<std::shared_ptr<Wakeup>> followers_;
};

}  // namespace streamfile::detail
