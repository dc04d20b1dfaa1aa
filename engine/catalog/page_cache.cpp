#include "engine/catalog/page_cache.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

Result<PageCache::PagePointer> PageCache::get(const PageLink& link, Use use) {
    {
        const Lock lock{mutex_};
        // The whole link is compared, because after a failed sync another page may have been
        // written at the same offset.
        const auto found = by_offset_.find(link.offset);
        if (found != by_offset_.end() && found->second->link == link) {
            kept_.splice(kept_.begin(), kept_, found->second);
            return found->second->page;
        }
    }
    PagePointer page = SF_TRY(read(link, use));
    if (page && use != Use::passing_leaf) keep(link, page);
    return page;
}

Result<PageCache::PagePointer> PageCache::read(const PageLink& link, Use use) {
    const std::array copies{link.offset, link.second_copy()};
    Result<PagePointer> failure = nullptr;
    for (const Offset offset : std::span{copies}.first(use == Use::inner ? 2 : 1)) {
        for (const ReadFrom from : {ReadFrom::anywhere, ReadFrom::device}) {
            std::string bytes(link.size_bytes, '\0');
            const Result<std::size_t> size_bytes = file_.read(offset, bytes, from);
            if (!size_bytes) {
                failure = tl::unexpected(size_bytes.error());
                break;
            }
            bytes.resize(*size_bytes);
            if (std::optional<Page> page = Page::decode(link, std::move(bytes))) {
                return std::make_shared<const Page>(*std::move(page));
            }
        }
    }
    return failure;
}

void PageCache::keep(const PageLink& link, const PagePointer& page) {
    // A page with a large value would push out many pages that are cheaper to keep.
    if (page->memory_bytes() > capacity_bytes_ / 16) return;
    std::list<Kept> added{{link, page}};
    const Lock lock{mutex_};
    if (const auto found = by_offset_.find(link.offset); found != by_offset_.end()) {
        drop(found->second);
    }
    by_offset_.emplace(link.offset, added.begin());
    kept_.splice(kept_.begin(), added);
    size_bytes_ += page->memory_bytes();
    while (size_bytes_ > capacity_bytes_) drop(std::prev(kept_.end()));
}

void PageCache::drop(std::list<Kept>::iterator kept) {
    size_bytes_ -= kept->page->memory_bytes();
    by_offset_.erase(kept->link.offset);
    kept_.erase(kept);
}

}  // namespace streamfile::detail
