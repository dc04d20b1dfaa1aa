#pragma once

#include "format/bytes/checksum.hpp"
#include "format/file/entry.hpp"
#include "format/file/frame.hpp"
#include "format/text/pattern.hpp"

#include <vector>

// A topic is a hash of something that a follower can wait for. Each frame concerns a few topics.
namespace streamfile::detail {

enum class Topic : std::uint64_t {};
using Topics = std::vector<Topic>;

/// The records of a key.
inline Topic key_topic(std::string_view key) {
    return Topic{checksum(key)};
}

/// The records of all keys that match. It may cover other keys too: all that start like the
/// pattern, up to its last dot before a `*`.
inline Topic pattern_topic(const Pattern& pattern) {
    const std::string_view prefix = pattern.prefix();
    return key_topic(pattern.is_key() ? prefix : prefix.substr(0, prefix.rfind('.') + 1));
}

/// The changes to an entry. All retention policies share one topic.
inline Topic entry_topic(std::string_view name) {
    return Topic{checksum(is_in(Space::policy, name) ? name.substr(0, 1) : name, 1)};
}

/// Calls `visit` with each topic that the frame concerns, perhaps more than once.
template <class Visit>
void for_each_topic(const Frame& frame, const Visit& visit) {
    if (frame.kind != FrameKind::data) return;
    if (!frame.blocks.empty()) visit(key_topic({}));
    for (const FrameBlock& block : frame.blocks) {
        const std::string_view key = block.key;
        visit(key_topic(key));
        for (auto dot = key.find('.'); dot != std::string_view::npos;
             dot = key.find('.', dot + 1)) {
            visit(key_topic(key.substr(0, dot + 1)));
        }
    }
    for (const Entry& entry : frame.entries) visit(entry_topic(entry.name));
}

}  // namespace streamfile::detail
