#pragma once

#include "runtime/file_broker/ledger/ledger.hpp"
#include "runtime/persistence/subscription_lock.hpp"

#include <unordered_set>

namespace streamfile::detail {

/// The name whose lock a member holds for as long as it lives.
std::string member_lock_name(std::string_view subscription, MemberId member);

/// Watches the other members of a shared subscription, and ends the claims of those that have died
/// or stand still. One thread at a time.
///
/// A member has died if nobody holds its lock. It stands still if its claim has not been renewed
/// for as long as its `timeout`. That is measured by the watcher, so no clocks have to agree.
class MemberWatch {
public:
    /// `file` must outlive the watch. Without `has_locks`, no member is ever known to have died.
    MemberWatch(SharedFile& file, std::optional<MemberId> self, bool has_locks)
        : file_(file), self_(self), has_locks_(has_locks) {}

    /// Ends the claims of absent members. The messages that a dead one was handling become
    /// suspects. At a start, `is_starting` makes it look at each member at once. If the caller is
    /// no member, it then ends all claims.
    Result<void> evict(SubscriptionEdit& edit, bool is_starting);
    /// Call this once those changes are committed.
    void note_committed(const Status& status);
    /// When `evict` may next find a member absent that has claimed messages.
    [[nodiscard]] Instant next_look() const { return next_look_; }

private:
    struct Seen {
        /// The claim's serial, and since when it has had that.
        std::uint64_t serial = 0;
        Instant since;
        Instant next_probe;
        bool is_dead = false;
    };
    struct Evicted {
        MemberId member{};
        bool is_dead = false;
        bool had_messages = false;
    };

    Result<void> add_suspects(SubscriptionEdit& edit, MemberId member, const WorkClaim& claim);

    SharedFile& file_;
    const std::optional<MemberId> self_;
    const bool has_locks_;
    std::map<MemberId, Seen> seen_;
    /// By the last call of `evict`.
    std::vector<Evicted> evicted_;
    Instant next_look_ = Instant::max();
};

}  // namespace streamfile::detail
