#pragma once

#include "engine/write/leader.hpp"
#include "engine/write/write_queue.hpp"

#include <thread>

namespace streamfile::detail {

/// The two background threads of a writer, which sleep while nothing is due. The writing thread
/// becomes the leader for work that no producer waits for: it writes submitted commits and slots,
/// and releases an idle write lock. Syncs have a thread of their own, so that a slow sync never
/// delays the release of the lock.
class WriterThreads {
public:
    explicit WriterThreads(Leader& leader) : leader_(leader) {}

    /// Starts whichever thread is not running yet. Does nothing if `Environment::threads` is false.
    Result<void> start(WriteQueue& queue) SF_REQUIRES(queue.mutex);
    /// Ends the threads, and waits for that with the mutex released.
    void stop(WriteQueue& queue) SF_REQUIRES(queue.mutex);

    /// Does the threads' work on the calling thread. Returns when more will be due.
    Instant run_due_work(WriteQueue& queue) SF_REQUIRES(queue.mutex);

private:
    /// Sleeps until `due`, or until the alarm is set to an earlier time.
    static void sleep(WriteQueue& queue, Alarm& alarm, Instant due) SF_REQUIRES(queue.mutex);
    void run_writing(WriteQueue& queue);
    void run_syncing(WriteQueue& queue) const;
    void write_if_due(WriteQueue& queue) SF_REQUIRES(queue.mutex);
    static void sync_if_due(WriteQueue& queue) SF_REQUIRES(queue.mutex);

    Leader& leader_;
    // `WriteQueue::mutex` guards the three fields below.
    bool is_stopping_ = false;
    std::thread writing_;
    std::thread syncing_;
};

}  // namespace streamfile::detail
