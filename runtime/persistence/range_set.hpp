#pragma once

#include <streamfile/record.hpp>

#include "format/bytes/bytes.hpp"

#include <vector>

namespace streamfile::detail {

/// A set of sequences. It contains every sequence below `base()`, and a list of ranges above that.
class RangeSet {
public:
    RangeSet() = default;
    explicit RangeSet(Sequence base) : base_(base) {}

    void add(Sequence sequence) {
        if (sequence == base_ && ranges_.empty()) [[likely]] {
            ++base_;
        } else {
            add(sequence, sequence + 1);
        }
    }
    /// Adds `first` and what follows, up to and not including `end`.
    void add(Sequence first, Sequence end);
    void add(const RangeSet& other);
    /// Removes `first`, which is at least 1, and all that follows.
    void remove_from(Sequence first);

    /// The least sequence that is not in the set.
    [[nodiscard]] Sequence base() const { return base_; }
    /// One past the greatest sequence that is in the set.
    [[nodiscard]] Sequence end() const { return ranges_.empty() ? base_ : ranges_.back().end; }
    /// The least sequence at or above `sequence` that is not in the set.
    [[nodiscard]] Sequence next_missing(Sequence sequence) const;
    [[nodiscard]] bool contains(Sequence sequence) const {
        return sequence < end() && next_missing(sequence) != sequence;
    }
    /// How many sequences from `first` up to, but not including, `end` are not in the set.
    [[nodiscard]] std::uint64_t count_missing(Sequence first, Sequence end) const;

    void encode(Buffer& out) const;
    static RangeSet decode(Parser& parser);

    bool operator==(const RangeSet&) const = default;

private:
    struct Range {
        Sequence first = 0;
        Sequence end = 0;
        bool operator==(const Range&) const = default;
    };

    Sequence base_ = 1;
    /// The ranges above `base_`, in ascending order. None touches `base_` or another range.
    std::vector<Range> ranges_;
};

}  // namespace streamfile::detail
