#pragma once

#include <streamfile/maintenance.hpp>

#include "engine/catalog/catalog.hpp"

// What a catalog's entries say about retention.
namespace streamfile::detail {

inline constexpr std::chrono::milliseconds longest_age = std::chrono::years{100};
/// A limit that is reached frees this share of itself, so that it is not reached again at once.
inline constexpr std::uint64_t limit_shares = 8;
/// Records may outlive their age by this share of it.
inline constexpr int age_shares = 64;

std::string encode_policy(const Retention& policy);
/// What cannot be understood keeps everything.
Retention decode_policy(std::string_view value);

/// A new policy for one key, or with an empty `scope` for the file. No policy removes the old one.
struct PolicyChange {
    std::string scope;
    std::optional<Retention> policy;

    [[nodiscard]] std::string entry_name() const;
    [[nodiscard]] std::optional<std::string> entry_value() const;
};

/// A policy, and the keys that share its limit.
struct Rule {
    /// A key, or empty for all that are not apart.
    std::string scope;
    Retention policy;

    bool operator==(const Rule&) const = default;
};

/// For a message: the rule's key and the file, or the file alone.
std::string describe_scope(const Rule& rule, const std::filesystem::path& file);

/// The size of a key's blocks. Retention frees whole blocks, so a small limit needs small ones.
std::size_t block_bytes_under(const std::optional<Rule>& rule);

bool has_policies(const Catalog& catalog);
/// The least `max_age` of any policy.
std::optional<std::chrono::milliseconds> shortest_age(const Catalog& catalog);
std::vector<Rule> all_rules(const Catalog& catalog);
/// Nothing if no policy covers the key, which need not exist.
std::optional<Rule> rule_for(const Catalog& catalog, std::string_view key);
/// What counts towards the rule's limit.
std::uint64_t bytes_under(const Catalog& catalog, const Rule& rule);
std::vector<const KeyState*> keys_under(const Catalog& catalog, const Rule& rule);

struct Pin {
    Sequence sequence = 0;
    std::string_view owner;
};

std::optional<Pin> lowest_pin(const Catalog& catalog, std::string_view key);

}  // namespace streamfile::detail
