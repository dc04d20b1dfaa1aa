#pragma once

#include "engine/commit/commit.hpp"
#include "engine/log/log.hpp"

namespace streamfile::detail {

/// Keeps plain appends out of keys whose policy of retention is at its limit. Not thread-safe, and
/// only for the holder of the write lock.
class ByteLimits {
public:
    /// Call on taking the write lock. Policies do not change while it is held.
    void restart(const Log& log);
    [[nodiscard]] bool has_policies() const { return has_policies_; }

    /// Whether no limit can be reached by `incoming_bytes` more, even once `unwritten_bytes` are
    /// written. Cheap as a rule.
    [[nodiscard]] bool is_surely_open(std::size_t unwritten_bytes, std::uint64_t incoming_bytes);
    /// Fails if one of the commit's keys would be at its limit with `unwritten_bytes` more.
    [[nodiscard]] Result<void> check(const CommitView& commit, std::size_t unwritten_bytes) const;
    void note_appended(std::size_t size_bytes) { room_bytes_ = excess(room_bytes_, size_bytes); }

private:
    const Log* log_ = nullptr;
    bool has_policies_ = false;
    /// So much can be appended before it is worth looking again.
    std::uint64_t room_bytes_ = 0;
};

}  // namespace streamfile::detail
