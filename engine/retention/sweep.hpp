#pragma once

#include "engine/write/writer.hpp"

namespace streamfile::detail {

enum class Sweeping : std::uint8_t {
    all,
    /// Only frames without records. That needs no lookup of keys, and so is much quicker.
    catalog,
};

struct Swept {
    /// This is 0 if the checkpoints would take at least as much space as the holes would give back.
    std::uint64_t punched_bytes = 0;
    /// False if freed bytes must be kept for now, because a mapped reader holds them, or someone
    /// has `Claim::freed_bytes`, as a backup does.
    bool is_complete = false;
};

/// Punches out the pages within `regions` that hold only freed blocks, or frames that a new
/// checkpoint makes unnecessary. It writes two full checkpoints before it punches. Each region must
/// start at a frame, and the caller must hold `Claim::retention`.
Result<Swept> sweep(Log& log, Writer& writer, std::span<const Extent> regions, Sweeping what);

}  // namespace streamfile::detail
