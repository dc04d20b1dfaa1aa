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
    /// The whole value of the pin's entry.
    std::string pin_value = {};
    /// Whether there is a key row or, for a subscription to one key, a start time.
    bool has_extra = false;
};

/// Sums up a subscription's waits in one key.
struct KeyWaits {
    std::uint64_t count = 0;
    /// How many of them have their bytes aside.
    std::uint64_t aside_count = 0;
    /// All lie below this sequence. It is 0 if there are none.
    Sequence end = 0;
};

struct LoadedKey {
    KeyPosition position;
    KeyWaits waits;
    StoredKey stored;
};

/// Returns the start time for a place that `Handle::resolve` returned, if it has one.
std::optional<StartTime> start_time_of(Place place);

/// One subscription in a file, with the reading and storing of its positions. The cost of storing
/// one follows what has changed in it. To change a subscription, use a `SubscriptionEdit`.
struct StoredSubscription {
    /// Decodes `value`, the subscription's entry.
    static Result<StoredSubscription> decode(Handle& handle, std::string_view name,
                                             std::string_view value);
    /// Returns nothing if the file has no subscription of this name.
    static Result<std::optional<StoredSubscription>> find(Handle& handle, std::string_view name);

    /// Returns all subscriptions of the file, sorted by name.
    static Result<std::vector<StoredSubscription>> all(Handle& handle);
    /// Returns the subscription with the value of its entry. Fails with `not_found`, and lists the
    /// names that the file has, if there is none of this name.
    static Result<std::pair<StoredSubscription, std::string>> get(Handle& handle,
                                                                  std::string_view name);

    /// Reads the position in a key. Under a pattern, a key that is new to the subscription gets the
    /// position that it starts at.
    [[nodiscard]] Result<LoadedKey> load_position(std::string_view key) const;
    /// Adds what brings the file from `stored` to the other arguments, after which `stored`
    /// describes the result. Raise `entry.serial` before this call, and store `entry` after it.
    void store_position(Commit& commit, std::string_view key, const KeyPosition& position,
                        KeyWaits waits, Sequence pin, StoredKey& stored);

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
