#pragma once

#include "format/file/page.hpp"

#include <optional>
#include <string>
#include <vector>

// How a table describes the sorted runs that hold the catalog.
namespace streamfile::detail {

/// A tree of pages that lists names in order, each with a value or a tombstone. It never changes.
struct SortedRun {
    /// The offset of the run's first frame. Each frame of the run repeats it.
    Offset id{};
    /// The number of levels of inner pages. It is 0 only if the run has no names, and so no pages.
    std::uint64_t height = 0;
    PageLink root;
    std::string last_name;
    /// The size of the run's pages.
    std::uint64_t size_bytes = 0;

    [[nodiscard]] bool empty() const { return height == 0; }
    bool operator==(const SortedRun&) const = default;
};

/// A merge of neighbouring runs that is under way. Searches use its inputs until it has ended.
struct Merge {
    /// The number of runs that are merged, at least 2.
    std::uint64_t input_count = 0;
    /// The output holds all that it should of the names less than this one.
    std::string next_name;
    SortedRun output;

    bool operator==(const Merge&) const = default;
};

/// A run, with what the catalog knows of its merges.
struct ListedRun {
    SortedRun run;
    /// Set once a merge has met a damaged or unreadable page in the run. No merge takes such a run,
    /// because its output could not say which names were lost.
    bool is_damaged = false;
    /// The merge whose newest input this run is. Its other inputs follow it in the list.
    std::optional<Merge> merge = {};

    bool operator==(const ListedRun&) const = default;
};

/// The runs of a catalog, newest first. If several have a name, the newest counts.
using RunList = std::vector<ListedRun>;

void encode_run_list(const RunList& runs, Buffer& out);
/// It is a parse error if a run lies after `bound`, or if two merges have an input in common.
RunList decode_run_list(Parser& parser, Offset bound);

}  // namespace streamfile::detail
