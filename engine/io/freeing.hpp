#pragma once

#include "engine/io/disk.hpp"

#include <vector>

// Clears parts of a file, and gives them back to the file system unless a mapped reader holds them.
namespace streamfile::detail {

Result<void> write_zeros(File& file, Extent extent);

/// Makes all bytes from `end` on go, or read as zeros where a reader holds them. The caller must
/// have the write lock.
Result<void> cut_off(File& file, Offset end);

/// Punches out whole pages, and leaves in `pages` those that a reader holds. Returns the number of
/// bytes punched. The caller must have `Claim::freed_bytes` exclusively.
Result<std::uint64_t> punch_unheld(File& file, std::vector<Extent>& pages);

/// Frees all that follows the header of a file that compaction has replaced. The caller must have
/// `Claim::freed_bytes` exclusively.
Result<void> empty_replaced_file(File& file);

}  // namespace streamfile::detail
