#pragma once

#include "runtime/file_broker/ledger/ledger.hpp"
#include "runtime/persistence/key_reader.hpp"

namespace streamfile::detail {

/// Ends the waits of a subscription that have fallen due. For a retry it appends a copy. Any other
/// message is woken, and so is a retry whose copy would pass a byte limit. One thread at a time.
class Waker {
public:
    /// The arguments must outlive the waker.
    Waker(SharedFile& file, const Settings& settings, Status& status)
        : file_(file), settings_(settings), status_(status), reader_(file.store()) {}

    /// Makes one commit, and returns how many waits it has ended. An error is that of the commit.
    /// A record that cannot be read is logged, or stops the subscription.
    Result<std::size_t> wake_due(Ledger& ledger);
    /// Frees the buffers.
    void rest() { reader_.rest(); }

private:
    struct Round;

    Result<void> end_waits(SubscriptionEdit& edit, Commit& commit, PayloadCache& payloads,
                           Round& round);

    SharedFile& file_;
    const Settings& settings_;
    Status& status_;
    KeyReader reader_;
};

}  // namespace streamfile::detail
