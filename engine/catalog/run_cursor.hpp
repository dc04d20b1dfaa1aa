#pragma once

#include "engine/catalog/lost_page.hpp"
#include "engine/catalog/page_cache.hpp"
#include "format/file/sorted_run.hpp"

#include <span>

// Finds names in sorted runs.
namespace streamfile::detail {

/// Returns the value of `name` in the newest of `runs` that has the name, or nothing if none has it
/// or that run has a tombstone. Fails with `damaged` if a page that may hold the name is.
Result<std::optional<std::string>> find_in_runs(PageCache& pages, std::span<const ListedRun> runs,
                                                std::string_view name);

/// Goes through the names of one run in order.
class RunCursor {
public:
    enum class Step : std::uint8_t { name, lost_page, end };

    /// The first step leads to the first name that is not less than `from`. `run` must outlive the
    /// cursor.
    RunCursor(PageCache& pages, const SortedRun& run, std::string_view from)
        : pages_(&pages), run_(&run), from_(from) {}

    /// Moves to the next name, or over the next page if that is damaged. After an error, the next
    /// call tries the same step again.
    Result<Step> advance();

    /// The name that the last step led to, or the last name of the page that it went over.
    [[nodiscard]] const std::string& name() const { return name_; }
    /// After `Step::name`, the name's value, or nothing for a tombstone.
    [[nodiscard]] std::optional<std::string_view> value() const {
        return path_.back().page->value(path_.back().index);
    }
    [[nodiscard]] const LostPage& lost_page() const { return lost_page_; }

private:
    struct Level {
        PageCache::PagePointer page;
        std::size_t index = 0;
    };

    /// Follows the link at the end of `path_`, or that to the root. Returns false, with
    /// `lost_page_` set, if the page is damaged.
    Result<bool> descend();

    PageCache* pages_;
    const SortedRun* run_;
    std::string from_;
    /// The pages from the root down to the current one, and the position in each.
    std::vector<Level> path_;
    /// Whether the position at the end of `path_` has been reported, so that the next step must
    /// move past it.
    bool is_reported_ = false;
    std::string name_;
    LostPage lost_page_;
};

/// Goes through the names of several runs in order, with the newest value of each.
class MergedCursor {
public:
    /// Lists the names that start with `prefix` and are not less than `from`. `runs` must outlive
    /// the cursor.
    MergedCursor(PageCache& pages, std::span<const ListedRun> runs, std::string_view prefix,
                 std::string_view from);

    /// Moves to the next name, and returns false if there is none. It fails with `damaged` once for
    /// each damaged page, and the next call goes on. Older values of the names that such a page may
    /// have held are left out, since they may be out of date.
    Result<bool> advance();

    [[nodiscard]] const std::string& name() const { return inputs_[current_].cursor.name(); }
    /// The name's value, or nothing for a tombstone.
    [[nodiscard]] std::optional<std::string_view> value() const {
        return inputs_[current_].cursor.value();
    }
    /// After `damaged`, the damaged page.
    [[nodiscard]] const LostPage& lost_page() const { return lost_.back().second; }
    /// After any failure, the index of the run that caused it.
    [[nodiscard]] std::size_t failed_run() const { return last_advanced_; }

private:
    struct Input {
        RunCursor cursor;
        bool must_advance = true;
        bool has_ended = false;
    };

    Result<void> advance_inputs();
    /// Whether a newer run than the current one may have had the current name on a damaged page.
    bool is_shadowed();

    const PageCache* pages_;
    std::string prefix_;
    std::vector<Input> inputs_;
    std::size_t current_ = 0;
    std::size_t last_advanced_ = 0;
    /// The damaged pages that may concern names still to come, each with the index of its run.
    std::vector<std::pair<std::size_t, LostPage>> lost_;
};

}  // namespace streamfile::detail
