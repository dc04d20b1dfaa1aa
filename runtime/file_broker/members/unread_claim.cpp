#include "runtime/file_broker/members/unread_claim.hpp"

namespace streamfile::detail {

void UnreadClaim::set(std::list<Run> runs, Instant deadline) {
    const Lock lock{mutex_};
    // A lone message is read at once.
    const bool has_several =
        runs.size() > 1 ||
        (!runs.empty() && runs.front().sequences.end > runs.front().sequences.first + 1);
    deadline_ = has_several ? deadline : Instant::max();
    later_ = std::move(runs);
    next_ = 0;
}

std::optional<UnreadClaim::Run> UnreadClaim::start_next_run() {
    const Lock lock{mutex_};
    if (later_.empty()) {
        deadline_ = Instant::max();
        return std::nullopt;
    }
    Run run = std::move(later_.front());
    later_.pop_front();
    present_ = {run.key, run.sequences, run.lane};
    next_ = run.sequences.first;
    return run;
}

Instant UnreadClaim::deadline() const {
    const Lock lock{mutex_};
    return deadline_;
}

void UnreadClaim::give_back_if_due(Ledger& ledger, Instant now) {
    const Lock lock{mutex_};
    if (now < deadline_) return;
    deadline_ = Instant::max();
    const auto release = [&](const KeyRun& run, Sequence first) {
        if (first == 0 || first >= run.sequences.end) return;
        ledger.note(run.key, Journal::Released{{first, run.sequences.end}}, Ledger::Urgency::now);
    };
    release(present_, next_.exchange(0));
    for (const Run& run : std::exchange(later_, {})) release(run, run.sequences.first);
}

}  // namespace streamfile::detail
