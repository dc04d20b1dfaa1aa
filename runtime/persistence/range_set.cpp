#include "runtime/persistence/range_set.hpp"

#include "format/errors/assert.hpp"

#include <algorithm>
#include <bit>

namespace streamfile::detail {
namespace {

using SetPage = RangeSet::Page;

bool last_bit(const SetPage& page) {
    return (page.bits.back() >> 63) != 0;
}

/// Gives `value` to the bits of the sequences from `first` up to `end` that lie in the page.
void fill_page(SetPage& page, Sequence first, Sequence end, bool value) {
    Sequence start = page.number * SetPage::size;
    for (std::uint64_t& word : page.bits) {
        const auto below = [&](Sequence bound) -> std::uint64_t {
            if (bound >= start + 64) return UINT64_MAX;
            return bound <= start ? 0 : (std::uint64_t{1} << (bound - start)) - 1;
        };
        const std::uint64_t mask = below(end) & ~below(first);
        word = value ? word | mask : word & ~mask;
        start += 64;
    }
}

}  // namespace

std::optional<RangeSet> RangeSet::from_pages(Sequence base, std::vector<Page> pages) {
    RangeSet set{base};
    set.pages_ = std::move(pages);
    for (std::size_t index = 0; index < set.pages_.size(); ++index) {
        const Page& page = set.pages_[index];
        if (page.number > max_number / Page::size || page == set.implied_at(index, page.number) ||
            (index > 0 && page.number <= set.pages_[index - 1].number)) {
            return std::nullopt;
        }
    }
    if (!set.pages_.empty() && (last_bit(set.pages_.back()) || set.find(0, true) <= base)) {
        return std::nullopt;
    }
    return set;
}

RangeSet::Page RangeSet::implied_at(std::size_t index, std::uint64_t number) const {
    Page page{number};
    if (index > 0 && last_bit(pages_[index - 1])) page.bits.fill(UINT64_MAX);
    return page;
}

std::size_t RangeSet::make_page(std::uint64_t number) {
    const auto at = std::ranges::lower_bound(pages_, number, {}, &Page::number);
    const auto index = static_cast<std::size_t>(at - pages_.begin());
    if (at == pages_.end() || at->number != number) pages_.insert(at, implied_at(index, number));
    return index;
}

void RangeSet::fill(Sequence first, Sequence end, bool value) {
    // The page that holds `end` is made too, so that what follows it stays as it is.
    const std::size_t low = make_page(first / Page::size);
    std::size_t high = make_page(end / Page::size);
    const auto at = [&](std::size_t index) { return pages_.begin() + std::ptrdiff_t(index); };
    const auto update = [&](std::size_t index) {
        fill_page(pages_[index], first, end, value);
        if (pages_[index] != implied_at(index, pages_[index].number)) return true;
        pages_.erase(at(index));
        return false;
    };
    if (high == low) {
        update(low);
        return;
    }
    pages_.erase(at(low + 1), at(high));
    high = update(low) ? low + 1 : low;
    update(high);
}

Sequence RangeSet::find(Sequence from, bool value) const {
    auto page = std::ranges::lower_bound(pages_, from / Page::size, {}, &Page::number);
    for (bool between = page != pages_.begin() && last_bit(*std::prev(page));; ++page) {
        const Sequence start = page == pages_.end() ? none : page->number * Page::size;
        if (between == value && from < start) return from;
        if (page == pages_.end()) return none;
        for (from = std::max(from, start); from < start + Page::size; from = (from | 63) + 1) {
            const std::uint64_t word = page->bits[(from - start) / 64];
            const std::uint64_t rest = (value ? word : ~word) >> (from % 64);
            if (rest != 0) return from + std::countr_zero(rest);
        }
        between = last_bit(*page);
    }
}

template <class Visit>
void RangeSet::for_each_run(Sequence from, const Visit& visit) const {
    for (Sequence first = 0; (first = find(from, true)) != none;) {
        from = find(first, false);
        if (!visit(first, from)) return;
    }
}

void RangeSet::add(Sequence first, Sequence end) {
    if (end <= std::max(first, base_)) return;
    if (first > base_) return fill(first, end, true);
    base_ = find(end, false);
    if (!pages_.empty() && pages_.front().number <= base_ / Page::size) {
        fill(pages_.front().number * Page::size, base_, false);
    }
}

void RangeSet::add(const RangeSet& other) {
    add(1, other.base_);
    other.for_each_run(0, [&](Sequence first, Sequence end) {
        add(first, end);
        return true;
    });
}

void RangeSet::remove(Sequence sequence) {
    SF_ASSERT(sequence >= 1);
    if (sequence > base_) return fill(sequence, sequence + 1, false);
    if (sequence + 1 < base_) fill(sequence + 1, base_, true);
    base_ = sequence;
}

void RangeSet::remove_from(Sequence first) {
    SF_ASSERT(first >= 1);
    if (const Sequence last = end(); !pages_.empty() && first < last) fill(first, last, false);
    base_ = std::min(base_, first);
}

Sequence RangeSet::end() const {
    if (pages_.empty()) return base_;
    const Page& page = pages_.back();
    std::size_t words = page.bits.size();
    while (words > 0 && page.bits[words - 1] == 0) --words;
    const Sequence start = page.number * Page::size;
    return words == 0 ? start : start + 64 * words - std::countl_zero(page.bits[words - 1]);
}

std::uint64_t RangeSet::count_missing(Sequence first, Sequence end) const {
    first = std::max(first, base_);
    if (first >= end) return 0;
    std::uint64_t missing = end - first;
    for_each_run(first, [&](Sequence from, Sequence to) {
        if (from < end) missing -= std::min(to, end) - from;
        return to < end;
    });
    return missing;
}

void RangeSet::encode(Buffer& out) const {
    Buffer runs;
    std::uint64_t count = 0;
    Sequence previous = base_;
    for_each_run(0, [&](Sequence first, Sequence end) {
        SF_ASSERT(previous < first && end != none);
        runs.varint(first - std::exchange(previous, end));
        runs.varint(end - first);
        ++count;
        return true;
    });
    out.varint(base_);
    out.varint(count);
    out.bytes(runs.view());
}

RangeSet RangeSet::decode(Parser& parser) {
    RangeSet set{parser.number()};
    parser.require(set.base_ > 0);
    Sequence previous = set.base_;
    for (std::uint64_t left = parser.number(); left > 0 && parser.ok(); --left) {
        const Sequence first = previous + parser.number();
        const Sequence end = first + parser.number();
        parser.require(first > previous && end > first && end <= max_number);
        if (parser.ok()) set.fill(first, previous = end, true);
    }
    return set;
}

}  // namespace streamfile::detail
