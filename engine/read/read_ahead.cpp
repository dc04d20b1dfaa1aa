#include "engine/read/read_ahead.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// A window is a stretch of the file that is read with one request. These are its largest sizes
/// while reads hit the page cache (warm), and while they miss it (cold).
constexpr std::uint64_t warm_window_bytes = std::uint64_t{256} << 10;
constexpr std::uint64_t cold_window_bytes = std::uint64_t{1} << 20;
constexpr std::size_t max_window_blocks = 4096;
/// Two blocks at most this far apart are read together, since the bytes between them cost less to
/// read than a second system call does.
constexpr std::uint64_t max_bridge_bytes = 2 * page_bytes;

}  // namespace

Result<void> ReadAhead::gather(Window& added) {
    const std::uint64_t limit_bytes =
        cold_windows_ > 0 ? std::max(allowed_bytes_ / windows_.size(), warm_window_bytes)
                          : warm_window_bytes;
    while (added.blocks.size() < max_window_blocks && added.extent.size() < limit_bytes) {
        if (held_back_.empty()) held_back_ = SF_TRY(source_->next());
        if (held_back_.empty()) break;
        if (const Extent extent = held_back_.front().ref.extent(); extent.size() == 0) {
            // A gap has no bytes to read.
        } else if (added.extent.size() == 0) {
            added.extent = extent;
        } else if (extent.begin >= added.extent.end &&
                   extent.begin - added.extent.end <= max_bridge_bytes &&
                   extent.end - added.extent.begin <= limit_bytes) {
            added.extent.end = extent.end;
        } else {
            break;
        }
        added.blocks.push_back(held_back_.front());
        held_back_ = held_back_.subspan(1);
    }
    return {};
}

Result<bool> ReadAhead::add_window() {
    Window& added = window(end_);
    SF_ASSERT(end_ - first_ < windows_.size() && !added.is_outstanding);
    added.extent = {};
    added.blocks.clear();
    // An error from the source is held back while there are earlier blocks to return. Nothing is
    // lost by that, because the next call to the source tries the same block again.
    const Result<void> gathered = gather(added);
    if (added.blocks.empty()) {
        if (first_ == end_) SF_TRY(gathered);
        return false;
    }
    added.taken = 0;
    added.was_cold = false;
    // A call of `lend` invalidates the bytes that earlier calls lent, so no earlier window may
    // still be in use. No window is added while one that was lent is in use.
    added.bytes = first_ == end_ ? lend_(added.extent) : std::nullopt;
    if (first_ == end_ && !added.bytes) added.bytes = source_->bytes().lend(added.extent);
    if (!added.bytes) start_reading(added);
    held_bytes_ += added.extent.size();
    ++end_;
    return true;
}

void ReadAhead::start_reading(Window& added) {
    ByteSource& file = source_->bytes();
    added.memory.clear();
    added.memory.extend(added.extent.size());
    added.filled_bytes = 0;
    added.filled_bytes = file.read(added.extent.begin, added.rest(), ReadFrom::cache).value_or(0);
    if (added.rest().empty()) return;
    if (!std::exchange(has_asked_for_queue_, true)) queue_ = file.queue();
    if (!queue_) return;
    queue_->start_read(added.extent.begin + added.filled_bytes, added.rest(), ReadFrom::anywhere,
                       end_);
    added.is_outstanding = added.was_cold = true;
    ++cold_windows_;
}

Result<void> ReadAhead::finish_reading(Window& oldest) {
    while (oldest.is_outstanding) {
        const IoQueue::Completion completion = queue_->wait();
        SF_ASSERT(window(completion.tag).is_outstanding);
        window(completion.tag).filled_bytes += completion.done_bytes;
        window(completion.tag).is_outstanding = false;
    }
    if (!oldest.rest().empty()) {
        const Offset from = oldest.extent.begin + oldest.filled_bytes;
        oldest.filled_bytes +=
            SF_TRY(source_->bytes().read(from, oldest.rest(), ReadFrom::anywhere));
    }
    oldest.bytes = oldest.memory.view().substr(0, oldest.filled_bytes);
    return {};
}

Result<ReadAhead::Block> ReadAhead::read_window() {
    if (Window& done = window(first_); first_ != end_ && done.taken == done.blocks.size()) {
        SF_ASSERT(!done.is_outstanding && held_bytes_ >= done.extent.size());
        SF_ASSERT(!done.was_cold || cold_windows_ > 0);
        if (done.was_cold) --cold_windows_;
        held_bytes_ -= done.extent.size();
        allowed_bytes_ =
            std::min(allowed_bytes_ + 2 * done.extent.size(), windows_.size() * cold_window_bytes);
        if (done.memory.capacity() > 2 * cold_window_bytes) done.memory = {};
        // When no window is in use, the numbering starts again at 0. Reads that hit the page cache
        // then keep reusing the first window's buffer, which stays in the processor's cache.
        if (++first_ == end_) first_ = end_ = 0;
    }
    if (first_ == end_ && !SF_TRY(add_window())) return Block{};
    Window& oldest = window(first_);
    if (!oldest.bytes) {
        while (cold_windows_ > 0 && end_ - first_ < windows_.size() &&
               held_bytes_ < allowed_bytes_ && SF_TRY(add_window())) {
        }
        SF_TRY(finish_reading(oldest));
    }
    return peek_if_read();
}

Result<std::string_view> reread(File& file, const BlockRef& ref, Buffer& memory) {
    memory.clear();
    const std::span into{memory.extend(ref.size_bytes), ref.size_bytes};
    const std::size_t size = SF_TRY(file.read(ref.offset, into, ReadFrom::device));
    return memory.view().substr(0, size);
}

}  // namespace streamfile::detail
