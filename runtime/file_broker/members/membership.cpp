#include "runtime/file_broker/members/membership.hpp"

#include "runtime/file_broker/ledger/suspects.hpp"

namespace streamfile::detail {
namespace {

/// A member's lock is probed this often while its claim does not change.
constexpr std::chrono::milliseconds probe_interval{200};
/// A member that runs has this long to settle a call that has timed out.
constexpr std::chrono::milliseconds timeout_margin{100};
/// If a dead member has left no marks, this many of its first messages are suspects.
constexpr std::size_t unmarked_suspects = 64;

}  // namespace

std::string member_lock_name(std::string_view subscription, MemberId member) {
    return fmt::format("{}/{:016x}", subscription, static_cast<std::uint64_t>(member));
}

Result<void> MemberWatch::evict(SubscriptionEdit& edit, bool is_starting) {
    Claims& claims = *SF_TRY(edit.claims());
    const Instant now = file_.clock().now();
    std::optional<LockProbe> probe;
    std::erase_if(seen_, [&](const auto& one) { return !claims.all().contains(one.first); });
    evicted_.clear();
    next_look_ = Instant::max();
    for (const auto& [member, claim] : claims.all()) {
        if (member == self_ || (claim.keys.empty() && !is_starting)) continue;
        Seen& seen = seen_[member];
        if (seen.serial != claim.serial) seen = {claim.serial, now, now + probe_interval};
        if (has_locks_ && !seen.is_dead && (is_starting || now >= seen.next_probe)) {
            if (!probe) probe.emplace(file_.handle().location());
            seen.is_dead =
                probe->is_held(member_lock_name(edit.subscription().name, member)) == false;
            seen.next_probe = now + probe_interval;
        }
        const bool is_patient = claim.keys.empty() || claim.patience.count() == 0;
        const Instant limit =
            is_patient ? Instant::max() : after(seen.since, claim.patience + timeout_margin);
        if (seen.is_dead || now >= limit || !self_) {
            evicted_.push_back({member, seen.is_dead, !claim.keys.empty()});
            if (seen.is_dead) SF_TRY(add_suspects(edit, member, claim));
        } else if (!claim.keys.empty()) {
            next_look_ = std::min({next_look_, limit, has_locks_ ? seen.next_probe : limit});
        }
    }
    for (const Evicted& one : evicted_) claims.erase(one.member);
    return {};
}

Result<void> MemberWatch::add_suspects(SubscriptionEdit& edit, MemberId member,
                                       const WorkClaim& claim) {
    const Marks marks = find_marks(file_, static_cast<std::uint64_t>(member), false);
    std::size_t window = marks.are_complete ? 0 : unmarked_suspects;
    for (const auto& [key, runs] : claim.keys) {
        // A claim cannot reach past its key, unless the file lies.
        const Sequence end = SF_TRY(edit.handle().range(key)).next;
        for (const auto& [first, run] : runs) {
            for (Sequence sequence = first; sequence < std::min(run.end, end); ++sequence) {
                if (window == 0 && !marks.contain(key, sequence)) continue;
                window = excess(window, 1);
                KeyPosition& position = SF_TRY(edit.change(key))->position;
                if (!position.settled.contains(sequence)) position.charges.emplace(sequence, 0);
            }
        }
    }
    return {};
}

void MemberWatch::note_committed(const Status& status) {
    for (const Evicted& one : std::exchange(evicted_, {})) {
        if (one.is_dead) find_marks(file_, static_cast<std::uint64_t>(one.member), true);
        if (!one.had_messages) continue;
        status.log(LogLevel::info, one.is_dead
                                       ? "taking over the messages of a process that has died"
                                       : "taking over the messages of a process that stands still");
    }
}

}  // namespace streamfile::detail
