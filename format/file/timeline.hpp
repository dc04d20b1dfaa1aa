#pragma once

#include <streamfile/record.hpp>

#include "format/file/file_header.hpp"

#include <optional>
#include <string>
#include <string_view>

// A timeline is the life of a file under one id. A restore starts a new one, because the restored
// file gives out sequences that the original has already used for other records. The records that
// it keeps stay in the timeline in which they were appended, and so keep their message ids.
namespace streamfile::detail {

/// The number of timelines that the value of the entry `timelines_name` lists.
std::uint64_t timeline_count(std::string_view timelines);
/// The id of the oldest of them.
std::optional<FileId> first_timeline(std::string_view timelines);
/// Adds a timeline, which was left at `time`, to the value of that entry.
void add_timeline(std::string& timelines, const FileId& id, Timestamp time);

/// Notes in the value of a key's entry in `Space::timeline` that the timeline with this index was
/// left when the key's next sequence was `next`. Returns false, and changes nothing, if the key has
/// had no record in that timeline.
bool add_timeline_end(std::string& ends, std::uint64_t index, Sequence next);

/// Returns the id of the earlier timeline in which a key's record was appended, or nothing if it
/// was appended in the present one.
std::optional<FileId> earlier_timeline_of(std::string_view timelines, std::string_view ends,
                                          Sequence sequence);

}  // namespace streamfile::detail
