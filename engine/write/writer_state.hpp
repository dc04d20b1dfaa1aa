#pragma once

#include <cstdint>
#include <optional>

// The writer's states, and a pure function for the transitions. docs/architecture.md has a picture.
namespace streamfile::detail {

/// Says whether the handle has the write lock, whether a thread is its leader, and whether it takes
/// commits.
enum class WriterState : std::uint8_t {
    /// The handle does not have the write lock.
    unlocked,
    /// The leader is waiting for the write lock, or catching up with the file.
    locking,
    /// The handle has the lock and takes commits. There is no leader.
    holding,
    /// The handle has the lock and takes commits, while the leader writes.
    writing,
    /// The handle takes no commit, and will release the lock once the backlog is empty. There is no
    /// leader yet to empty it.
    yielding,
    /// The handle takes no commit, and will release the lock once the backlog is empty. The leader
    /// is writing the rest of the backlog, or failing it.
    finishing,
    /// The handle has the lock and takes no commit. The leader writes frames other than drafts, for
    /// example for retention.
    exclusive,
    /// The handle has the lock and takes no commit. The leader writes a lone commit of its own,
    /// which is not in the backlog.
    bypassing,
    closed,
};

enum class WriterEvent : std::uint8_t {
    /// A thread needs the write lock, and becomes the leader.
    start_locking,
    lock_taken,
    lock_failed,
    /// A thread needs drafts written, and becomes the leader.
    start_writing,
    /// A thread needs the file to itself, and becomes the leader.
    start_exclusive,
    /// A thread has a lone commit to write, and becomes the leader.
    start_bypass,
    /// Another handle wants the lock, a write has failed, or memory has run out.
    must_yield,
    /// The thread stops being the leader, and the handle keeps the write lock.
    step_down,
    /// The thread releases the write lock, and stops being the leader.
    release,
    close,
};

/// Returns the state that `event` leads to, or nothing if it cannot happen in `state`.
constexpr std::optional<WriterState> next_state(WriterState state, WriterEvent event) {
    using enum WriterState;
    using enum WriterEvent;
    switch (state) {
        case unlocked:
            if (event == start_locking) return locking;
            if (event == close) return closed;
            break;
        case locking:
            if (event == lock_taken) return holding;
            if (event == lock_failed) return unlocked;
            break;
        case holding:
            if (event == start_writing) return writing;
            if (event == start_exclusive) return exclusive;
            if (event == start_bypass) return bypassing;
            if (event == must_yield) return yielding;
            break;
        case writing:
            if (event == must_yield) return finishing;
            if (event == step_down) return holding;
            if (event == release) return unlocked;
            break;
        case yielding:
            if (event == start_writing) return finishing;
            break;
        case finishing:
            if (event == must_yield) return finishing;
            if (event == step_down) return yielding;
            if (event == release) return unlocked;
            break;
        case exclusive:
            if (event == release) return unlocked;
            break;
        case bypassing:
            if (event == step_down) return holding;
            if (event == release) return unlocked;
            break;
        case closed:
            break;
    }
    return std::nullopt;
}

constexpr bool has_leader(WriterState state) {
    using enum WriterState;
    return state == locking || state == writing || state == finishing || state == exclusive ||
           state == bypassing;
}

constexpr bool has_write_lock(WriterState state) {
    using enum WriterState;
    return state != unlocked && state != locking && state != closed;
}

constexpr bool takes_commits(WriterState state) {
    return state == WriterState::holding || state == WriterState::writing;
}

}  // namespace streamfile::detail
