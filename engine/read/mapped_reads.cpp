#include "engine/read/mapped_reads.hpp"

namespace streamfile::detail {
namespace {

/// A reader that wants less than this share of a stretch in one piece is skipping much of the file,
/// or is near its end. Mapping would then cost more than it saves.
constexpr std::uint64_t least_share_of_stretch = 64;

}  // namespace

std::optional<std::string_view> MappedReads::lend(Extent extent) {
    if (!extent_.contains(extent)) {
        let_go();
        const std::uint64_t size_bytes = log_.tuning().held_bytes;
        const Offset durable = log_.durable();
        if (extent.size() < size_bytes / least_share_of_stretch || extent.end > durable)
            return std::nullopt;
        const Offset begin = page_floor(extent.begin);
        extent_ = {begin, std::clamp(begin + size_bytes, extent.end, durable)};
        stretch_ = log_.file().hold(extent_);
    }
    return stretch_ ? std::optional{stretch_->bytes(extent)} : std::nullopt;
}

}  // namespace streamfile::detail
