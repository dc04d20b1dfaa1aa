#include "runtime/persistence/range_set.hpp"

#include "format/errors/assert.hpp"

#include <algorithm>

namespace streamfile::detail {

void RangeSet::add(Sequence first, Sequence end) {
    if (end <= std::max(first, base_)) return;
    auto from = std::ranges::lower_bound(ranges_, first, {}, &Range::end);
    const auto to = std::ranges::upper_bound(ranges_, end, {}, &Range::first);
    if (from != to) {
        first = std::min(first, from->first);
        end = std::max(end, std::prev(to)->end);
    }
    from = ranges_.erase(from, to);
    if (first <= base_) {
        base_ = end;
    } else {
        ranges_.insert(from, {first, end});
    }
}

void RangeSet::add(const RangeSet& other) {
    add(1, other.base_);
    for (const Range& range : other.ranges_) add(range.first, range.end);
}

void RangeSet::remove_from(Sequence first) {
    SF_ASSERT(first >= 1);
    base_ = std::min(base_, first);
    ranges_.erase(std::ranges::lower_bound(ranges_, first, {}, &Range::first), ranges_.end());
    if (!ranges_.empty()) ranges_.back().end = std::min(ranges_.back().end, first);
}

Sequence RangeSet::next_missing(Sequence sequence) const {
    if (sequence <= base_) return base_;
    const auto range = std::ranges::upper_bound(ranges_, sequence, {}, &Range::end);
    return range != ranges_.end() && range->first <= sequence ? range->end : sequence;
}

std::uint64_t RangeSet::count_missing(Sequence first, Sequence end) const {
    const auto overlap = [&](Range range) {
        const Sequence from = std::max(range.first, first);
        return std::max(std::min(range.end, end), from) - from;
    };
    std::uint64_t missing = overlap({base_, end});
    for (const Range& range : ranges_) missing -= overlap(range);
    return missing;
}

void RangeSet::encode(Buffer& out) const {
    out.varint(base_);
    out.varint(ranges_.size());
    Sequence previous = base_;
    for (const Range& range : ranges_) {
        SF_ASSERT(previous < range.first && range.first < range.end);
        out.varint(range.first - previous);
        out.varint(range.end - range.first);
        previous = range.end;
    }
}

RangeSet RangeSet::decode(Parser& parser) {
    RangeSet set{parser.number()};
    parser.require(set.base_ > 0);
    for (std::uint64_t left = parser.number(); left > 0 && parser.ok(); --left) {
        const Sequence first = set.end() + parser.number();
        const Sequence end = first + parser.number();
        parser.require(first > set.end() && end > first && end <= max_number);
        if (parser.ok()) set.ranges_.push_back({first, end});
    }
    return set;
}

}  // namespace streamfile::detail
