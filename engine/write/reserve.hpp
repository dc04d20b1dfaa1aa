#pragma once

#include "engine/commit/commit.hpp"
#include "engine/log/log.hpp"

namespace streamfile::detail {

/// Space that is set aside past the end of the file. Each purpose leaves some for those after it,
/// and all leave enough for retention, whose own frames do not ask. For the holder of the write
/// lock.
class Reserve {
public:
    /// The most that is set aside beyond the end of the file, as a rule.
    static std::uint64_t size_bytes(const Catalog& catalog);

    /// Call when the file may have been cut.
    void forget() { end_ = {}; }
    /// Whether a frame may end at `end` with no more set aside.
    [[nodiscard]] bool covers(const Log& log, Offset end, Purpose purpose) const;
    /// Makes that so, or fails for lack of room.
    Result<void> extend(const Log& log, Offset end, Purpose purpose);
    /// Sets aside what there is room for, after the file was cut.
    void renew(const Log& log);

private:
    Offset end_{};
};

}  // namespace streamfile::detail
