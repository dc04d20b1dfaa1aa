#include "engine/write/reserve.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// The reserve is extended by this much more than is needed, so that most commits need no system
/// call to extend it.
constexpr std::uint64_t step_bytes = 256 * kib;
constexpr std::uint64_t indexed_block_bytes = 16;

std::uint64_t margin_bytes(const Catalog& catalog, Purpose purpose) {
    // This part of the reserve is for retention, which must write the floors and two full
    // checkpoints before it gets any space back. In a file with sorted runs, it takes one step for
    // that, however many keys there are.
    const std::uint64_t for_retention =
        std::min((catalog.runs() ? 2 * mib : 64 * kib) +
                     indexed_block_bytes * catalog.recent_blocks() + 3 * catalog.table_bytes(),
                 16 * mib);
    const std::uint64_t share = 32 * kib + std::min(to_bytes(catalog.end().offset) / 8, mib);
    return for_retention + share * (static_cast<std::uint64_t>(Purpose::metadata) -
                                    static_cast<std::uint64_t>(purpose));
}

}  // namespace

std::uint64_t Reserve::size_bytes(const Catalog& catalog) {
    return margin_bytes(catalog, Purpose::publish) + step_bytes;
}

bool Reserve::covers(const Log& log, Offset end, Purpose purpose) const {
    return end + margin_bytes(log.own_catalog(), purpose) <= end_;
}

Result<void> Reserve::extend(const Log& log, Offset end, Purpose purpose) {
    const Catalog& catalog = log.own_catalog();
    const Offset from = std::max(end_, catalog.end().offset);
    const auto reach = [&](Offset goal) -> Result<void> {
        if (goal > from) SF_TRY(log.file().reserve({from, goal}));
        end_ = std::max(from, goal);
        return {};
    };
    return reach(end + size_bytes(catalog)) ? Result<void>{}
                                            : reach(end + margin_bytes(catalog, purpose));
}

void Reserve::renew(const Log& log) {
    const Catalog& catalog = log.own_catalog();
    const Offset end = catalog.end().offset;
    forget();
    for (const Purpose purpose : {Purpose::publish, Purpose::settlement, Purpose::metadata}) {
        if (log.file().reserve({end, end + margin_bytes(catalog, purpose)})) return;
    }
}

}  // namespace streamfile::detail
