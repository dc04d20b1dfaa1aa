#pragma once

#include "engine/catalog/catalog.hpp"
#include "engine/threads/mutex.hpp"

namespace streamfile::detail {

/// Keeps the rows that were last looked up in a catalog's sorted runs. A key that is appended to is
/// looked up for its limits, for its sequence and to complete it, and this makes all but the
/// first of those cheap. Thread-safe.
class RowCache {
public:
    explicit RowCache(std::size_t capacity) : capacity_(capacity) {}

    /// Returns the row that `runs` have for the key, if it is kept.
    [[nodiscard]] std::optional<KeyRow> find(const SharedRuns& runs, std::string_view key) const {
        const Lock lock{mutex_};
        const Kept* kept = runs == runs_ ? rows_.find(key) : nullptr;
        return kept != nullptr ? std::optional{kept->row} : std::nullopt;
    }

    void keep(const SharedRuns& runs, const KeyRow& row) {
        const Lock lock{mutex_};
        if (runs != runs_ || rows_.size() >= capacity_) {
            rows_.clear();
            runs_ = runs;
        }
        if (rows_.find(row.key) == nullptr) rows_.add({row});
    }

    /// Completes those of the frame's keys that are partial, and whose rows are kept.
    void complete(Catalog& catalog, const Frame& frame) const {
        const Lock lock{mutex_};
        if (catalog.runs() != runs_) return;
        const auto complete_key = [&](std::string_view key) SF_REQUIRES(mutex_) {
            const KeyState* state = catalog.keys().find(key);
            const Kept* kept = state != nullptr && state->is_partial() ? rows_.find(key) : nullptr;
            if (kept == nullptr) return;
            KeyRow stored = kept->row;
            catalog.complete(stored);
        };
        for (const FrameBlock& block : frame.blocks) complete_key(block.key);
        for (const Entry& entry : frame.entries) {
            if (is_in(Space::floor, entry.name)) complete_key(entry.name.substr(1));
        }
    }

private:
    struct Kept {
        KeyRow row;

        friend std::string_view name_of(const Kept& kept) { return kept.row.key; }
    };

    std::size_t capacity_;
    mutable Mutex mutex_;
    SharedRuns runs_ SF_GUARDED_BY(mutex_);
    KeyTable<Kept> rows_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
