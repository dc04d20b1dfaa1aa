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
    std::size_t queued = 0;
    std::size_t taken = 0;
};

/// The messages of one subscription that are read and not settled, and the queue of those that no
/// worker has taken. Keeps them bounded, and in order within a partition. Thread-safe.
class InFlight {
public:
    using Batch = std::vector<std::unique_ptr<Delivery>>;

    InFlight(const Settings& settings, std::size_t batch_size);

    [[nodiscard]] std::size_t messages() const { return messages_; }
    [[nodiscard]] bool is_full() const {
        return messages_ >= max_messages_ || bytes_ >= max_bytes_;
    }

    /// Counts a message that does not go through the queue.
    Hold admit(const Record& record);
    void release(const Hold& hold);

    /// Queues a delivery that owns its record.
    void push(std::unique_ptr<Delivery> delivery);
    /// Whether `take` would give a whole batch.
    [[nodiscard]] bool has_batch() const;
    /// When the oldest in the queue arrived, unless `take` would give nothing.
    [[nodiscard]] std::optional<Instant> waiting_since() const;
    /// The oldest messages that wait for no other, up to a batch of them.
    Batch take();
    /// All in the queue from this sequence on, in order to abandon them.
    Batch take_from(Sequence first);

private:
    void mark_taken(const Batch& batch) SF_REQUIRES(mutex_);

    std::size_t batch_size_;
    std::size_t max_messages_;
    std::size_t max_bytes_;
    Ordering ordering_;

    std::atomic<std::size_t> messages_{0};
    std::atomic<std::size_t> bytes_{0};

    mutable Mutex mutex_;
    std::deque<std::unique_ptr<Delivery>> queue_ SF_GUARDED_BY(mutex_);
    /// How many in the queue belong to no partition of which a message is taken.
    std::size_t available_ SF_GUARDED_BY(mutex_) = 0;
    std::unordered_map<std::string, Partition> partitions_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
