#include "engine/write/mapped_tail.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// During a burst of stores, the watches are woken at most once in this time.
constexpr std::uint64_t report_interval_ns = 100'000;

}  // namespace

void MappedTail::restart(const Log& log, Offset size) {
    if (size < extent_.end || extent_.begin < log.own_catalog().hole_limit()) stretch_.reset();
}

Result<bool> MappedTail::move_to(Log& log, Extent extent, Reserve& reserve) {
    const std::uint64_t size_bytes = log.tuning().mapped_bytes;
    const Offset begin{to_bytes(extent.begin) / size_bytes * size_bytes};
    const Extent wanted{begin, begin + size_bytes};
    if (!wanted.contains(extent) || wanted.end == extent_.end) return false;
    stretch_.reset();
    extent_ = wanted;
    // The page cache may hold the whole stretch as one unit, all of which must then have space. So
    // a stretch is left alone if retention may punch a hole anywhere in it. A sync may also write
    // all of it, which must not put every copy of the file's header at risk at once.
    if (begin < std::max(log.own_catalog().hole_limit(), first_frame_offset)) return false;
    // Near a full disk, plain writes use what is left, and report when nothing is.
    if (!reserve.extend(log, wanted.end, Purpose::publish)) return false;
    stretch_ = SF_TRY(log.file().map(wanted, extent.begin));
    return stretch_ != nullptr;
}

void MappedTail::store(File& file, Offset offset, std::string_view frame, Timestamp time) {
    stretch_->store(offset, frame);
    unreported_end_ = offset + frame.size();
    // The difference wraps round if the clock was set back, and then counts as large.
    if (time_bits(time) - time_bits(reported_at_) < report_interval_ns) return;
    reported_at_ = time;
    wake_watches(file);
}

void MappedTail::wake_watches(File& file) {
    // A zero after the log is no part of it. If this fails, the watches wake when a slot records
    // the next sync.
    if (const std::optional<Offset> end = std::exchange(unreported_end_, std::nullopt)) {
        static_cast<void>(file.write(*end, {"\0", 1}));
    }
}

}  // namespace streamfile::detail
