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
    /// Goes up with every change to the subscription. Each commit of such a change requires this
    /// entry to still have the value that its writer last saw.
    std::uint64_t serial = 0;
    /// The value of `Handle::lost_entries` when the subscription last started. If the handle now
    /// reports a greater value, damage may have taken some of the subscription's state.
    std::uint64_t lost_entries = 0;
    /// For a key: the part of the position that has no entry of its own. See `load_position`.
    KeyPosition position = {};
    /// Set for a pattern.
    std::optional<PatternPosition> pattern = {};

    // In format 1 the remaining fields are 0. There, any change by another process ends a run.

    /// The value of `owner` while the subscription is shared.
    static constexpr std::uint64_t members = 1;
    /// Changes when a process takes the subscription over, which fences off the one that had it.
    std::uint64_t owner = 0;
    /// How often an operator has moved it, and how often one has changed its waits.
    std::uint64_t moves = 0;
    std::uint64_t wait_edits = 0;
    bool is_paused = false;

    /// The `owner` that stands for the process that has made the commit with this serial.
    static constexpr std::uint64_t owner_at(std::uint64_t serial) { return members + serial; }
    /// An entry from format 1 names no owner, and belongs to the process that wrote it last.
    [[nodiscard]] std::uint64_t owner_or_writer() const {
        return owner != 0 ? owner : owner_at(serial);
    }

    bool operator==(const SubscriptionEntry&) const = default;
};

/// The kinds of entry that a subscription may have many of.
enum class EntryKind : std::uint8_t {
    /// A page of waiting retries, as release 1.0 has it.
    retry_page,
    /// The position in one key of a pattern, where a pin alone cannot tell it.
    key_row,
    /// A `RangeSet::Page` of the settled sequences.
    settled_page,
    /// A page of waits.
    wait,
    /// An entry of the index of those pages by due time.
    due,
    /// Why a waiting message's last attempt has failed.
    error,
    /// The record of a waiting message, which retention is free to remove from its key.
    aside,
    /// The `WorkClaim` of a member of a shared subscription.
    claim,
};

/// The kinds of entry that a subscription has at most one of, under its name.
enum class NamedKind : std::uint8_t {
    /// The start time of a subscription to one key.
    start,
    /// The count of runs in a row in which a suspect could not stay alone.
    lapses,
    /// The `WaitSummary`.
    waiting,
    /// The `WokenLog` of a shared subscription.
    woken,
    /// The deliveries that count against the `rate_limit` of a shared subscription.
    rate,
};
std::string entry_name(NamedKind kind, std::string_view subscription);

/// What the names of a subscription's entries of one kind start with.
std::string entry_prefix(EntryKind kind, SubscriptionId id);
/// The same for those of one key. A number follows, in 15 hexadecimal digits.
std::string entry_prefix(EntryKind kind, SubscriptionId id, std::string_view key);
std::string entry_name(EntryKind kind, SubscriptionId id, std::string_view key,
                       std::uint64_t number);
/// These two add the number at the end of such a name, and read it.
std::string with_number(std::string prefix, std::uint64_t number);
std::optional<std::uint64_t> number_of_entry(std::string_view name);

std::string encode_key_position(const KeyPosition& position);
std::optional<KeyPosition> decode_key_position(std::string_view value);

/// Returns the name of a subscription's entry or, with no `name`, the prefix of all such entries.
std::string subscription_entry_name(std::string_view name = {});
std::string encode(const SubscriptionEntry& entry);
std::optional<SubscriptionEntry> decode_subscription(std::string_view value);
/// Returns the error for a subscription of which some entry does not decode.
tl::unexpected<Error> malformed_subscription(const std::filesystem::path& file,
                                             std::string_view name);

/// Returns the name of the entry that lists which sequences of the dead-letter key `key` a redrive
/// has already sent or passed over.
std::string redrive_entry_name(std::string_view key);
std::string encode_redriven(const RangeSet& done);
std::optional<RangeSet> decode_redriven(std::string_view value);

}  // namespace streamfile::detail
