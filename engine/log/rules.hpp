#pragma once

#include "engine/catalog/policies.hpp"
#include "engine/log/log.hpp"

#include <map>

// Looks up the policies and pins of retention in a log's catalog.
namespace streamfile::detail {

/// The file's rule, if it has one, and then the rules of single keys.
Result<std::vector<Rule>> all_rules(Log& log);
/// The least `max_age` of any policy.
Result<std::optional<std::chrono::milliseconds>> shortest_age(Log& log);
/// Returns the rule that covers the key, or nothing if none does. The key need not be in use.
Result<std::optional<Rule>> rule_for(Log& log, std::string_view key);
/// The stored bytes that count towards the rule's `max_bytes`.
Result<std::uint64_t> bytes_under(Log& log, const Rule& rule);

struct Pin {
    Sequence sequence = 0;
    std::string subscription;
};

/// For each key that has a pin, the one with the lowest sequence.
using LowestPins = std::map<std::string, Pin, std::less<>>;
Result<LowestPins> lowest_pins(Log& log);

}  // namespace streamfile::detail
