#pragma once

#include <cstdint>

namespace streamfile::detail {

/// What recovery has found at the offset where the next frame should be.
enum class Finding : std::uint8_t {
    /// A sound header that continues the chain, and a body that passed its checks. Below the synced
    /// mark the body is not checked, so there such a header is enough.
    whole,
    bad_body,
    /// No sound header, or one that does not continue the chain.
    bad_header,
};

struct Evidence {
    Finding finding = Finding::whole;
    /// Whether a slot or a later frame says that this offset was synced.
    bool was_synced = false;
    /// Whether the finding comes from a second read, which bypassed the page cache.
    bool was_reread = false;
};

enum class Verdict : std::uint8_t {
    /// The frame is part of the log. If one of its blocks is damaged, the reader that comes to that
    /// block reports the damage.
    accept,
    /// The bytes must be read again, from the device, before they are called damage.
    reread,
    /// The bytes are kept and reported, and recovery goes on at the next sound frame.
    damage,
    /// The log ends here. The next writer cuts off what follows.
    torn_tail,
};

/// Decides what to do about the next frame. docs/format.md has the same rules as a table.
constexpr Verdict judge(Evidence evidence) {
    if (evidence.finding == Finding::whole) return Verdict::accept;
    if (!evidence.was_synced) return Verdict::torn_tail;
    if (evidence.finding == Finding::bad_body) return Verdict::accept;
    return evidence.was_reread ? Verdict::damage : Verdict::reread;
}

}  // namespace streamfile::detail
