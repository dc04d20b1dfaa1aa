#pragma once

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/inspect.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace streamfile {

/// What `convert` did, and what the other format could not keep.
struct Converted {
    std::uint64_t records = 0;
    std::uint64_t keys = 0;
    /// Records with another sequence: a stream file counts each key from 1, without gaps.
    std::uint64_t renumbered_records = 0;
    /// Keys that had several shards, whose messages are now one stream in the order of the file.
    std::uint64_t merged_keys = 0;
    /// Records with another time: SeaStreamer has whole milliseconds, from 1970 on.
    std::uint64_t rounded_times = 0;
    /// Whether the original has subscriptions or policies, which SeaStreamer cannot hold.
    bool left_state = false;
    /// What the original has of an unfinished message or commit.
    std::uint64_t torn_tail_bytes = 0;
    /// A sentence for each fault in the original. The copy has all that could be read.
    std::vector<std::string> damage;
};

/// Writes the records of `original` to `copy` in the other format, with their keys, order within a
/// key, times, headers and payloads, and the mark of the end of the stream. `copy` must not exist,
/// and appears whole or not at all. Memory follows the keys and the largest record.
/// Thread-safe. Fails with `already_exists`, or `invalid_argument` if `original` is of that kind.
[[nodiscard]] STREAMFILE_API Result<Converted> convert(const std::filesystem::path& original,
                                                       const std::filesystem::path& copy,
                                                       FileKind to, const Progress& progress = {});

}  // namespace streamfile
