#pragma once

#include <streamfile/context.hpp>
#include <streamfile/file_broker.hpp>

#include "engine/store/handle.hpp"
#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/file_broker/file_monitor.hpp"

#include <atomic>
#include <vector>

namespace streamfile::detail {

/// What the subscriptions of one file broker have in common. Thread-safe once they are all made.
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
    /// For the committer.
    [[nodiscard]] FileMonitor& monitor() { return monitor_; }

    /// Has `wakeup` rung when the file changes.
    Result<void> follow(std::shared_ptr<Wakeup> wakeup);
    /// Every idle subscription sleeps on this itself, so that an append wakes it with no thread in
    /// between. Whichever drains it rings them all.
    [[nodiscard]] std::vector<Input> changes();

    /// Whether subscriptions that have nothing left to do are to end.
    [[nodiscard]] bool is_ending() const;
    [[nodiscard]] MessageId id_of(const Record& record) const;
    /// After a failed sync the engine's errors say `io`, though trying again is of no use.
    [[nodiscard]] Error classify(Error error) const;

    /// The budget for the payloads of waiting retries.
    [[nodiscard]] bool reserve_payload(std::size_t bytes);
    void return_payload(std::size_t bytes) { payload_bytes_left_ += bytes; }

private:
    void drain_changes();

    Store store_;
    Until until_;
    Environment environment_;
    std::shared_ptr<Control> control_;
    std::string file_id_;
    std::shared_ptr<Wakeup> committer_wakeup_ = std::make_shared<Wakeup>();

    std::atomic<std::size_t> payload_bytes_left_;
    FileMonitor monitor_{handle(), control_, committer_wakeup_};

    /// Serialises the calls of `watch_->wait`, which is for one thread at a time.
    Mutex drain_mutex_;

    // These are constant once all subscriptions are made.
    std::shared_ptr<Watch> watch_;
    std::vector<std::shared_ptr<Wakeup>> followers_;
};

}  // namespace streamfile::detail
