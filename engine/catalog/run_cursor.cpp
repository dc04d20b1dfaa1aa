#include "engine/catalog/run_cursor.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"

namespace streamfile::detail {
namespace {

tl::unexpected<Error> page_is_damaged(const PageCache& pages, Offset offset,
                                      std::string_view consequence) {
    return fail(ErrorCode::damaged, "{} is damaged: the page at byte {} of its catalog {}",
                pages.path().native(), to_bytes(offset), consequence);
}

/// Returns the leaf of `run` in which `name` would be, or null if the run surely lacks the name.
Result<PageCache::PagePointer> leaf_for(PageCache& pages, const SortedRun& run,
                                        std::string_view name, std::uint64_t name_hash) {
    PageLink link = run.root;
    for (std::uint64_t level = run.height;; --level) {
        PageCache::PagePointer page =
            SF_TRY(pages.get(link, level == 0 ? PageCache::Use::leaf : PageCache::Use::inner));
        if (!page) break;
        if (level == 0) return page;
        const std::size_t index = page->lower_bound(name);
        const std::optional<ChildLink> child =
            index < page->size() ? page->child(index) : std::nullopt;
        if (!child) break;
        if (!child->filter.may_contain(name_hash)) return nullptr;
        link = child->page;
    }
    return page_is_damaged(pages, link.offset,
                           fmt::format("is lost, and may have held {}", describe_name(name)));
}

}  // namespace

Result<std::optional<std::string>> find_in_runs(PageCache& pages, std::span<const ListedRun> runs,
                                                std::string_view name) {
    const std::uint64_t name_hash = Filter::hash(name);
    for (const ListedRun& listed : runs) {
        if (name > listed.run.last_name) continue;
        const PageCache::PagePointer leaf = SF_TRY(leaf_for(pages, listed.run, name, name_hash));
        if (!leaf) continue;
        const std::size_t index = leaf->lower_bound(name);
        if (index < leaf->size() && leaf->has_name(index, name)) {
            return std::optional<std::string>{leaf->value(index)};
        }
    }
    return std::nullopt;
}

Result<bool> RunCursor::descend() {
    std::optional<ChildLink> child = ChildLink{run_->root, {}};
    std::string last = run_->last_name;
    if (!path_.empty()) {
        child = path_.back().page->child(path_.back().index);
        path_.back().page->copy_name(path_.back().index, last);
    }
    PageCache::Use use = PageCache::Use::inner;
    if (path_.size() == run_->height) {
        use = name_.empty() ? PageCache::Use::leaf : PageCache::Use::passing_leaf;
    }
    const PageCache::PagePointer page = child ? SF_TRY(pages_->get(child->page, use)) : nullptr;
    // A page must follow all names so far, and end as its link says. So not even a forged run can
    // lead to the same page twice.
    if (page && page->lower_bound(name_) == 0 && !page->has_name(0, name_) &&
        page->has_name(page->size() - 1, last)) {
        path_.push_back({page, page->lower_bound(from_)});
        return true;
    }
    lost_page_ = {{}, {}, last, {}};
    if (child) {
        lost_page_.offset = child->page.offset;
        lost_page_.filter_bits = child->filter.bits();
    }
    for (const Level& level : path_) {
        if (level.index > 0) level.page->copy_name(level.index - 1, lost_page_.after);
    }
    name_ = std::move(last);
    return false;
}

Result<RunCursor::Step> RunCursor::advance() {
    if (is_reported_) {
        while (!path_.empty() && ++path_.back().index == path_.back().page->size()) {
            path_.pop_back();
        }
        if (path_.empty()) return Step::end;
        is_reported_ = false;
    }
    if (path_.empty() && from_ > run_->last_name) return Step::end;
    while (path_.size() <= run_->height && !is_reported_) is_reported_ = !SF_TRY(descend());
    if (std::exchange(is_reported_, true)) return Step::lost_page;
    path_.back().page->copy_name(path_.back().index, name_);
    return Step::name;
}

MergedCursor::MergedCursor(PageCache& pages, std::span<const ListedRun> runs,
                           std::string_view prefix, std::string_view from)
    : pages_(&pages), prefix_(prefix) {
    inputs_.reserve(runs.size());
    for (const ListedRun& listed : runs) {
        inputs_.push_back({{pages, listed.run, std::max(prefix, from)}});
    }
}

Result<void> MergedCursor::advance_inputs() {
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
        auto& [cursor, must_advance, has_ended] = inputs_[index];
        if (has_ended || !must_advance) continue;
        last_advanced_ = index;
        const RunCursor::Step step = SF_TRY(cursor.advance());
        has_ended = step == RunCursor::Step::end || !cursor.name().starts_with(prefix_);
        must_advance = step == RunCursor::Step::lost_page;
        if (!must_advance) continue;
        const LostPage& lost = lost_.emplace_back(index, cursor.lost_page()).second;
        return page_is_damaged(
            *pages_, lost.offset,
            fmt::format("is lost, with names {}up to {}",
                        lost.after.empty() ? "" : "after " + describe_name(lost.after) + " and ",
                        describe_name(lost.last)));
    }
    return {};
}

bool MergedCursor::is_shadowed() {
    std::erase_if(lost_, [&](const auto& lost) { return lost.second.last < name(); });
    return std::ranges::any_of(lost_, [&](const auto& lost) {
        return lost.first < current_ && lost.second.may_have_held(name());
    });
}

Result<bool> MergedCursor::advance() {
    do {
        SF_TRY(advance_inputs());
        current_ = inputs_.size();
        for (std::size_t index = 0; index < inputs_.size(); ++index) {
            if (inputs_[index].has_ended) continue;
            if (current_ == inputs_.size() || inputs_[index].cursor.name() < name()) {
                current_ = index;
            }
        }
        if (current_ == inputs_.size()) return false;
        for (Input& input : std::span{inputs_}.subspan(current_)) {
            input.must_advance = input.cursor.name() == name();
        }
    } while (is_shadowed());
    return true;
}

}  // namespace streamfile::detail
