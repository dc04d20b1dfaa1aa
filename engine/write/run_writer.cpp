#include "engine/write/run_writer.hpp"

#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

Result<bool> RunWriter::reopen(const SortedRun& run) {
    if (run.empty()) return true;
    // The last inner page of each level is opened again, and the old copy of it becomes waste. Its
    // last link is left out if the page behind that link is opened again as well.
    std::deque<PageBuilder> levels(run.height + 1);
    PageLink link = run.root;
    std::string name;
    for (std::size_t level = run.height; level > 0; --level) {
        const PageCache::PagePointer page =
            SF_TRY(appender_.log().pages().get(link, PageCache::Use::inner));
        const std::optional<ChildLink> last = page ? page->child(page->size() - 1) : std::nullopt;
        // The name before this page's must be less than they are, as in any run that is not forged.
        if (!last || !page->has_name(page->size() - 1, run.last_name) ||
            page->lower_bound(name) != 0 || page->has_name(0, name)) {
            return false;
        }
        for (std::size_t index = 0; index + (level > 1 ? 1 : 0) < page->size(); ++index) {
            page->copy_name(index, name);
            levels[level].add(name, page->value(index));
        }
        link = last->page;
    }
    run_ = run;
    levels_ = std::move(levels);
    return true;
}

Result<void> RunWriter::add(std::string_view name, std::optional<std::string_view> value) {
    return add_at(0, name, value);
}

Result<void> RunWriter::add_at(std::size_t level, std::string_view name,
                               std::optional<std::string_view> value) {
    if (level == levels_.size()) levels_.emplace_back();
    PageBuilder& page = levels_[level];
    // An inner page takes two links however long their names are, or the tree would never narrow.
    if (page.size() >= (level == 0 ? 1 : 2) &&
        page.bytes_with(name, value.value_or("").size()) > appender_.log().tuning().page_bytes) {
        SF_TRY(close_page(level));
    }
    page.add(name, value);
    return {};
}

Result<void> RunWriter::close_page(std::size_t level) {
    PageBuilder& page = levels_[level];
    Buffer link;
    encode_page_link(SF_TRY(store_page(level)), link);
    if (level == 0) page.encode_filter(link);
    SF_TRY(add_at(level + 1, page.last_name(), link.view()));
    page.clear();
    return {};
}

Result<PageLink> RunWriter::store_page(std::size_t level) {
    if (body_.size() >= appender_.log().tuning().frame_bytes) SF_TRY(write_frame());
    if (frame_ == nullptr) {
        frame_ = &appender_.begin(FrameKind::pages);
        if (run_.id == Offset{0}) run_.id = frame_->start.offset;
        frame_->run = run_.id;
        body_offset_ = appender_.place_body();
    }
    const std::size_t start = body_.size();
    levels_[level].encode(body_);
    const std::string_view bytes = body_.view().substr(start);
    const PageLink link{body_offset_ + start, static_cast<std::uint32_t>(bytes.size()),
                        checksum(bytes)};
    if (level > 0) {
        const std::size_t padding_bytes = link.second_copy() - (body_offset_ + body_.size());
        std::fill_n(body_.extend(padding_bytes), padding_bytes, '\0');
        levels_[level].encode(body_);
    }
    return link;
}

Result<void> RunWriter::write_frame() {
    frame_ = nullptr;
    run_.size_bytes += body_.size();
    SF_TRY(appender_.write_plain(body_.view()));
    body_.clear();
    return {};
}

Result<SortedRun> RunWriter::finish() {
    if (levels_[0].size() == 0) return run_;
    run_.last_name = levels_[0].last_name();
    // Closing a page may add a level, so the number of levels is read afresh each time.
    for (std::size_t level = 0; level + 1 < levels_.size(); ++level) SF_TRY(close_page(level));
    run_.height = levels_.size() - 1;
    run_.root = SF_TRY(store_page(run_.height));
    SF_TRY(write_frame());
    return run_;
}

}  // namespace streamfile::detail
