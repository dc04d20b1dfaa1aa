#include "runtime/file_broker/committer.hpp"

#include <unordered_set>

namespace streamfile::detail {
namespace {

using Urgency = Ledger::Urgency;

/// How long an ack that appends no records waits, so that later acks can share its commit.
constexpr std::chrono::milliseconds ack_delay{10};
/// After a commit of `busy_records` or more, the next one starts `busy_interval` after it did.
/// Commits that followed each other at once would stay small, and each costs as much as many
/// records do.
constexpr std::size_t busy_records = 8;
constexpr std::chrono::microseconds busy_interval{500};
/// Groups are copied into one commit up to this size. A larger one is worth a commit of its own.
constexpr std::size_t joint_commit_bytes = std::size_t{1} << 20;

}  // namespace

void Committer::request(std::weak_ptr<Ownership> owner, Urgency urgency) {
    const Lock lock{mutex_};
    requests_.push_back(std::move(owner));
    if (urgency <= urgency_) return;
    urgency_ = urgency;
    wakeup().notify();
}

Step Committer::step(Instant now, std::size_t /*limit*/) {
    {
        const Lock lock{mutex_};
        if (urgency_ == Urgency::none) return {};
        commit_at_ = std::min(commit_at_, now + ack_delay);
        if (urgency_ == Urgency::now) {
            const bool is_busy = is_concurrent_ && last_records_ >= busy_records;
            commit_at_ = std::min(commit_at_, is_busy ? last_start_ + busy_interval : now);
        }
        if (now < commit_at_) return {0, commit_at_};
        last_start_ = now;
        last_records_ = 0;
    }
    return {commit_requested()};
}

std::size_t Committer::commit_requested() {
    std::vector<std::weak_ptr<Ownership>> requests;
    {
        const Lock lock{mutex_};
        requests.swap(requests_);
        urgency_ = Urgency::none;
        commit_at_ = Instant::max();
    }
    Owners owners;
    std::unordered_set<const Ownership*> listed;
    for (const std::weak_ptr<Ownership>& request : requests) {
        std::shared_ptr<Ownership> owner = request.lock();
        // A subscription that is paused tries again at its own pace.
        if (owner && owner->is_owner() && !owner->is_broken() &&
            owner->status().state() != SubscriptionState::paused &&
            listed.insert(owner.get()).second) {
            owners.push_back(std::move(owner));
        }
    }
    std::size_t committed = 0;
    for (std::size_t next = 0; next < owners.size();) {
        for (const Result<void>& result : commit_together(std::span{owners}.subspan(next))) {
            if (owners[next++]->note_commit(result)) ++committed;
        }
    }
    if (committed > 0) file_->note_progress();
    return committed;
}

std::vector<Result<void>> Committer::commit_together(
    std::span<const std::shared_ptr<Ownership>> owners) {
    const Lock turn{file_->commit_mutex()};
    std::vector<Result<void>> results;
    std::vector<std::pair<std::size_t, const Commit*>> groups;
    std::size_t bytes = 0;
    std::size_t records = 0;
    for (const std::shared_ptr<Ownership>& owner : owners) {
        const Result<const Commit*> group =
            owner->is_broken() ? nullptr : owner->ledger().oldest_group();
        if (group && *group != nullptr) {
            bytes += (*group)->size_bytes();
            if (bytes > joint_commit_bytes && !groups.empty()) break;
            records += (*group)->record_count();
            groups.emplace_back(results.size(), *group);
        }
        results.push_back(group.map([](const Commit* /*group*/) {}));
    }

    // A failure is most likely due to one of the groups, so each is then tried alone. But after a
    // timeout each would wait for the write lock in turn.
    std::optional<Result<void>> joint;
    if (groups.size() > 1) {
        Commit commit{Purpose::settlement};
        for (const auto& [index, group] : groups) commit.append(*group);
        joint = file_->commit_settlements(commit);
        if (!*joint && joint->error().code != ErrorCode::timeout &&
            joint->error().code != ErrorCode::outcome_unknown) {
            joint.reset();
        }
    }
    for (const auto& [index, group] : groups) {
        results[index] = joint ? *joint : file_->commit_settlements(*group);
        if (results[index]) owners[index]->ledger().note_committed();
    }
    const Lock lock{mutex_};
    last_records_ += records;
    return results;
}

}  // namespace streamfile::detail
