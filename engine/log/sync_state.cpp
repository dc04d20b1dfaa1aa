#include "engine/log/sync_state.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

Error lasting_failure(ErrorCode code, const std::string& cause) {
    return {code, cause + "; open the file again to go on"};
}

}  // namespace

SyncState::SyncState(const std::filesystem::path& path)
    : failure_(lasting_failure(ErrorCode::io,
                               path.native() + " has lost commits that were not yet synced")) {}

SyncState::Turn::Turn(SyncState& state, std::optional<Offset> goal) : state_(state) {
    const Lock lock{state.mutex_};
    while (!goal || state.durable() < *goal) {
        if (!state.is_turn_taken_) {
            state.is_turn_taken_ = is_taken_ = true;
            return;
        }
        state.turn_ended_.wait(state.mutex_);
    }
}

SyncState::Turn::~Turn() {
    if (!is_taken_) return;
    const Lock lock{state_.mutex_};
    state_.is_turn_taken_ = false;
    state_.turn_ended_.notify_all();
}

Slot SyncState::last_sync() const {
    const Lock lock{mutex_};
    return last_sync_;
}

void SyncState::note_sync(const Slot& covered) {
    const Lock lock{mutex_};
    SF_ASSERT(is_turn_taken_);
    last_sync_ = covered;
    durable_ = std::max(durable(), covered.synced.offset);
}

void SyncState::note_synced_mark(Offset mark) {
    if (mark <= durable()) return;
    const Lock lock{mutex_};
    if (!has_failed_) durable_ = std::max(durable(), mark);
}

void SyncState::note_rewind(Offset offset) {
    const Lock lock{mutex_};
    durable_ = std::min(durable(), offset);
    last_sync_ = {};
}

void SyncState::fail(const std::string& cause, ErrorCode code) {
    keep_first(lasting_failure(code, cause));
}

void SyncState::fail_for_lost_commits() {
    const Lock lock{mutex_};
    has_failed_ = true;
}

void SyncState::inherit_failure(const SyncState& predecessor) {
    if (predecessor.has_failed_) keep_first(predecessor.failure());
}

void SyncState::keep_first(Error failure) {
    const Lock lock{mutex_};
    if (has_failed_) return;
    failure_ = std::move(failure);
    has_failed_ = true;
}

Error SyncState::failure() const {
    const Lock lock{mutex_};
    return failure_;
}

}  // namespace streamfile::detail
