#include "engine/catalog/page_cache.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

Result<PageCache::PagePointer> PageCache::get(const PageLink& link, Use use) {
    {
        const Lock lock{mutex_};
        // The whole link is compared, because after a failed sync another page may have been
        // written at the same offset.
        const auto found = kept_.find(link.offset);
        if (found != kept_.end() && found->second.link == link) {
            found->second.was_used = true;
            return found->second.page;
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
    const Lock lock{mutex_};
    // The offset is queued first, so that no page stays for ever if memory runs out in between.
    if (!kept_.contains(link.offset)) queue_.push_back(link.offset);
    Kept& kept = kept_[link.offset];
    size_bytes_ += page->memory_bytes() - (kept.page ? kept.page->memory_bytes() : 0);
    kept = {link, page};
    for (; size_bytes_ > capacity_bytes_; queue_.pop_front()) {
        const auto oldest = kept_.find(queue_.front());
        if (oldest == kept_.end()) continue;
        if (std::exchange(oldest->second.was_used, false)) {
            queue_.push_back(oldest->first);
        } else {
            size_bytes_ -= oldest->second.page->memory_bytes();
            kept_.erase(oldest);
        }
    }
}

}  // namespace streamfile::detail
