#pragma once

#include "engine/copy/copier.hpp"
#include "engine/write/writer.hpp"

namespace streamfile::detail {

/// How much a rewrite would gain, beside what it would cost.
struct Waste {
    /// What a copy would take.
    std::uint64_t live_bytes = 0;
    /// What the file takes of the disk beyond that.
    std::uint64_t dead_bytes = 0;
    /// From so much on a rewrite is worth its cost.
    std::uint64_t allowed_bytes = 0;
    /// Whether the file, holes and all, has grown long enough to start again.
    bool is_too_long = false;

    [[nodiscard]] bool is_due() const { return dead_bytes > allowed_bytes || is_too_long; }
    /// Then not even a handle that closes leaves the work to another.
    [[nodiscard]] bool is_overdue() const { return dead_bytes > 2 * allowed_bytes; }
};

Result<Waste> measure_waste(const Log& log);

/// Replaces the file with a copy of what it keeps. For the holder of the claim to upkeep on `log`.
Result<void> compact(LiveLog& live, Log& log, Writer& writer,
                     const Copier::OnProgress& on_progress);

}  // namespace streamfile::detail
