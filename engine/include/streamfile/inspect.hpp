#pragma once

/// @file
/// Functions that describe and check a file. They are thread-safe, write nothing, and work while
/// other handles write.

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/record.hpp>
#include <streamfile/store.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace streamfile {

/// The two formats that use the extension `.ss`. A `Store` opens only the first.
enum class FileKind : std::uint8_t { streamfile, seastreamer };

/// A description of a file, as `info` and `summary` return it.
struct FileInfo {
    FileKind kind = FileKind::streamfile;
    /// The version of the format that `kind` names.
    std::uint32_t format = 0;
    /// The file's random id, as 32 hexadecimal digits. It is chosen when the file is created or
    /// restored.
    std::string id;
    /// The length of the file, including the holes that retention has punched.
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
    /// The keys in use, sorted by name.
    std::vector<KeyInfo> keys;
    /// The number of keys in use. It is set even if `keys` is left empty.
    std::uint64_t key_count = 0;
    /// The sum of `KeyInfo::records` over all keys. It is set even if `keys` is left empty.
    std::uint64_t records = 0;
    /// The sum of `KeyInfo::stored_bytes` over all keys. It is set even if `keys` is left empty.
    std::uint64_t stored_bytes = 0;
};

/// Describes the file and its keys. The cost grows with the number of keys, not with the amount of
/// data.
[[nodiscard]] STREAMFILE_API Result<FileInfo> info(const Store& store);
/// Describes the file as `info` does, but leaves `FileInfo::keys` empty. The cost therefore does
/// not grow with the number of keys. Use `Store::keys` to list them one at a time.
[[nodiscard]] STREAMFILE_API Result<FileInfo> summary(const Store& store);

/// A callback that a long operation calls now and then, on the thread that started the operation.
using Progress = std::function<void(std::uint64_t done_bytes, std::uint64_t total_bytes)>;

/// What `verify` has checked, and found.
struct Verified {
    /// The number of frames checked. A frame is the unit that is written to the file as a whole.
    std::uint64_t frames = 0;
    /// The number of blocks checked. A block holds consecutive records of one key.
    std::uint64_t blocks = 0;
    std::uint64_t records = 0;
    /// The size of an unfinished commit at the end of the file, which is not damage.
    std::uint64_t torn_tail_bytes = 0;
    /// A sentence for each fault. Empty if the file is sound.
    std::vector<std::string> damage;
};

/// Checks every checksum, and the index against the data. Damage is listed in the result, and does
/// not make the call fail.
[[nodiscard]] STREAMFILE_API Result<Verified> verify(const Store& store,
                                                     const Progress& progress = {});

}  // namespace streamfile
