#include "engine/read/tail_poller.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// While a stretch cannot be mapped, the pause between tries doubles within these bounds. A mapped
/// writer soon makes it ready, and a plain one never does.
constexpr std::chrono::nanoseconds shortest_map_pause = std::chrono::microseconds{500};
constexpr std::chrono::nanoseconds longest_map_pause = std::chrono::milliseconds{50};
/// After this long a stretch is mapped anew from the end of the log on, so that retention can free
/// the frames before that.
constexpr std::chrono::nanoseconds longest_hold = std::chrono::seconds{1};

}  // namespace

Result<bool> TailPoller::poll(Instant now) {
    entered_ = {};
    if (const Offset end = log_->end(); std::exchange(end_, end) != end) return true;
    if (is_mapped_) follow_stretch(now);
    if (const Extent first{end_, end_ + 1}; holds(first)) {
        // Reading more would take the memory away from the writer's core while it stores there.
        if (__atomic_load_n(stretch_->bytes(first).data(), __ATOMIC_ACQUIRE) == 0) return false;
    }
    frames_.forget();
    frames_.set_limit(end_ + ahead_bytes_);
    const std::string_view prefix = SF_TRY(frames_.read_prefix(end_));
    if (prefix.empty() || prefix.front() == 0) return false;
    if (SF_TRY(frames_.read_header(end_)) && SF_TRY(frames_.check_body()) &&
        log_->enter(frames_.frame())) {
        entered_ = {end_, frames_.frame().end.offset};
        end_ = entered_.end;
        ahead_bytes_ = entered_.size() + entered_.size() / 4;
    }
    return true;
}

void TailPoller::follow_stretch(Instant now) {
    const bool has_left = !extent_.contains({end_, end_ + 1});
    if (!has_left && now < next_try_) return;
    if (has_left || stretch_) pause_ = shortest_map_pause;
    const std::uint64_t size_bytes = log_->tuning().mapped_bytes;
    extent_ = {page_floor(end_), Offset{(to_bytes(end_) / size_bytes + 1) * size_bytes}};
    stretch_ = log_->file().hold(extent_);
    next_try_ = now + (stretch_ ? longest_hold
                                : std::exchange(pause_, std::min(2 * pause_, longest_map_pause)));
}

std::optional<std::string_view> TailPoller::lend(Extent extent) {
    if (!entered_.contains(extent)) return std::nullopt;
    // After an error, the reader's own read meets it again.
    const Result<std::string_view> bytes = frames_.bytes(extent);
    return bytes ? std::optional{*bytes} : std::nullopt;
}

Result<std::size_t> TailPoller::read(Offset offset, std::span<char> into, ReadFrom from) {
    const Extent extent{offset, offset + into.size()};
    if (!holds(extent)) return log_->file().read(offset, into, from);
    // These bytes are copied, since a writer may yet cut them off and write others in their place.
    return stretch_->bytes(extent).copy(into.data(), into.size());
}

}  // namespace streamfile::detail
