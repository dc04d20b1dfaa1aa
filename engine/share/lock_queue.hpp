#pragma once

#include "engine/share/shared_page.hpp"

#include <memory>

// The queue of writers that wait for the write lock. It decides only who is woken to try the lock,
// so no state of it can let two writers in, or keep one out for long.
namespace streamfile::detail {

/// The number of writers that wait, including any that have stopped or died since their last call.
[[nodiscard]] std::size_t queue_length(const SharedPage& page);

/// Wakes the writer that has waited longest, after the write lock was released. It passes over
/// those that are not asleep, and so over all that are stopped or dead.
void call_next_writer(const SharedPage& page);

/// A writer's place in the queue, which it keeps until this is destroyed.
class QueuePlace {
public:
    explicit QueuePlace(std::shared_ptr<SharedPage> page);
    QueuePlace(const QueuePlace&) = delete;
    QueuePlace& operator=(const QueuePlace&) = delete;
    ~QueuePlace() { word() = 0; }

    [[nodiscard]] std::uint32_t ticket() const { return ticket_; }
    /// Whether no writer waits that has come earlier.
    [[nodiscard]] bool is_first() const;
    /// Sleeps until this writer is called, or the deadline. Returns whether it was called. If so,
    /// it must try the lock, and is called again if that fails.
    Result<bool> sleep(Instant deadline) const;

private:
    [[nodiscard]] SharedPage::Word& word() const;

    std::shared_ptr<SharedPage> page_;
    std::uint32_t ticket_;
};

}  // namespace streamfile::detail
