#pragma once

#include "engine/write/appender.hpp"
#include "format/file/sorted_run.hpp"

#include <deque>

namespace streamfile::detail {

/// Writes a sorted run from its leaves up, as frames of pages. It holds one page of each level, and
/// one frame. The appender must be idle, and must write nothing else until `finish`.
class RunWriter {
public:
    explicit RunWriter(Appender& appender) : appender_(appender), levels_(2) {}

    /// Makes this writer go on with a run that `finish` has returned, so that the result also has
    /// that run's names. Call it before `add`. Returns false if the run is damaged.
    Result<bool> reopen(const SortedRun& run);
    /// Adds a name, which must be greater than the last. Without a value it is a tombstone.
    Result<void> add(std::string_view name, std::optional<std::string_view> value);
    /// Writes the pages that are still open.
    Result<SortedRun> finish();

private:
    /// Adds to the open page of a level, after closing that page if it is full.
    Result<void> add_at(std::size_t level, std::string_view name,
                        std::optional<std::string_view> value);
    /// Stores the open page of a level, and adds a link to it to the level above.
    Result<void> close_page(std::size_t level);
    /// Appends the open page of a level to the frame.
    Result<PageLink> store_page(std::size_t level);
    Result<void> write_frame();

    Appender& appender_;
    SortedRun run_;
    /// The open page of each level, leaves first. The last is the root.
    std::deque<PageBuilder> levels_;
    /// The frame that is being filled, if any, with its body and the offset of that body.
    Frame* frame_ = nullptr;
    Buffer body_;
    Offset body_offset_{};
};

}  // namespace streamfile::detail
