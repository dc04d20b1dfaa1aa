#include "engine/catalog/policies.hpp"

#include "format/file/entry.hpp"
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
    if (flags > (frees_consumed | discards_unread) || max_age > longest_duration) return {};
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

std::optional<Rule> file_rule(const Catalog& catalog) {
    const auto value = catalog.entry_in_memory(entry_name(Space::policy));
    return value ? std::optional{Rule{{}, decode_policy(*value)}} : std::nullopt;
}

bool has_key_policies(const Catalog& catalog) {
    for (auto entry = catalog.entries().upper_bound(entry_name(Space::policy));
         entry != catalog.entries().end() && is_in(Space::policy, entry->first); ++entry) {
        if (entry->second) return true;
    }
    return catalog.sums().keys_with_policy > 0;
}

bool has_policies(const Catalog& catalog) {
    if (!catalog.has_met_policy()) return catalog.sums().keys_with_policy > 0;
    return catalog.entry_in_memory(entry_name(Space::policy)) || has_key_policies(catalog);
}

}  // namespace streamfile::detail
