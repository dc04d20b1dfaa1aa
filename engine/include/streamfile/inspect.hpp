#pragma once

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/record.hpp>
#include <streamfile/store.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// Functions that describe and check a file. They are thread-safe, write nothing, and work while
// other handles write.
namespace streamfile {

/// The two formats that use the extension `.ss`. A `Store` opens only the first.
enum class FileKind : std::uint8_t { streamfile, seastreamer };

struct FileInfo {
    FileKind kind = FileKind::streamfile;
    /// The version of the format that `kind` names.
    std::uint32_t format = 0;
    /// The file's random id, as 32 hexadecimal digits. It is chosen when the file is created or
    /// restored.
    std::string id;
    std::uint64_t size_bytes = 0;
    /// The space that the file takes on the disk.
    std::uint64_t disk_bytes = 0;
    /// The offset at which the last whole commit ends.
    std::uint64_t written_bytes = 0;
    /// How much of the file is known to be synced.
    std::uint64_t durable_bytes = 0;
    /// The size of an unfinished commit that a killed writer has left. This is not damage, and the
    /// next writer cuts it off. A write that is still under way does not count.
    std::uint64_t torn_tail_bytes = 0;
    /// One sentence for each fault that can be found without reading the records. To check the
    /// records themselves, call `verify`.
    std::vector<std::string> damage;
    /// Sorted by key.
    std::vector<KeyInfo> keys;
    /// The number of keys in use, and the sums of their `KeyInfo`. They are set even if `keys` is
    /// left empty.
    std::uint64_t key_count = 0;
    std::uint64_t records = 0;
    std::uint64_t stored_bytes = 0;
};

/// Describes the file from its catalog, at a cost that grows with the keys and not with the data.
[[nodiscard]] STREAMFILE_API Result<FileInfo> info(const Store& store);
/// Does `info`, but leaves `FileInfo::keys` empty, so that its cost does not grow with the keys
/// either. `Store::keys` lists them one at a time.
[[nodiscard]] STREAMFILE_API Result<FileInfo> summary(const Store& store);

/// A callback that a long operation calls now and then, on the thread that started the operation.
using Progress = std::function<void(std::uint64_t done_bytes, std::uint64_t total_bytes)>;

/// What `verify` has checked, and found.
struct Verified {
    std::uint64_t frames = 0;
    std::uint64_t blocks = 0;
    std::uint64_t records = 0;
    std::uint64_t torn_tail_bytes = 0;
    /// A sentence for each fault. Empty if the file is sound.
    std::vector<std::string> damage;
};

/// Checks every checksum, and the index against the data. Damage is listed in the result, and does
/// not make the call fail.
[[nodiscard]] STREAMFILE_API Result<Verified> verify(const Store& store,
                                                     const Progress& progress = {});

}  // namespace streamfile
