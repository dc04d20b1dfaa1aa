#pragma once

#include "engine/io/descriptor.hpp"
#include "format/bytes/offset.hpp"

#include <optional>

// Advisory locks on bytes of a file. Such a lock belongs to the open file, and lasts until the last
// descriptor or mapping of that is gone. `path` is for messages.
namespace streamfile::detail {

constexpr Extent one_byte_at(std::uint64_t offset) {
    return {Offset{offset}, Offset{offset + 1}};
}

/// Sets a lock of the type `F_RDLCK`, `F_WRLCK` or `F_UNLCK` without waiting. Returns false if the
/// lock of another open file conflicts. `bytes` must not be empty.
Result<bool> set_range_lock(const Descriptor& file, Extent bytes, short type,
                            const std::filesystem::path& path);

/// Returns the bytes that some lock of another open file covers, if that lock would conflict with
/// one of this type on `bytes`.
Result<std::optional<Extent>> find_range_lock(const Descriptor& file, Extent bytes, short type,
                                              const std::filesystem::path& path);

}  // namespace streamfile::detail
