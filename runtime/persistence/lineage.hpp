#pragma once

#include <streamfile/record.hpp>

#include "runtime/persistence/entries.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace streamfile::detail {

/// Adds two counts of attempts, and saturates instead of overflowing.
inline std::uint32_t saturating_add(std::uint32_t attempts, std::uint32_t more) {
    return attempts + std::min(more, std::numeric_limits<std::uint32_t>::max() - attempts);
}

/// The key and the sequence that identify a record within its file.
struct Origin {
    std::string_view key;
    Sequence sequence = 0;

    bool operator==(const Origin&) const = default;
};

/// Where a retry copy or a dead letter came from, as stored in the record's extension. The views
/// point into the record.
struct Lineage {
    enum class Kind : std::uint8_t {
        /// A retry copy that is delivered only to `sender`.
        addressed_copy = 1,
        /// A retry copy under another key, delivered to every subscription of that key.
        open_copy = 2,
        dead_letter = 3,
    };

    Kind kind = Kind::addressed_copy;
    /// The subscription that retried the message or gave it up.
    SubscriptionId sender{};
    std::string_view sender_name;
    /// How many times the message has been delivered.
    std::uint32_t attempts = 0;
    /// Where the message was first appended.
    Origin first;
    /// Only for a dead letter: the key that `sender` was reading, and the message's sequence there.
    /// If the message was first appended under that key, this equals `first`.
    Origin source;

    bool operator==(const Lineage&) const = default;
};

std::string encode(const Lineage& lineage);
/// Decodes the lineage in a record's extension. Returns nothing for a plain record, or for an
/// extension of a kind that this version does not know.
std::optional<Lineage> lineage_of(const Record& record);
/// Returns where the message was first appended. For a record that is neither a copy nor a dead
/// letter, that is its own key and sequence.
Origin first_origin(const Record& record);

}  // namespace streamfile::detail
