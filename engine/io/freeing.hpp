#pragma once

#include "engine/io/disk.hpp"

#include <vector>

// Clears parts of a file, and gives them back to the file system unless a mapped reader holds them.
namespace streamfile::detail {

Result<void> write_zeros(File& file, Extent extent);

/// Makes all bytes from `end` on go, or read as zeros where a reader holds them. The caller must
/// have the write lock.
Result<void> cut_off(File& file, Offset end);

/// Splits whole pages into the pieces in which they are punched, and leaves out those that a reader
/// holds. The caller must have `Claim::freed_bytes` exclusively, until it has punched them.
Result<std::vector<Extent>> pieces_to_punch(File& file, std::span<const Extent> stretches);

/// Frees all that follows the header of a file that compaction has replaced. The caller must have
/// `Claim::freed_bytes` exclusively.
Result<void> empty_replaced_file(File& file);

}  // namespace streamfile::detail
