#include "runtime/file_broker/ownership/committer.hpp"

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
/// Changes are copied into one commit up to about this size. Larger ones are worth a commit of
/// their own.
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
        commit_at_ = std::min(commit_at_, now + std::max<std::chrono::nanoseconds>(
                                                    ack_delay, 2 * file_->member_pace()));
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
    std::vector<std::optional<Result<void>>> results = try_together(owners);
    std::vector<Result<void>> all;
    for (std::size_t index = 0; index < results.size(); ++index) {
        std::optional<Result<void>>& result = results[index];
        all.push_back(result ? *std::move(result) : owners[index]->ledger().commit());
    }
    return all;
}

std::vector<std::optional<Result<void>>> Committer::try_together(
    std::span<const std::shared_ptr<Ownership>> owners) {
    const Lock turn{file_->commit_mutex()};
    std::vector<std::optional<Result<void>>> results;
    std::vector<std::pair<std::size_t, const Commit*>> parts;
    std::size_t bytes = 0;
    std::size_t records = 0;
    for (const std::shared_ptr<Ownership>& owner : owners) {
        if (bytes > joint_commit_bytes) break;
        results.emplace_back();
        if (owner->is_broken()) {
            results.back() = Result<void>{};
            continue;
        }
        Ledger& ledger = owner->ledger();
        const Ledger::Uncommitted uncommitted = ledger.uncommitted();
        records += uncommitted.records;
        // The commit of a member often meets another member's, and would fail them all.
        if (owners.size() == 1 || ledger.member() || uncommitted.bytes > joint_commit_bytes)
            continue;
        const Result<const Commit*> part = ledger.prepare_commit();
        if (part && *part == nullptr) results.back() = Result<void>{};
        if (!part || *part == nullptr) continue;
        bytes += (*part)->size_bytes();
        parts.emplace_back(results.size() - 1, *part);
    }
    {
        const Lock lock{mutex_};
        last_records_ += records;
    }
    if (parts.empty()) return results;

    Commit commit{Purpose::settlement};
    for (const auto& [index, part] : parts) commit.append(*part);
    const Result<void> joint = file_->handle().try_commit(commit).map([](bool /*is_made*/) {});
    // A failure is most likely due to one of the parts, so each is then tried alone. But after a
    // timeout each would wait for the write lock in turn.
    const bool is_final = joint || joint.error().code == ErrorCode::timeout ||
                          joint.error().code == ErrorCode::outcome_unknown;
    for (const auto& [index, part] : parts) {
        owners[index]->ledger().finish_commit(joint.has_value());
        if (is_final) results[index] = joint;
    }
    return results;
}

}  // namespace streamfile::detail
