#pragma once

#include <streamfile/record.hpp>
#include <streamfile/subscriptions.hpp>

#include "runtime/persistence/entries.hpp"
#include "runtime/persistence/wait_clock.hpp"

// What a subscription stores of its waiting messages, as docs/format.md lays it out.
namespace streamfile::detail {

/// One message that waits for a time.
struct Wait {
    enum class Kind : std::uint8_t {
        /// The message is settled. When it falls due, a copy is appended and the wait ends.
        copy,
        /// The message counts as settled. When it falls due it is *woken*: it becomes `unsettled`.
        original,
        /// The message is unsettled, and holds its lane until it is due. The wait ends when the
        /// message is settled.
        unsettled,
    };

    Sequence sequence = 0;
    WaitTime due;
    /// How many attempts the message has used up.
    std::uint32_t attempts = 0;
    Kind kind = Kind::copy;
    WaitReason reason = WaitReason::retry;
    /// Whether it has an entry of the kind `error`.
    bool has_error = false;
    /// The size of its entry of the kind `aside`, or 0 if its record is needed where it is.
    std::uint64_t aside_bytes = 0;
    /// For a delayed message, its `deliver_at` by the wall clock.
    WaitTime deliver_at = {};
    /// The serial of the commit that has woken it, or 0.
    std::uint64_t woken_by = 0;

    bool operator==(const Wait&) const = default;
};

/// A *page* is one entry, with the waits among this many consecutive sequences of a key.
inline constexpr std::uint64_t sequences_per_wait_page = 32;

/// The waits must be those of one page, in order of sequence.
std::string encode_wait_page(std::span<const Wait> waits);
std::optional<std::vector<Wait>> decode_wait_page(std::uint64_t number, std::string_view value);

/// Names a page.
struct WaitPageId {
    std::string_view key;
    std::uint64_t number = 0;
};
/// Returns the page whose entry has this name. `prefix_bytes` is the length of what precedes the
/// key.
std::optional<WaitPageId> wait_page_named(std::string_view name, std::size_t prefix_bytes);

/// The *index* has an empty entry for each page that has a wait to end, named by when the first
/// falls due. This returns what the names of those for one time start with.
std::string due_entry_prefix(SubscriptionId id, WaitTime due);
std::string due_entry_name(SubscriptionId id, WaitTime due, WaitPageId page);
std::optional<std::pair<WaitTime, WaitPageId>> parse_due_entry_name(SubscriptionId id,
                                                                    std::string_view name);

/// Sums up a subscription's waits. It is stored while there are any.
struct WaitSummary {
    /// These two are those of the subscription's entry. Release 1.0 changes that entry and leaves
    /// the summary behind, which shows by them.
    SubscriptionId id{};
    std::uint64_t serial = 0;
    std::uint64_t count = 0;
    std::uint64_t aside_bytes = 0;
    /// No page of the index is due before this.
    WaitTime next_due = latest_wait_time;
    WaitClock::Stored clock = {};
    /// Whether waiting retries are also stored as release 1.0 reads them.
    bool is_mirrored = false;
    /// Set after the wall clock has stepped forward. The delayed messages in pages whose names
    /// follow this one may be due earlier than they say.
    std::optional<std::string> recheck_after = {};

    bool operator==(const WaitSummary&) const = default;
};

std::string encode(const WaitSummary& summary);
std::optional<WaitSummary> decode_wait_summary(std::string_view value);

}  // namespace streamfile::detail
