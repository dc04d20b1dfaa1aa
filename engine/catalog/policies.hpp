#pragma once

#include <streamfile/duration.hpp>
#include <streamfile/maintenance.hpp>

#include "engine/catalog/catalog.hpp"

// The policies of retention, as a catalog's entries store them.
namespace streamfile::detail {

/// When a policy's `max_bytes` is reached, retention frees records until there is room for another
/// `max_bytes / limit_shares`, so that the limit is not reached again at once.
inline constexpr std::uint64_t limit_shares = 8;
/// Retention may free a record up to `max_age / age_shares` after it has expired. This slack lets
/// one pass free many records, instead of a pass running each time one expires.
inline constexpr int age_shares = 64;

std::string encode_policy(const Retention& policy);
/// Decodes the value of a policy's entry. A malformed value gives the default policy, which keeps
/// everything.
Retention decode_policy(std::string_view value);

/// A change to the policy of the key `scope`, or to that of the file if `scope` is empty. An empty
/// `policy` removes the stored one.
struct PolicyChange {
    std::string scope;
    std::optional<Retention> policy;

    [[nodiscard]] std::string entry_name() const;
    /// The value to store, or nothing if the entry is to be erased.
    [[nodiscard]] std::optional<std::string> entry_value() const;
};

/// A policy together with the keys that it covers. Those keys share the policy's `max_bytes`.
struct Rule {
    /// The key that the policy is for. Empty for the file's policy, which covers all keys that are
    /// not exempt.
    std::string scope;
    Retention policy;

    bool operator==(const Rule&) const = default;
};

/// Names what the rule covers, for an error message: its key and the file, or the file alone.
std::string describe_scope(const Rule& rule, const std::filesystem::path& file);

/// The size that blocks should have under this rule. Retention frees whole blocks to meet a
/// `max_bytes`, so a small `max_bytes` needs small blocks.
std::size_t block_bytes_under(const std::optional<Rule>& rule);

/// The rule of the file's policy, if it has one.
std::optional<Rule> file_rule(const Catalog& catalog);
/// Whether some key may have a policy of its own. This can be wrongly true while the key whose
/// policy was last removed is partial.
bool has_key_policies(const Catalog& catalog);
/// Whether the file has a policy, or `has_key_policies` holds.
bool has_policies(const Catalog& catalog);

}  // namespace streamfile::detail
