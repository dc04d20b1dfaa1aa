#pragma once

#include "engine/io/descriptor.hpp"

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace streamfile::detail {

/// How closely the permissions of a new file follow those of the file that it is made from.
enum class Likeness : std::uint8_t {
    /// The new file grants no access that the original does not. The caller owns it, and the umask
    /// applies.
    no_more_open,
    /// Whoever may use the original may use the new file, as far as the caller has the right to set
    /// its owner, group and access list.
    as_open,
    /// The new file has the same owner, group, mode and access list, or the call fails.
    identical,
};

/// Creates a file for reading and writing, or fails with `already_exists`. Apart from the caller,
/// nobody who lacks access to `original` has access to the new file at any moment. After a failure
/// other than `already_exists`, the new file may be left behind.
Result<Descriptor> create_like(const std::filesystem::path& path,
                               const std::filesystem::path& original, Likeness likeness);
/// An empty file of this name is in a new directory for a moment. A kill may leave it there.
constexpr std::string_view umask_probe_name = ".streamfile-umask";
/// Creates a directory that only those can look into who can read the file `original`, or fails
/// with `already_exists`.
Result<void> create_folder_like(const std::filesystem::path& path,
                                const std::filesystem::path& original);

}  // namespace streamfile::detail
