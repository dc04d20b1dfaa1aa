#pragma once

#include "engine/write/writer.hpp"

namespace streamfile::detail {

enum class Sweeping : std::uint8_t {
    all,
    /// Only frames without records. That needs no lookup of keys, and so is much quicker.
    catalog,
};

/// Punches out the pages within `regions` that hold only freed blocks, or frames that a new
/// checkpoint makes unnecessary. It writes two full checkpoints before it punches. Each region must
/// start at a frame, and the caller must hold `Claim::retention`. Pages that a mapped reader holds
/// are added to `held_pages`.
///
/// Returns the number of bytes punched. That is 0 if the checkpoints would take at least as much
/// space as the holes would give back. Returns nothing if the freed bytes must be kept for now
/// because someone holds `Claim::freed_bytes`, as a backup does.
Result<std::optional<std::uint64_t>> sweep(Log& log, Writer& writer,
                                           std::span<const Extent> regions, Sweeping what,
                                           std::vector<Extent>& held_pages);

/// Punches out those of `held_pages` that their readers have let go, and returns their size.
Result<std::uint64_t> sweep_held_pages(Log& log, std::vector<Extent>& held_pages);

}  // namespace streamfile::detail
