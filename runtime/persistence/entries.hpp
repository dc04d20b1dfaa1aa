#pragma once

#include <streamfile/error.hpp>
#include <streamfile/position.hpp>
#include <streamfile/record.hpp>

#include "engine/read/block_walk.hpp"
#include "runtime/persistence/range_set.hpp"

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The runtime's state entries, as docs/format.md lays them out.
namespace streamfile::detail {

/// A subscription's id, drawn at random when the subscription is created. If its name is removed
/// and used again, the new subscription therefore gets none of the copies that were addressed to
/// the old one.
enum class SubscriptionId : std::uint64_t {};

/// The subscription skips records, from sequence `first` on, until one has a timestamp of `time` or
/// later. It gets this from a start, or a seek, at a time that no record has reached yet.
struct StartTime {
    Sequence first = 1;
    Timestamp time;

    bool operator==(const StartTime&) const = default;
};

/// Where a subscription stands in one key.
struct KeyPosition {
    /// Handlers have been called only for sequences below this. For a subscription to one key, a
    /// clean stop sets it to 0, unless suspects from an earlier crash are still unsettled. For one
    /// to a pattern, it is how far the subscription's walk has come in the key.
    Sequence delivery_limit = 0;
    /// The sequences that the subscription is done with.
    RangeSet settled = {};
    /// The sequences that were settled before a seek. Retry copies among them are not delivered
    /// again.
    RangeSet spent = {};
    /// For each suspect, how many attempts were begun after an unclean stop and never settled.
    std::map<Sequence, std::uint32_t> charges = {};
    std::optional<StartTime> start_time = {};

    bool operator==(const KeyPosition&) const = default;
};

/// Where a subscription to a pattern stands in the file as a whole.
struct PatternPosition {
    /// Where it starts in a key in which it has no pin.
    Position start = Position::beginning();
    /// Every unsettled record before this place is in a key that has a row, and lies below that
    /// key's delivery limit.
    WalkPlace place = {};
    /// Whether an app has started the subscription, and has not stopped it cleanly.
    bool is_running = false;

    bool operator==(const PatternPosition&) const = default;
};

/// The entry by which a subscription exists.
struct SubscriptionEntry {
    SubscriptionId id{};
    /// A key or a pattern.
    std::string key;
    /// Goes up with every commit of this entry. Each such commit requires the entry to still have
    /// the value that its writer last saw. So if two processes both believe that they own the
    /// subscription, only one can write.
    std::uint64_t serial = 0;
    /// The value of `Handle::lost_entries` when the subscription last started. If the handle now
    /// reports a greater value, damage may have taken some of the subscription's state.
    std::uint64_t lost_entries = 0;
    /// For a key: the part of the position that has no entry of its own. See `load_position`.
    KeyPosition position = {};
    /// Set for a pattern.
    std::optional<PatternPosition> pattern = {};

    bool operator==(const SubscriptionEntry&) const = default;
};

/// The kinds of entry that a subscription may have many of.
enum class EntryKind : std::uint8_t {
    /// A page of waiting retries that will become copies.
    retry_page,
    /// The position in one key of a pattern, where a pin alone cannot tell it.
    key_row,
    /// A `RangeSet::Page` of the settled sequences.
    settled_page,
    /// A retry in order, whose message stays unsettled.
    wait,
    /// Why the last attempt at a waiting retry has failed.
    error,
};

/// What the names of a subscription's entries of one kind start with.
std::string entry_prefix(EntryKind kind, SubscriptionId id);
/// The same for those of one key. A number follows, in 15 hexadecimal digits.
std::string entry_prefix(EntryKind kind, SubscriptionId id, std::string_view key);
std::string entry_name(EntryKind kind, SubscriptionId id, std::string_view key,
                       std::uint64_t number);
/// Returns the number at the end of such a name.
std::optional<std::uint64_t> number_of_entry(std::string_view name);

/// The entry that holds the start time of a subscription to one key.
std::string start_time_entry_name(std::string_view subscription);
/// The entry that counts the runs in a row in which a suspect could not stay alone.
std::string lapses_entry_name(std::string_view subscription);

std::string encode_key_row(const KeyPosition& position);
std::optional<KeyPosition> decode_key_row(std::string_view value);

/// Returns the name of a subscription's entry or, with no `name`, the prefix of all such entries.
std::string subscription_entry_name(std::string_view name = {});
std::string encode(const SubscriptionEntry& entry);
std::optional<SubscriptionEntry> decode_subscription(std::string_view value);
/// Returns the error for a subscription whose entry, or one of whose retry pages, does not decode.
tl::unexpected<Error> malformed_subscription(const std::filesystem::path& file,
                                             std::string_view name);

struct WaitingRetry {
    /// The sequence of the record that is to be delivered again. In memory, 0 marks an unused
    /// element in a page of retries.
    Sequence sequence = 0;
    std::chrono::sys_time<std::chrono::milliseconds> due;
    /// How many times the message has been delivered.
    std::uint32_t attempts = 0;
    /// Whether it may have an entry of the kind `error`. This is not stored.
    bool has_error = false;

    bool operator==(const WaitingRetry&) const = default;
};

/// Waiting retries are stored in pages. A page is one entry, and holds up to this many retries.
inline constexpr std::size_t retries_per_page = 32;

/// Returns the name of a page's entry. Under a pattern, a page is for one key, which it names.
std::string retry_page_name(const SubscriptionEntry& entry, std::uint64_t number,
                            std::string_view key);
/// Encodes a page of waiting retries. Unused elements are left out. An entry of the kind `wait`
/// holds a page of one.
std::string encode(std::span<const WaitingRetry> page);
std::optional<std::vector<WaitingRetry>> decode_retry_page(std::string_view value);

/// Returns the name of the entry that lists which sequences of the dead-letter key `key` a redrive
/// has already sent or passed over.
std::string redrive_entry_name(std::string_view key);
std::string encode_redriven(const RangeSet& done);
std::optional<RangeSet> decode_redriven(std::string_view value);

}  // namespace streamfile::detail
