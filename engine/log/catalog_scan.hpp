#pragma once

#include "engine/catalog/run_cursor.hpp"
#include "engine/log/log.hpp"

#include <functional>

namespace streamfile::detail {

struct OwnedEntry {
    std::string name;
    std::string value;
};

/// Goes through the keys or the entries of a log's catalog in order of name. Use it as `KeyScan` or
/// `EntryScan`. `Recent` is the form that a name has in memory, and `Item` is what the scan
/// returns.
///
/// A scan shows the catalog as it was at the first `next`. But it goes on from a later moment if
/// retention frees the pages that it needs, and after each share of a format 1 file's many keys.
/// Only one thread may use it at a time.
template <class Recent, class Item>
class CatalogScan {
public:
    /// Lists the keys, or the entries, that start with `prefix` and are greater than `after`.
    CatalogScan(Log& log, std::string_view prefix, std::string_view after = {});

    /// Makes the scan copy entries from memory a few at a time, which is cheaper if it ends early.
    /// It then goes on from a later moment after each share.
    void copy_in_shares() { share_ = 16; }
    /// Returns the next item, which is valid until the next call, or null after the last. It fails
    /// with `damaged` once for each damaged page, and the next call goes on.
    Result<Item*> next();
    /// Makes the scan go on in the successor of its log.
    void move_to(Log& successor) {
        log_ = &successor;
        must_restart_ = true;
    }
    /// After `damaged`, the page that is damaged.
    [[nodiscard]] const LostPage& lost_page() const { return lost_page_; }

private:
    /// Takes the catalog's present runs, and copies from its memory what follows `after_`.
    void restart();
    /// Makes `stored_` stand at the first name that was not yet returned, or resets it at the end.
    Result<void> advance_stored();
    /// Sets `item_` from what memory and the runs have for the name `after_`. Returns false if
    /// there is nothing to list for it.
    Result<bool> combine(Recent* recent, std::optional<std::string_view> stored);

    Log* log_;
    /// These names are the ones in the sorted runs, with their first byte.
    std::string prefix_;
    std::string after_;

    bool must_restart_ = true;
    /// The most entries that the next `restart` copies.
    std::size_t share_ = max_number;
    /// The copies from memory, with the greatest name first.
    std::vector<std::pair<std::string, Recent>> recent_;
    /// Whether memory has further names, which were not copied.
    bool has_more_recent_ = false;
    SharedRuns runs_;
    std::optional<MergedCursor> stored_;
    bool must_advance_stored_ = true;
    bool has_met_damage_ = false;
    LostPage lost_page_;
    Item item_;
};

/// Lists the rows of keys, including some that are not in use.
using KeyScan = CatalogScan<KeyState, KeyRow>;
using EntryScan = CatalogScan<std::optional<std::string>, OwnedEntry>;

/// Calls `visit` for each key that starts with `prefix`, and has been used or has lost its row.
/// Damaged pages are passed over, and the result has an error for each.
Result<std::vector<Error>> for_each_key(Log& log,
                                        const std::function<Result<void>(const KeyRow&)>& visit,
                                        std::string_view prefix = {});

/// Calls `visit` for each entry whose name starts with `prefix`. Fails at the first damaged page.
Result<void> for_each_entry(Log& log, std::string_view prefix,
                            const std::function<Result<void>(const OwnedEntry&)>& visit);

}  // namespace streamfile::detail
