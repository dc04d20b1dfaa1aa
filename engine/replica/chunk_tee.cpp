#include "engine/replica/chunk_tee.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

constexpr std::uint64_t tee_step_bytes = mib;
/// This much is held behind the furthest read. It is more than a walk reads ahead, so the piece can
/// still end with the frame that the walk is at.
constexpr std::uint64_t tee_margin_bytes = 512 * kib;

}  // namespace

Result<std::size_t> ChunkTee::read(Offset offset, std::span<char> into, ReadFrom /*from*/) {
    for (std::span left = into; !left.empty();) {
        const Offset at = offset + (into.size() - left.size());
        std::size_t size = 0;
        if (at < start_ || at >= limit_) {
            const std::uint64_t wanted =
                at < start_ ? std::min(left.size(), start_ - at) : left.size();
            size = SF_TRY(file_.read(at, left.first(wanted), from_));
        } else if (SF_TRY(hold(at))) {
            size = held_.view().copy(left.data(), left.size(), at - start_);
        }
        if (size == 0) return into.size() - left.size();
        left = left.subspan(size);
    }
    return into.size();
}

Result<bool> ChunkTee::hold(Offset offset) {
    const Offset passed = page_floor(Offset{excess(to_bytes(offset), tee_margin_bytes)});
    while (held_end() <= offset) {
        SF_TRY(pass_on(std::clamp(passed, start_, held_end())));
        if (start_ < passed) start_ = std::clamp(file_.skip_zeros(start_), start_, passed);

        const Offset at = held_end();
        const std::size_t wanted = std::min(page_floor(at + tee_step_bytes), limit_) - at;
        // One byte in the middle tells well enough whether the others are in the page cache.
        char probe = 0;
        const bool is_cached =
            SF_TRY(file_.read(at + wanted / 2, {&probe, 1}, ReadFrom::cache)) > 0;
        const std::size_t size = SF_TRY(
            file_.read(at, {held_.extend(wanted), wanted}, is_cached ? from_ : ReadFrom::device));
        held_.truncate(at - start_ + size);
        if (size == 0) return false;
    }
    return true;
}

Result<void> ChunkTee::pass_on(Offset end) {
    if (end == start_) return {};
    for (Offset at = start_; at < end; at = at + max_chunk_bytes) {
        const std::string_view plain =
            held_.view().substr(at - start_, std::min(end - at, max_chunk_bytes));
        if (is_zero(plain)) continue;
        const std::string_view chunk = codec_.encode(at, plain);
        SF_TRY(upload_.write(written_, chunk));
        written_ = written_ + chunk.size();
    }
    const std::size_t kept_bytes = held_end() - end;
    std::memmove(held_.data(), held_.data() + (end - start_), kept_bytes);
    held_.truncate(kept_bytes);
    start_ = end;
    return {};
}

Result<std::uint64_t> ChunkTee::finish(Offset end) {
    SF_ASSERT(may_end_at(end) && end <= limit_);
    if (end > held_end() && !SF_TRY(hold(Offset{to_bytes(end) - 1}))) {
        return fail(ErrorCode::damaged, "the file ends before byte {}; repair it", to_bytes(end));
    }
    SF_TRY(pass_on(end));
    return to_bytes(written_);
}

}  // namespace streamfile::detail
