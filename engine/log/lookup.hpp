#pragma once

#include "engine/log/log.hpp"
#include "format/errors/try.hpp"

#include <span>

// Looks up keys and entries in a log's catalog: first in memory, and then in the sorted runs. Pages
// are read with no lock held. If compaction has replaced the file and its pages are gone, a lookup
// fails; `LiveLog::with_current` then repeats it in the successor. Thread-safe.
namespace streamfile::detail {

/// Call this when a page of `runs` seems damaged. Returns true if the log has other runs by now,
/// because then a merge may have made the page unnecessary, and retention may have freed it.
Result<bool> have_runs_changed(Log& log, const SharedRuns& runs);

/// Decodes the value that `runs` have for a key. Without one, the key has never been used.
KeyRow row_from(const SharedRuns& runs, std::string_view key,
                std::optional<std::string_view> value);

/// Makes the row that stands in for one on a damaged page.
KeyRow lost_row(std::string_view key);

/// Reads the rows of `keys` from `runs`. A key on a damaged page gets a row that `is_lost`.
Result<std::vector<KeyRow>> read_rows(Log& log, const SharedRuns& runs,
                                      std::span<const std::string_view> keys);

/// Calls `look(catalog, row)` for each of `keys` in turn, with the rows as they all are at one
/// moment. `look` runs under the catalog's lock, and must not call the log.
template <class Look>
Result<void> look_at_keys(Log& log, std::span<const std::string_view> keys, const Look& look) {
    SharedRuns runs;
    for (std::vector<KeyRow> stored;; stored = SF_TRY(read_rows(log, runs, keys))) {
        const bool is_done = log.complete([&](Catalog& catalog) {
            const auto needs_runs = [&](std::string_view key) {
                const KeyState* state = catalog.keys().find(key);
                return state == nullptr || state->is_partial();
            };
            const bool has_stored = runs && runs == catalog.runs();
            if (!has_stored && catalog.runs() && std::ranges::any_of(keys, needs_runs)) {
                runs = catalog.runs();
                return false;
            }
            for (std::size_t index = 0; index < keys.size(); ++index) {
                const KeyState* state = catalog.keys().find(keys[index]);
                if (state != nullptr && !state->is_partial()) {
                    look(std::as_const(catalog), state->row());
                } else {
                    KeyRow row =
                        has_stored ? std::move(stored[index]) : KeyRow{std::string{keys[index]}};
                    look(std::as_const(catalog), catalog.complete(row));
                }
            }
            return true;
        });
        if (is_done) return {};
    }
}

/// Does `look_at_keys` for one key, and returns what `look` returns.
template <class Look, class Value = std::invoke_result_t<Look, const Catalog&, const KeyRow&>>
Result<Value> look_at_key(Log& log, std::string_view key, const Look& look) {
    Value value{};
    SF_TRY(look_at_keys(log, {&key, 1}, [&](const Catalog& catalog, const KeyRow& row) {
        value = look(catalog, row);
    }));
    return value;
}

/// Returns a copy of the key's row, without its lists of blocks.
Result<KeyRow> find_key(Log& log, std::string_view key);

/// Makes the `damaged` error for a key whose row `is_lost`.
tl::unexpected<Error> key_is_lost(const Log& log, std::string_view key);

/// Completes the keys that are partial now, which makes the catalog's sums and doubt exact.
Result<void> complete_keys(Log& log);

/// Returns the value of an entry, if it has one. Fails with `damaged` if it may be on a damaged
/// page.
Result<std::optional<std::string>> find_entry(Log& log, std::string_view name);

}  // namespace streamfile::detail
