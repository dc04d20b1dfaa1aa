#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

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

/// Drawn at random when a subscription is created, so that a name used again is another addressee.
enum class SubscriptionId : std::uint64_t {};

struct SubscriptionEntry {
    SubscriptionId id{};
    std::string key;
    /// Goes up with every commit, and each commit requires the entry before it. So of two that
    /// think they own the subscription, only one can write.
    std::uint64_t serial = 0;
    /// `Handle::lost_entries` when the subscription last started.
    std::uint64_t lost_entries = 0;
    /// No handler was called for this sequence or a later one. 0 after a clean stop.
    Sequence delivery_limit = 0;
    RangeSet settled;
    /// What was settled before a seek. Retry copies in here are not delivered again.
    RangeSet spent;
    /// Attempts that were begun after an unclean stop, and not settled.
    std::map<Sequence, std::uint32_t> charges;

    bool operator==(const SubscriptionEntry&) const = default;
};

/// With no name, the prefix of all such entries.
std::string subscription_entry_name(std::string_view name = {});
std::string encode(const SubscriptionEntry& entry);
std::optional<SubscriptionEntry> decode_subscription(std::string_view value);
/// For an entry or a page of the subscription that does not decode.
tl::unexpected<Error> malformed_subscription(const std::filesystem::path& file,
                                             std::string_view name);

struct WaitingRetry {
    /// Of the record to copy. 0 marks a free slot in memory.
    Sequence sequence = 0;
    std::chrono::sys_time<std::chrono::milliseconds> due;
    /// Deliveries so far.
    std::uint32_t attempts = 0;

    bool operator==(const WaitingRetry&) const = default;
};

inline constexpr std::size_t retries_per_page = 32;

/// The name of one of a subscription's pages is this, and the page's number in decimal.
std::string retry_page_prefix(SubscriptionId id);
/// Leaves free slots out.
std::string encode(std::span<const WaitingRetry> page);
std::optional<std::vector<WaitingRetry>> decode_retry_page(std::string_view value);

/// Holds the sequences of a dead-letter key that no redrive has to look at again.
std::string redrive_entry_name(std::string_view key);
std::string encode_redriven(const RangeSet& done);
std::optional<RangeSet> decode_redriven(std::string_view value);

}  // namespace streamfile::detail
