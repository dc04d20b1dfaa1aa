#pragma once

#include <streamfile/record.hpp>

#include "runtime/persistence/entries.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace streamfile::detail {

/// A count of attempts stops at its greatest value.
inline std::uint32_t plus(std::uint32_t attempts, std::uint32_t more) {
    return attempts + std::min(more, std::numeric_limits<std::uint32_t>::max() - attempts);
}

/// A record's place in its file.
struct Origin {
    std::string_view key;
    Sequence sequence = 0;

    bool operator==(const Origin&) const = default;
};

/// What the extension of a copy or a dead letter says. Its views point into the record.
struct Lineage {
    enum class Kind : std::uint8_t {
        /// A retry copy that only `sender` is given.
        addressed_copy = 1,
        /// A retry copy under another key, for all who read that.
        open_copy = 2,
        dead_letter = 3,
    };

    Kind kind = Kind::addressed_copy;
    SubscriptionId sender{};
    std::string_view sender_name;
    /// Deliveries so far.
    std::uint32_t attempts = 0;
    /// Where the message was first appended.
    Origin first;
    /// For a dead letter, where `sender` read it.
    Origin source;

    bool operator==(const Lineage&) const = default;
};

std::string encode(const Lineage& lineage);
/// Nothing for a plain record, and for an extension of a kind that this version does not know.
std::optional<Lineage> lineage_of(const Record& record);
/// Where the message was first appended, which for a plain record is where it is.
Origin first_origin(const Record& record);

}  // namespace streamfile::detail
