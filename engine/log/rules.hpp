#pragma once

#include "engine/catalog/policies.hpp"
#include "engine/log/log.hpp"

// Looks up the policies of retention in a log's catalog.
namespace streamfile::detail {

/// The file's rule, if it has one, and then the rules of single keys.
Result<std::vector<Rule>> all_rules(Log& log);
/// The least `max_age` of any policy.
Result<std::optional<std::chrono::milliseconds>> shortest_age(Log& log);
/// Returns the rule that covers the key, or nothing if none does. The key need not be in use.
Result<std::optional<Rule>> rule_for(Log& log, std::string_view key);
/// The stored bytes that count towards the rule's `max_bytes`.
Result<std::uint64_t> bytes_under(Log& log, const Rule& rule);
/// How many more bytes the rule's `max_bytes` allows.
Result<std::uint64_t> room_under(Log& log, const Rule& rule);

}  // namespace streamfile::detail
