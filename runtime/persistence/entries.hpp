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

/// A subscription's id, drawn at random when the subscription is created. If its name is removed
/// and used again, the new subscription therefore gets none of the copies that were addressed to
/// the old one.
enum class SubscriptionId : std::uint64_t {};

/// The stored state of a subscription, apart from its waiting retries.
struct SubscriptionEntry {
    SubscriptionId id{};
    std::string key;
    /// Goes up with every commit of this entry. Each such commit requires the entry to still have
    /// the value that its writer last saw. So if two processes both believe that they own the
    /// subscription, only one can write.
    std::uint64_t serial = 0;
    /// The value of `Handle::lost_entries` when the subscription last started. If the handle now
    /// reports a greater value, damage may have taken some of the subscription's state.
    std::uint64_t lost_entries = 0;
    /// Handlers have been called only for sequences below this. A clean stop sets it to 0, unless
    /// suspects from an earlier crash are still unsettled.
    Sequence delivery_limit = 0;
    /// The subscription's position: the sequences that it is done with.
    RangeSet settled;
    /// The sequences that were settled before a seek. Retry copies among them are not delivered
    /// again.
    RangeSet spent;
    /// For each suspect, how many attempts were begun after an unclean stop and never settled.
    std::map<Sequence, std::uint32_t> charges;

    bool operator==(const SubscriptionEntry&) const = default;
};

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

    bool operator==(const WaitingRetry&) const = default;
};

/// Waiting retries are stored in pages. A page is one entry, and holds up to this many retries.
inline constexpr std::size_t retries_per_page = 32;

/// The entry of a retry page is named by this prefix, followed by the page's number in decimal.
std::string retry_page_prefix(SubscriptionId id);
/// Encodes a page of waiting retries. Unused elements are left out.
std::string encode(std::span<const WaitingRetry> page);
std::optional<std::vector<WaitingRetry>> decode_retry_page(std::string_view value);

/// Returns the name of the entry that lists which sequences of the dead-letter key `key` a redrive
/// has already sent or passed over.
std::string redrive_entry_name(std::string_view key);
std::string encode_redriven(const RangeSet& done);
std::optional<RangeSet> decode_redriven(std::string_view value);

}  // namespace streamfile::detail
