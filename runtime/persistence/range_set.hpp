#pragma once

#include <streamfile/record.hpp>

#include "format/bytes/bytes.hpp"

#include <array>
#include <optional>
#include <span>
#include <vector>

namespace streamfile::detail {

/// A set of sequences. It contains every sequence below `base()`, and any above that. A long run of
/// members, or of missing sequences, takes no memory, and scattered ones take about a bit each.
class RangeSet {
public:
    /// Says for `Page::size` sequences above the base which are members. The sequences between it
    /// and the next page are all like its last one, and those before the first page are missing. A
    /// page that would say only that is left out.
    struct Page {
        static constexpr std::uint64_t size = 512;

        /// Its first sequence, divided by `size`.
        std::uint64_t number = 0;
        std::array<std::uint64_t, size / 64> bits{};

        bool operator==(const Page&) const = default;
    };

    RangeSet() = default;
    explicit RangeSet(Sequence base) : base_(base) {}
    /// Returns nothing unless these could be the `base` and the `pages` of a set.
    static std::optional<RangeSet> from_pages(Sequence base, std::vector<Page> pages);

    void add(Sequence sequence) {
        if (sequence == base_ && pages_.empty()) [[likely]] {
            ++base_;
        } else {
            add(sequence, sequence + 1);
        }
    }
    /// Adds `first` and what follows, up to and not including `end`.
    void add(Sequence first, Sequence end);
    void add(const RangeSet& other);
    /// Removes one sequence, which is at least 1.
    void remove(Sequence sequence);
    /// Removes `first`, which is at least 1, and all that follows.
    void remove_from(Sequence first);

    /// The least sequence that is not in the set.
    [[nodiscard]] Sequence base() const { return base_; }
    [[nodiscard]] std::span<const Page> pages() const { return pages_; }
    /// One past the greatest sequence that is in the set.
    [[nodiscard]] Sequence end() const;
    /// The least sequence at or above `sequence` that is not in the set.
    [[nodiscard]] Sequence next_missing(Sequence sequence) const {
        return sequence <= base_ ? base_ : find(sequence, false);
    }
    /// The least sequence from `sequence` on that is in the set, or one above all sequences.
    [[nodiscard]] Sequence next_member(Sequence sequence) const {
        return sequence < base_ ? sequence : find(sequence, true);
    }
    [[nodiscard]] bool contains(Sequence sequence) const {
        return next_missing(sequence) != sequence;
    }
    /// How many sequences from `first` up to, but not including, `end` are not in the set.
    [[nodiscard]] std::uint64_t count_missing(Sequence first, Sequence end) const;

    void encode(Buffer& out) const;
    static RangeSet decode(Parser& parser);

    bool operator==(const RangeSet&) const = default;

private:
    static constexpr Sequence none = UINT64_MAX;

    /// The least sequence from `from` on whose bit has this value, or `none`.
    [[nodiscard]] Sequence find(Sequence from, bool value) const;
    /// Calls `visit(first, end)` for each run of members above the base that reaches past `from`,
    /// until that returns false.
    template <class Visit>
    void for_each_run(Sequence from, const Visit& visit) const;
    void fill(Sequence first, Sequence end, bool value);
    /// Returns the index of the page with this number, which is added if need be.
    std::size_t make_page(std::uint64_t number);
    /// The bits that a page at this index would have if it were left out.
    [[nodiscard]] Page implied_at(std::size_t index, std::uint64_t number) const;

    Sequence base_ = 1;
    /// In ascending order. The bits of sequences up to `base_` are clear.
    std::vector<Page> pages_;
};

}  // namespace streamfile::detail
