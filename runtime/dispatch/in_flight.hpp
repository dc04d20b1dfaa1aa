#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/delivery/delivery.hpp"
#include "runtime/subscription/spec.hpp"

#include <atomic>
#include <deque>
#include <string>
#include <unordered_map>

namespace streamfile::detail {

/// The messages in flight that share a partition key.
struct Partition {
    std::string key;
    /// How many of the partition's messages are in the queue.
    std::size_t queued = 0;
    /// How many of the partition's messages have left the queue and are not yet settled. While this
    /// is above 0, the queued messages of the partition must wait.
    std::size_t taken = 0;
};

/// Counts one subscription's messages in flight against its limits, and queues those that no worker
/// has taken yet. With `Ordering::per_partition`, it holds a message back until earlier batches
/// with the same partition key are settled. Thread-safe.
class InFlight {
public:
    using Batch = std::vector<std::unique_ptr<Delivery>>;

    InFlight(const Settings& settings, std::size_t batch_size);

    [[nodiscard]] std::size_t messages() const { return messages_; }
    [[nodiscard]] bool is_full() const {
        return messages_ >= max_messages_ || bytes_ >= max_bytes_;
    }

    /// Counts a message as in flight, without queueing it.
    Hold admit(const Record& record);
    /// Stops counting a message as in flight. Queued messages of its partition may then become free
    /// to take.
    void release(const Hold& hold);

    /// Queues a delivery that owns its record.
    void push(std::unique_ptr<Delivery> delivery);
    /// Whether `take` would give a whole batch.
    [[nodiscard]] bool has_batch() const;
    /// When the oldest queued message arrived, or nothing if `take` would return no message.
    [[nodiscard]] std::optional<Instant> waiting_since() const;
    /// Takes up to one batch of the oldest messages that are not held back by their partition.
    Batch take();
    /// Takes every queued message whose sequence is `first` or later, for the caller to abandon.
    Batch take_from(Sequence first);

private:
    void mark_taken(const Batch& batch) SF_REQUIRES(mutex_);

    // These are constant after construction.
    std::size_t batch_size_;
    std::size_t max_messages_;
    std::size_t max_bytes_;
    Ordering ordering_;

    // These are atomic, so that counting a message that bypasses the queue needs no lock.
    std::atomic<std::size_t> messages_{0};
    std::atomic<std::size_t> bytes_{0};

    mutable Mutex mutex_;
    std::deque<std::unique_ptr<Delivery>> queue_ SF_GUARDED_BY(mutex_);
    /// How many queued messages are not held back by their partition.
    std::size_t available_ SF_GUARDED_BY(mutex_) = 0;
    std::unordered_map<std::string, Partition> partitions_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
