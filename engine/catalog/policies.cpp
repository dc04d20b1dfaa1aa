#include "engine/catalog/policies.hpp"

#include "format/file/retention_entry.hpp"
#include "format/text/name.hpp"

#include <fmt/format.h>

namespace streamfile::detail {
namespace {

constexpr std::uint64_t frees_consumed = 1;
constexpr std::uint64_t discards_unread = 2;

}  // namespace

std::string encode_policy(const Retention& policy) {
    return encode_numbers(
        {policy.max_bytes.value_or(0),
         static_cast<std::uint64_t>(policy.max_age.value_or(std::chrono::milliseconds{0}).count()),
         (policy.consumed ? frees_consumed : 0) | (policy.discard_unread ? discards_unread : 0)});
}

Retention decode_policy(std::string_view value) {
    const auto [max_bytes, max_age_ms, flags] =
        decode_numbers<3>(value).value_or(std::array<std::uint64_t, 3>{});
    const std::chrono::milliseconds max_age{max_age_ms};
    if (flags > (frees_consumed | discards_unread) || max_age > longest_age) return {};
    Retention policy{.consumed = (flags & frees_consumed) != 0,
                     .discard_unread = (flags & discards_unread) != 0};
    if (max_bytes > 0) policy.max_bytes = max_bytes;
    if (max_age_ms > 0) policy.max_age = max_age;
    return policy;
}

std::string PolicyChange::entry_name() const {
    return detail::entry_name(Space::policy, scope);
}

std::optional<std::string> PolicyChange::entry_value() const {
    // A file-wide policy that keeps everything is the same as none, so its entry is erased. A key's
    // own policy is stored even if it keeps everything, because it exempts the key from the file's.
    if (!policy || (scope.empty() && *policy == Retention{})) return std::nullopt;
    return encode_policy(*policy);
}

std::string describe_scope(const Rule& rule, const std::filesystem::path& file) {
    if (rule.scope.empty()) return file.native();
    return fmt::format("key {} of {}", detail::quoted(rule.scope), file.native());
}

std::size_t block_bytes_under(const std::optional<Rule>& rule) {
    if (!rule || !rule->policy.max_bytes) return block_target_bytes;
    return std::min<std::uint64_t>(block_target_bytes, *rule->policy.max_bytes / limit_shares);
}

bool has_policies(const Catalog& catalog) {
    const auto first = catalog.entries().lower_bound(entry_name(Space::policy));
    return first != catalog.entries().end() && is_in(Space::policy, first->first);
}

std::optional<std::chrono::milliseconds> shortest_age(const Catalog& catalog) {
    std::optional<std::chrono::milliseconds> shortest;
    for (const auto& entry : catalog.entries(entry_name(Space::policy))) {
        const std::optional<std::chrono::milliseconds> age = decode_policy(entry.second).max_age;
        if (age) shortest = std::min(shortest.value_or(*age), *age);
    }
    return shortest;
}

std::vector<Rule> all_rules(const Catalog& catalog) {
    std::vector<Rule> rules;
    for (const auto& [name, value] : catalog.entries(entry_name(Space::policy))) {
        rules.push_back({name.substr(1), decode_policy(value)});
    }
    return rules;
}

std::optional<Rule> rule_for(const Catalog& catalog, std::string_view key) {
    if (const auto own = catalog.entry(entry_name(Space::policy, key))) {
        return Rule{std::string{key}, decode_policy(*own)};
    }
    const auto shared = catalog.entry(entry_name(Space::policy));
    if (!shared || catalog.entry(entry_name(Space::exempt, key))) return std::nullopt;
    return Rule{{}, decode_policy(*shared)};
}

std::uint64_t bytes_under(const Catalog& catalog, const Rule& rule) {
    if (rule.scope.empty()) return catalog.sums().shared_bytes;
    const KeyState* key = catalog.find(rule.scope);
    return key == nullptr ? 0 : key->row.held.stored_bytes;
}

std::vector<const KeyState*> keys_under(const Catalog& catalog, const Rule& rule) {
    std::vector<const KeyState*> keys;
    if (rule.scope.empty()) {
        for (const KeyState& key : catalog.keys()) {
            if (!key.is_exempt) keys.push_back(&key);
        }
    } else if (const KeyState* key = catalog.find(rule.scope)) {
        keys.push_back(key);
    }
    return keys;
}

std::optional<Pin> lowest_pin(const Catalog& catalog, std::string_view key) {
    const std::string prefix = pin_name(key, {});
    std::optional<Pin> lowest;
    for (const auto& [name, value] : catalog.entries(prefix)) {
        const Pin pin{decode_pin(value), std::string_view{name}.substr(prefix.size())};
        if (!lowest || pin.sequence < lowest->sequence) lowest = pin;
    }
    return lowest;
}

}  // namespace streamfile::detail
