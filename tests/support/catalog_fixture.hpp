#pragma once

#include "engine/log/live_log.hpp"
#include "tests/support/engine_fixture.hpp"

#include <fmt/format.h>
#include <map>

namespace streamfile::testing {

/// Makes a few names fill several sorted runs, each with several levels of pages.
inline constexpr detail::Tuning small_catalog{
    .spill_names = 16, .retention_step_keys = 8, .page_bytes = 200};

using Values = std::map<std::string, std::string>;

inline Values values_of(const Store& store, std::string_view prefix = {}) {
    Values values;
    for (auto cursor = must(store.scan(prefix)); const auto found = must(cursor.next());) {
        EXPECT_TRUE(values.empty() || values.rbegin()->first < found->name);
        values.emplace(found->name, found->value);
    }
    return values;
}

inline Lines keys_of(const Store& store, std::string_view pattern = "*") {
    Lines keys;
    for (auto cursor = must(store.keys(pattern)); const auto found = must(cursor.next());) {
        keys.push_back(found->key);
    }
    return keys;
}

inline std::string numbered_key(std::size_t number) {
    return fmt::format("key.{:04}", number);
}

/// Appends a record to each of the `numbered_key`s from `first` up to `end`, a commit for each.
inline void append_to_keys(Store& store, std::size_t first, std::size_t end,
                           std::size_t size_bytes = 1) {
    for (std::size_t number = first; number < end; ++number) {
        must(store.append({.key = numbered_key(number), .payload = noise(number, size_bytes)},
                          Durability::written));
    }
}

/// The sorted runs that the store's catalog has now.
inline detail::RunList runs_of(const Store& store) {
    const auto log = must(must(detail::Access::handle(store).live())->refresh());
    const auto runs = log->inspect([](const detail::Catalog& catalog) { return catalog.runs(); });
    return runs ? *runs : detail::RunList{};
}

}  // namespace streamfile::testing
