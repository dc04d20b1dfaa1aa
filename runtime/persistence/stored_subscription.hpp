#pragma once

#include "engine/store/handle.hpp"
#include "format/file/key_filter.hpp"
#include "runtime/persistence/entries.hpp"

namespace streamfile::detail {

/// What the file holds of a position in one key, as far as the next change must know it.
struct StoredKey {
    /// The set whose pages have entries of their own.
    RangeSet paged;
    /// 0 if the pin is yet to be written.
    Sequence pin = 0;
    /// Whether there is a key row or, for a subscription to one key, a start time.
    bool has_extra = false;
};

struct LoadedKey {
    KeyPosition position;
    StoredKey stored;
};

/// Returns the start time for a place that `Handle::resolve` returned, if it has one.
std::optional<StartTime> start_time_of(Place place);

/// One subscription in a file. This reads its entries, and adds changes of them to a commit. The
/// cost of storing a position follows what has changed in it.
struct StoredSubscription {
    /// Decodes `value`, the subscription's entry.
    static Result<StoredSubscription> decode(Handle& handle, std::string_view name,
                                             std::string_view value);
    /// Returns nothing if the file has no subscription of this name.
    static Result<std::optional<StoredSubscription>> find(Handle& handle, std::string_view name);

    /// Reads the position in a key. Under a pattern, a key that is new to the subscription gets the
    /// position that it starts at.
    [[nodiscard]] Result<LoadedKey> load_position(std::string_view key) const;
    /// Adds what brings the file from `stored` to `position`, after which `stored` describes the
    /// result. The pin also covers `oldest_retry`. Raise `entry.serial` before this call, and store
    /// `entry` after it.
    void store_position(Commit& commit, std::string_view key, const KeyPosition& position,
                        std::optional<Sequence> oldest_retry, StoredKey& stored);

    struct RetryPage {
        std::uint64_t number = 0;
        std::string_view key;
        std::span<const WaitingRetry> retries;
    };
    Result<void> for_each_retry_page(const std::function<void(const RetryPage&)>& visit) const;
    /// Returns the retries in order that wait in a key, by sequence.
    [[nodiscard]] Result<std::vector<WaitingRetry>> load_waits(std::string_view key) const;
    /// Counts the waiting retries of both kinds.
    [[nodiscard]] Result<std::uint64_t> count_waiting() const;

    [[nodiscard]] tl::unexpected<Error> malformed() const {
        return malformed_subscription(handle->path(), name);
    }

    Handle* handle = nullptr;
    std::string name;
    SubscriptionEntry entry;
    /// The keys that it reads.
    KeyFilter filter;
};

}  // namespace streamfile::detail
