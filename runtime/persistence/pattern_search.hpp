#pragma once

#include "engine/log/live_scan.hpp"
#include "engine/read/block_walk.hpp"
#include "runtime/persistence/stored_subscription.hpp"

#include <utility>

namespace streamfile::detail {

/// Finds the keys in which a subscription to a pattern may have unsettled records, in constant
/// memory. First come the keys that have a row. Then come the matching blocks after the stored
/// place, in the order of the file. Where those would cost more to go through than all keys, or
/// where the file has a hole, it goes through the keys instead. One thread at a time.
class PatternSearch {
public:
    /// The records of a key from `first` up to `end`. Both are 0 for a key that has a row, which
    /// itself says how far the key is to be read.
    struct Found {
        /// Valid until the next search.
        std::string_view key;
        Sequence first = 0;
        Sequence end = 0;
        /// Whether these records are the block that `walk` is at.
        bool is_block = false;
    };

    PatternSearch(std::shared_ptr<LiveLog> live, const StoredSubscription& subscription);

    /// Returns nothing at the end of the file, and may be called again later. If damage has taken
    /// keys or records that it cannot name, it fails once with `damaged`, and can then go on.
    Result<std::optional<Found>> next();
    /// All matching blocks before this place have been found.
    [[nodiscard]] WalkPlace place() const { return keys_ ? place_before_keys_ : walk_.place(); }
    /// Makes the keys that have a row come again, before the search goes on from its place.
    void restart_rows() { rows_.emplace(live_, row_prefix_); }
    /// Whether it has passed frames that were freed, since the last call that returned true.
    bool take_gap() { return std::exchange(has_gap_, false); }
    /// Says that the frames from `from` up to `to` hold no matching block.
    void skip(WalkPlace from, WalkPlace to);
    [[nodiscard]] BlockWalk& walk() { return walk_; }

private:
    Result<std::optional<Found>> next_key();
    /// Whether the frames that are left cost more to go through than the keys.
    [[nodiscard]] bool is_far_behind() const;
    void start_on_keys();

    std::shared_ptr<LiveLog> live_;
    KeyFilter filter_;
    std::string row_prefix_;
    std::optional<LiveScan<EntryScan>> rows_;
    std::optional<LiveScan<KeyScan>> keys_;
    WalkPlace place_before_keys_;
    BlockWalk walk_;
    /// Whether the walk has reached its end, or has not begun.
    bool must_refresh_ = true;
    bool has_gap_ = false;
};

}  // namespace streamfile::detail
