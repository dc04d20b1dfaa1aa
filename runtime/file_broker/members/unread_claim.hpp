#pragma once

#include "runtime/file_broker/ledger/ledger.hpp"

#include <list>

namespace streamfile::detail {

/// The messages that a member has claimed and not yet read. If its handlers turn out to be too slow
/// for them, they are given back, so that they need not wait behind a long job. Thread-safe.
class UnreadClaim {
public:
    struct Run : KeyRun {
        /// Messages from here on have no history. See `MessageReader::Stretch`.
        Sequence plain_from = 0;
    };

    /// Replaces all runs. What is unread at `deadline` is to be given back.
    void set(std::list<Run> runs, Instant deadline);
    /// Returns the next run. Each of its messages must then be taken before it is used.
    std::optional<Run> start_next_run();
    /// Takes the messages of the present run up to this one. Returns false if it was given back.
    bool take(Sequence sequence) {
        Sequence next = next_.load(std::memory_order_relaxed);
        return next != 0 && next_.compare_exchange_strong(next, sequence + 1);
    }

    /// When `give_back_if_due` is next to be called.
    [[nodiscard]] Instant deadline() const;
    void give_back_if_due(Ledger& ledger, Instant now);

private:
    /// The first message of the present run that was not taken, or 0 if it was given back.
    std::atomic<Sequence> next_{0};

    mutable Mutex mutex_;
    KeyRun present_ SF_GUARDED_BY(mutex_);
    std::list<Run> later_ SF_GUARDED_BY(mutex_);
    Instant deadline_ SF_GUARDED_BY(mutex_) = Instant::max();
};

}  // namespace streamfile::detail
