#pragma once

/// @file
/// Conversion between stream files and SeaStreamer files.

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/inspect.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace streamfile {

/// What `convert` copied, and what the format of the copy could not keep.
struct Converted {
    std::uint64_t records = 0;
    std::uint64_t keys = 0;
    /// The number of records whose sequence has changed, because a stream file numbers each key's
    /// records from 1 and skips none.
    std::uint64_t renumbered_records = 0;
    /// The number of keys that had several SeaStreamer shards. The messages of such a key become
    /// one stream, in the order in which the original file has them.
    std::uint64_t merged_keys = 0;
    /// The number of records whose timestamp has changed, because SeaStreamer stores whole
    /// milliseconds from 1970 on.
    std::uint64_t rounded_times = 0;
    /// Whether values, delays, subscriptions or retention policies were left out, because a
    /// SeaStreamer file cannot hold them.
    bool left_state = false;
    /// The size of an unfinished message or commit at the end of the original. It is not copied.
    std::uint64_t torn_tail_bytes = 0;
    /// A sentence for each fault in the original. Faults do not stop the conversion: the copy has
    /// every record that could be read.
    std::vector<std::string> damage;
};

/// Writes the records of `original` to `copy` in the format `to`. It keeps their keys, their order
/// within a key, their times, headers and payloads, and the end-of-stream mark. `copy` appears
/// whole or not at all. Memory use grows with the number of keys and the largest record. The
/// function is thread-safe.
///
/// Fails with `already_exists` if `copy` exists, and with `invalid_argument` if `original` already
/// has the format `to`.
[[nodiscard]] STREAMFILE_API Result<Converted> convert(const std::filesystem::path& original,
                                                       const std::filesystem::path& copy,
                                                       FileKind to, const Progress& progress = {});

}  // namespace streamfile
