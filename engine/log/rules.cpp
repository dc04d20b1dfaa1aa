#include "engine/log/rules.hpp"

#include "engine/log/catalog_scan.hpp"
#include "engine/log/lookup.hpp"

namespace streamfile::detail {

Result<std::vector<Rule>> all_rules(Log& log) {
    std::vector<Rule> rules;
    if (!log.inspect(has_key_policies)) {
        if (const std::optional<Rule> rule = log.inspect(file_rule)) rules.push_back(*rule);
        return rules;
    }
    SF_TRY(for_each_entry(log, entry_name(Space::policy), [&](const OwnedEntry& entry) {
        rules.push_back({entry.name.substr(1), decode_policy(entry.value)});
        return Result<void>{};
    }));
    return rules;
}

Result<std::optional<std::chrono::milliseconds>> shortest_age(Log& log) {
    std::optional<std::chrono::milliseconds> shortest;
    for (const Rule& rule : SF_TRY(all_rules(log))) {
        const std::optional<std::chrono::milliseconds> age = rule.policy.max_age;
        if (age) shortest = std::min(shortest.value_or(*age), *age);
    }
    return shortest;
}

Result<std::optional<Rule>> rule_for(Log& log, std::string_view key) {
    bool has_policy = false;
    std::optional<Rule> shared =
        SF_TRY(look_at_key(log, key, [&](const Catalog& catalog, const KeyRow& row) {
            has_policy = row.has_policy;
            return row.is_exempt() ? std::nullopt : file_rule(catalog);
        }));
    if (!has_policy) return shared;
    const std::optional<std::string> own = SF_TRY(find_entry(log, entry_name(Space::policy, key)));
    return Rule{std::string{key}, decode_policy(own.value_or(""))};
}

Result<std::uint64_t> bytes_under(Log& log, const Rule& rule) {
    if (!rule.scope.empty()) return SF_TRY(find_key(log, rule.scope)).held.stored_bytes;
    SF_TRY(complete_keys(log));
    return log.inspect([](const Catalog& catalog) { return catalog.sums().shared_bytes; });
}

Result<std::uint64_t> room_under(Log& log, const Rule& rule) {
    if (!rule.policy.max_bytes) return max_number;
    return excess(*rule.policy.max_bytes, SF_TRY(bytes_under(log, rule)));
}

}  // namespace streamfile::detail
