#pragma once

#include <streamfile/duration.hpp>
#include "format/file/entry.hpp"
#include "format/file/frame.hpp"

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <string_view>

// The entries that can expire: users' values, idempotency keys and the value lock.
namespace streamfile::detail {

struct StoredValue {
    std::string_view bytes;
    /// How long the value lives, or 0 if it does not expire.
    std::chrono::milliseconds lifetime{0};
    /// The time of the commit that set the value. It is stored only with a lifetime.
    Timestamp set_at{};

    [[nodiscard]] std::optional<Timestamp> expiry() const;
    /// Whether the value counts at this time. It does not if it was set more than its lifetime in
    /// the future, so that a clock which was wrong then cannot make it live for ever.
    [[nodiscard]] bool is_live(Timestamp now) const;
};

std::string encode_value(const StoredValue& value);
/// Returns nothing if the value is malformed.
std::optional<StoredValue> decode_value(std::string_view encoded);
/// Returns the decoded value, unless there is none or it is not live.
std::optional<StoredValue> live_value(std::optional<std::string_view> encoded, Timestamp now);
/// Changes the `set_at` of an encoded value.
void stamp_value(std::string& encoded, Timestamp now);

/// Whether the entry is of a kind that can expire.
constexpr bool can_expire(std::string_view entry_name) {
    return is_in(Space::value, entry_name) || is_in(Space::idempotency, entry_name) ||
           entry_name == value_lock_name;
}
/// Returns the entry's value, or nothing if it has expired, so that it need not be written again.
std::optional<std::string_view> unless_expired(const Entry& entry, Timestamp now);

/// Encodes the bytes of a value lock on all names that start with one of `prefixes`. `holder` is
/// a random number, which tells this lock from others on the same names.
std::string encode_locked_names(std::uint64_t holder, const std::set<std::string>& prefixes);
/// Whether the value lock with these bytes covers the value of this name.
bool is_locked(std::string_view locked_names, std::string_view name);

/// Sums up a list of values, so that a change to any of them, or to the list, shows.
class ValueDigest {
public:
    void add(std::string_view name, std::string_view value);
    [[nodiscard]] std::string encoded() const;

private:
    std::uint64_t sum_ = 0;
};

/// The name of the entry that remembers which record of `key` had this idempotency key.
std::string idempotency_name(std::string_view key, std::string_view idempotency_key);

}  // namespace streamfile::detail
