#pragma once

#include "engine/io/disk.hpp"
#include "engine/threads/mutex.hpp"
#include "format/file/page.hpp"

#include <list>
#include <memory>
#include <unordered_map>

namespace streamfile::detail {

/// Reads the pages of a file's sorted runs, and keeps those that were used last. Thread-safe.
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
    };

    Result<PagePointer> read(const PageLink& link, Use use);
    void keep(const PageLink& link, const PagePointer& page) SF_EXCLUDES(mutex_);
    void drop(std::list<Kept>::iterator kept) SF_REQUIRES(mutex_);

    File& file_;
    std::filesystem::path path_;
    std::size_t capacity_bytes_;

    Mutex mutex_;
    /// The page that was used last comes first.
    std::list<Kept> kept_ SF_GUARDED_BY(mutex_);
    std::unordered_map<Offset, std::list<Kept>::iterator> by_offset_ SF_GUARDED_BY(mutex_);
    std::size_t size_bytes_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail
