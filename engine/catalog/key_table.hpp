#pragma once

#include "format/errors/assert.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <deque>
#include <string_view>
#include <utility>
#include <vector>

namespace streamfile::detail {

/// Hashes with a seed that differs from process to process, so that nobody can choose keys that
/// collide.
std::size_t hash_key(std::string_view key);

/// A hash table of items, in which `name_of(item)` gives an item's key. Items never move, and are
/// iterated in the order they were added. The table takes about 8 bytes a key beyond the items,
/// where `std::unordered_map` takes over 50.
template <class Item>
class KeyTable {
public:
    [[nodiscard]] const Item* find(std::string_view key) const {
        const std::uint32_t number = cells_.empty() ? 0 : cells_[cell_of(key)];
        return number == 0 ? nullptr : &items_[number - 1];
    }
    [[nodiscard]] Item* find(std::string_view key) {
        return const_cast<Item*>(std::as_const(*this).find(key));
    }

    /// Adds an item whose key is not yet in the table.
    Item& add(Item item) {
        if (2 * items_.size() >= cells_.size()) grow();
        const std::size_t cell = cell_of(name_of(item));
        SF_ASSERT(cells_[cell] == 0);
        items_.push_back(std::move(item));
        cells_[cell] = static_cast<std::uint32_t>(items_.size());
        return items_.back();
    }

    /// Removes all items, in time proportional to their number, however large the table once was.
    void clear() {
        if (cells_.size() > std::max(4 * items_.size(), min_cells)) cells_ = Cells{};
        std::ranges::fill(cells_, 0);
        items_.clear();
    }

    [[nodiscard]] std::size_t size() const { return items_.size(); }
    /// Iterators are valid until the next `add`.
    [[nodiscard]] auto begin() { return items_.begin(); }
    [[nodiscard]] auto end() { return items_.end(); }
    [[nodiscard]] auto begin() const { return items_.begin(); }
    [[nodiscard]] auto end() const { return items_.end(); }

private:
    using Cells = std::vector<std::uint32_t>;
    static constexpr std::size_t min_cells = 64;

    /// Returns the index in `cells_` that holds the key, or the free one where it would go.
    [[nodiscard]] std::size_t cell_of(std::string_view key) const {
        SF_ASSERT(std::has_single_bit(cells_.size()) && items_.size() < cells_.size());
        for (std::size_t cell = hash_key(key);; ++cell) {
            cell &= cells_.size() - 1;
            if (cells_[cell] == 0 || name_of(items_[cells_[cell] - 1]) == key) return cell;
        }
    }

    void grow() {
        cells_ = Cells(std::max(2 * cells_.size(), min_cells));
        for (std::uint32_t number = 0; const Item& item : items_) {
            cells_[cell_of(name_of(item))] = ++number;
        }
    }

    std::deque<Item> items_;
    /// An open-addressing table, whose size is a power of two and which is at most half full. Each
    /// element is an index into `items_` plus 1, or 0 if it is free.
    Cells cells_;
};

}  // namespace streamfile::detail
