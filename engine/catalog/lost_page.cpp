#include "engine/catalog/lost_page.hpp"

namespace streamfile::detail {
namespace {

bool may_be_on_page(std::string_view name, std::string_view after, std::string_view last,
                    Filter filter) {
    return name > after && name <= last && filter.may_contain(Filter::hash(name));
}

}  // namespace

bool LostPage::may_have_held(std::string_view name) const {
    return may_be_on_page(name, after, last, Filter{filter_bits});
}

void add_lost_rows(std::string& value, const LostPage& page, Sequence next) {
    Buffer out;
    out.string(page.after);
    out.string(page.last);
    out.string(page.filter_bits);
    out.varint(next);
    value += out.view();
}

Sequence least_next(const Catalog& catalog, std::string_view key) {
    Sequence least = 1;
    for (Parser parser{catalog.entry_in_memory(lost_rows_name).value_or("")}; !parser.empty();) {
        const std::string_view after = parser.string();
        const std::string_view last = parser.string();
        const Filter filter{parser.string()};
        const Sequence next = parser.number();
        if (may_be_on_page(entry_name(Space::row, key), after, last, filter)) {
            least = std::max(least, next);
        }
    }
    return least;
}

}  // namespace streamfile::detail
