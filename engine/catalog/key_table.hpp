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
        const std::uint32_t number = slots_.empty() ? 0 : slots_[slot_of(key)];
        return number == 0 ? nullptr : &items_[number - 1];
    }
    [[nodiscard]] Item* find(std::string_view key) {
        return const_cast<Item*>(std::as_const(*this).find(key));
    }

    /// Adds an item whose key is not yet in the table.
    Item& add(Item item) {
        if (2 * items_.size() >= slots_.size()) grow();
        const std::size_t slot = slot_of(name_of(item));
        SF_ASSERT(slots_[slot] == 0);
        items_.push_back(std::move(item));
        slots_[slot] = static_cast<std::uint32_t>(items_.size());
        return items_.back();
    }

    /// Removes all items. The cost follows their number, however large the table once was.
    void clear() {
        if (slots_.size() > std::max(4 * items_.size(), min_slots)) slots_ = Slots{};
        std::ranges::fill(slots_, 0);
        items_.clear();
    }

    [[nodiscard]] std::size_t size() const { return items_.size(); }
    /// Iterators are valid until the next `add`.
    [[nodiscard]] auto begin() { return items_.begin(); }
    [[nodiscard]] auto end() { return items_.end(); }
    [[nodiscard]] auto begin() const { return items_.begin(); }
    [[nodiscard]] auto end() const { return items_.end(); }

private:
    using Slots = std::vector<std::uint32_t>;
    static constexpr std::size_t min_slots = 64;

    /// Returns the index in `slots_` that holds the key, or the free one where it would go.
    [[nodiscard]] std::size_t slot_of(std::string_view key) const {
        SF_ASSERT(std::has_single_bit(slots_.size()) && items_.size() < slots_.size());
        for (std::size_t slot = hash_key(key);; ++slot) {
            slot &= slots_.size() - 1;
            if (slots_[slot] == 0 || name_of(items_[slots_[slot] - 1]) == key) return slot;
        }
    }

    void grow() {
        slots_ = Slots(std::max(2 * slots_.size(), min_slots));
        for (std::uint32_t number = 0; const Item& item : items_) {
            slots_[slot_of(name_of(item))] = ++number;
        }
    }

    std::deque<Item> items_;
    /// An open-addressing table, whose size is a power of two and which is at most half full. Each
    /// element is an index into `items_` plus 1, or 0 if it is free.
    Slots slots_;
};

}  // namespace streamfile::detail
