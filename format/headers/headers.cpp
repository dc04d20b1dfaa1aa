#include "format/headers/headers_access.hpp"

#include <algorithm>

namespace streamfile {
namespace {

bool same_name(std::string_view left, std::string_view right) {
    const auto lower = [](char byte) { return byte >= 'A' && byte <= 'Z' ? byte + 32 : +byte; };
    return std::ranges::equal(left, right, {}, lower, lower);
}

}  // namespace

Header HeadersView::Iterator::operator*() const {
    detail::Parser parser{rest_};
    return {parser.string(), parser.string()};
}

HeadersView::Iterator& HeadersView::Iterator::operator++() {
    detail::Parser parser{rest_};
    parser.string();
    parser.string();
    rest_ = parser.rest();
    return *this;
}

HeadersView::Iterator HeadersView::Iterator::operator++(int) {
    const Iterator before = *this;
    ++*this;
    return before;
}

std::size_t HeadersView::size() const {
    return static_cast<std::size_t>(std::distance(begin(), end()));
}

std::optional<std::string_view> HeadersView::find(std::string_view name) const {
    for (const Header header : *this) {
        if (same_name(header.name, name)) return header.value;
    }
    return std::nullopt;
}

Headers::Headers(std::initializer_list<Header> headers) {
    for (const Header& header : headers) add(header.name, header.value);
}

Headers::Headers(HeadersView view) : encoded_(detail::HeadersAccess::encoded(view)) {}

void Headers::add(std::string_view name, std::string_view value) {
    detail::Buffer field;
    field.string(name);
    field.string(value);
    encoded_ += field.view();
}

void Headers::set(std::string_view name, std::string_view value) {
    // Work on a copy, because `name` and `value` may be views into these headers.
    Headers changed = *this;
    changed.erase(name);
    changed.add(name, value);
    *this = std::move(changed);
}

void Headers::erase(std::string_view name) {
    if (!find(name)) return;
    Headers kept;
    for (const Header header : *this) {
        if (!same_name(header.name, name)) kept.add(header.name, header.value);
    }
    *this = std::move(kept);
}

HeadersView Headers::view() const {
    return detail::HeadersAccess::view(encoded_);
}

}  // namespace streamfile
