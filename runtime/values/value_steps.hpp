#pragma once

#include "engine/batch/commit.hpp"

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace streamfile::detail {

/// One thing that a handler did with the file's values, through the context of one message.
struct ValueStep {
    enum class Kind : std::uint8_t {
        /// It got `value` from the file.
        read,
        /// It got `value` from a change that the same call had made for another message.
        read_of_change,
        /// It scanned the file for the prefix `name`. `value` is the `ValueDigest` of what it
        /// found.
        listing,
        /// It set the value, or erased it if there is no `value`.
        change,
    };

    Kind kind = Kind::read;
    /// Counts the steps of one call of the handler, over all its messages.
    std::uint64_t number = 0;
    std::string name;
    std::optional<std::string> value;
    std::optional<std::chrono::nanoseconds> lifetime = {};
};

using ValueSteps = std::vector<ValueStep>;

/// The steps of a message that is being settled, and whether its outcome keeps its changes.
struct SettledSteps {
    std::span<const ValueStep> steps;
    bool keeps_changes = false;
    bool is_retried = false;
};

/// Makes `commit` require all that the messages of one call have read, and adds the changes that
/// are kept. Returns false if one message has read another's change that is not kept. The outcomes
/// then rest on a state that will never exist, and the commit must not be made.
[[nodiscard]] bool add_steps(std::span<const SettledSteps> messages, Commit& commit);

}  // namespace streamfile::detail
