#include "engine/retention/unswept.hpp"

namespace streamfile::detail {

void Unswept::follow(const Log& log) {
    const std::optional<std::uint64_t> before = std::exchange(salt_, log.header().salt);
    // A successor also holds the records that were freed while it was being written.
    if (before && before != salt_) parts_ = {{{first_frame_offset, log.end()}}, 0};
}

void Unswept::add(const Log& log, const Parts& added) {
    const Lock lock{mutex_};
    follow(log);
    std::vector<Extent> regions = parts_.regions;
    regions.insert(regions.end(), added.regions.begin(), added.regions.end());
    std::ranges::sort(regions, {}, &Extent::begin);
    std::vector<Extent> joined;
    for (const Extent region : regions) {
        if (!joined.empty() && region.begin <= joined.back().end) {
            joined.back().end = std::max(joined.back().end, region.end);
        } else if (region.begin < region.end) {
            joined.push_back(region);
        }
    }
    parts_ = {std::move(joined), parts_.freed_bytes + added.freed_bytes};
}

Unswept::Parts Unswept::take(const Log& log) {
    const Lock lock{mutex_};
    follow(log);
    return std::exchange(parts_, {});
}

std::uint64_t Unswept::freed_bytes() const {
    const Lock lock{mutex_};
    return parts_.freed_bytes;
}

}  // namespace streamfile::detail
