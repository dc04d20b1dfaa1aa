#pragma once

#include "engine/batch/commit.hpp"
#include "engine/log/rules.hpp"

namespace streamfile::detail {

/// Refuses to publish to keys whose retention policy is at its byte limit. Not thread-safe, and
/// only for the holder of the write lock.
class ByteLimits {
public:
    /// Call this each time the write lock is taken. It notes whether the file has any policy, which
    /// cannot change while the lock is held.
    void restart(Log& log);
    [[nodiscard]] bool has_policies() const { return has_policies_; }

    /// Whether every `max_bytes` in the file has room for both the backlog's `unwritten_bytes` and
    /// a new commit's `incoming_bytes`. If not, the commit may still fit, because a limit that is
    /// short of room may not cover its keys. The room is cached in `room_bytes_`, and is computed
    /// from the catalog again only when the cached amount is too small.
    Result<bool> is_surely_open(std::size_t unwritten_bytes, std::uint64_t incoming_bytes);
    /// Returns the rule of one of the commit's keys that would be at its limit with
    /// `unwritten_bytes` more, if there is one.
    Result<std::optional<Rule>> find_full(const CommitView& commit,
                                          std::size_t unwritten_bytes) const;
    void note_appended(std::size_t size_bytes) { room_bytes_ = excess(room_bytes_, size_bytes); }

private:
    Log* log_ = nullptr;
    bool has_policies_ = false;
    /// This many bytes can be appended before any limit could be reached.
    std::uint64_t room_bytes_ = 0;
};

/// Fails with the `no_space` that says the rule's `max_bytes` is reached, and what to do about it.
Result<void> limit_is_reached(Log& log, const Rule& rule);

}  // namespace streamfile::detail
