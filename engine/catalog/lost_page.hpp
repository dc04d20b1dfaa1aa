#pragma once

#include "engine/catalog/catalog.hpp"

namespace streamfile::detail {

/// A page that cannot be read. It held names that are greater than `after`, up to `last`.
struct LostPage {
    Offset offset{};
    std::string after;
    std::string last;
    std::string filter_bits;

    [[nodiscard]] bool may_have_held(std::string_view name) const;
};

/// Adds to `value`, that of the entry `lost_rows_name`, that the rows on `page` were lost before a
/// repair. None of those keys had a sequence of `next` or more.
void add_lost_rows(std::string& value, const LostPage& page, Sequence next);

/// The least sequence that the key's next record may get, given the rows that repairs have lost.
Sequence least_next(const Catalog& catalog, std::string_view key);

}  // namespace streamfile::detail
