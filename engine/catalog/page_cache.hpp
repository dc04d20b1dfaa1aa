#pragma once

#include "engine/io/disk.hpp"
#include "engine/threads/mutex.hpp"
#include "format/file/page.hpp"

#include <deque>
#include <memory>
#include <unordered_map>

namespace streamfile::detail {

/// Reads the pages of a file's sorted runs, and keeps those that are in use. Thread-safe.
class PageCache {
public:
    using PagePointer = std::shared_ptr<const Page>;

    enum class Use : std::uint8_t {
        inner,
        leaf,
        /// A leaf that a scan passes through. It is not kept, so that it pushes out no other page.
        passing_leaf,
    };

    /// `path` is for messages. The pages that are kept take about `capacity_bytes` at most.
    PageCache(File& file, std::filesystem::path path, std::size_t capacity_bytes)
        : file_(file), path_(std::move(path)), capacity_bytes_(capacity_bytes) {}

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

    /// Returns the page, or null if it is damaged. A read error counts only if no copy is whole.
    Result<PagePointer> get(const PageLink& link, Use use) SF_EXCLUDES(mutex_);

private:
    struct Kept {
        PageLink link;
        PagePointer page;
        /// Whether the page was used since it last came up for eviction. It then gets another
        /// round.
        bool was_used = false;
    };

    Result<PagePointer> read(const PageLink& link, Use use);
    void keep(const PageLink& link, const PagePointer& page) SF_EXCLUDES(mutex_);

    File& file_;
    std::filesystem::path path_;
    std::size_t capacity_bytes_;

    Mutex mutex_;
    std::unordered_map<Offset, Kept> kept_ SF_GUARDED_BY(mutex_);
    /// The offsets of the kept pages, in the order in which they come up for eviction.
    std::deque<Offset> queue_ SF_GUARDED_BY(mutex_);
    std::size_t size_bytes_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail
