#pragma once

#include "engine/copy/copier.hpp"
#include "engine/write/writer.hpp"

namespace streamfile::detail {

/// The figures that decide whether a compaction is worth its cost.
struct Waste {
    /// The size that a compacted copy would have.
    std::uint64_t live_bytes = 0;
    /// The disk space that the file takes beyond `live_bytes`.
    std::uint64_t dead_bytes = 0;
    /// A compaction is due once `dead_bytes` exceeds this.
    std::uint64_t allowed_bytes = 0;
    /// Whether the file's length, holes included, is so far beyond `live_bytes` that this alone
    /// calls for a compaction.
    bool is_too_long = false;

    [[nodiscard]] bool is_due() const { return dead_bytes > allowed_bytes || is_too_long; }
    /// Whether there is so much waste that a background compaction should run to its end even if
    /// the handle is closing. With less waste, closing cancels the compaction.
    [[nodiscard]] bool is_overdue() const { return dead_bytes > 2 * allowed_bytes; }
};

Result<Waste> measure_waste(Log& log);

/// Replaces the file with a copy that leaves out the freed records. The copy has `format`, by
/// default that of the file. The caller must hold `Claim::retention` on `log`.
Result<void> compact(LiveLog& live, Log& log, Writer& writer, const Copier::OnProgress& on_progress,
                     std::optional<Format> format = {});

}  // namespace streamfile::detail
