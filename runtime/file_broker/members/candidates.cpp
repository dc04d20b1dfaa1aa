#include "runtime/file_broker/members/candidates.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

/// One call of `choose`: what is claimed already, and what has been chosen so far.
class Candidates::Choice {
public:
    Choice(SubscriptionEdit& state, const Claims& claims, Limits given)
        : edit(state), now(state.waiting().clock().now()), limits(given) {
        for (const auto& [member, claim] : claims.all()) {
            for (const auto& [key, runs] : claim.keys) {
                for (const auto& [first, run] : runs) {
                    claimed_[key].emplace(first, run.end);
                    if (run.lane != LaneId::none) claimed_lanes_.emplace(key, run.lane);
                }
            }
        }
    }

    [[nodiscard]] bool is_claimed(const Name& lane) const {
        return claimed_lanes_.contains({lane.first, lane.second});
    }

    /// Returns the first run of sequences from `first` on that no member has.
    [[nodiscard]] Sequences unclaimed_from(std::string_view key, Sequence first) const {
        const auto runs = claimed_.find(key);
        if (runs == claimed_.end()) return {first, max_number};
        auto later = runs->second.upper_bound(first);
        if (later != runs->second.begin()) first = std::max(first, std::prev(later)->second);
        for (; later != runs->second.end() && later->first <= first; ++later) {
            first = std::max(first, later->second);
        }
        return {first, later == runs->second.end() ? max_number : later->first};
    }

    void take(const Name& lane, Sequences sequences) {
        limits.messages -= sequences.end - sequences.first;
        // A message whose record could not be read at first may be in two queues.
        claimed_[lane.first].emplace(sequences.first, sequences.end);
        if (!chosen.empty() && chosen.back().sequences.end == sequences.first &&
            chosen.back().lane == lane.second && chosen.back().key == lane.first) {
            chosen.back().sequences.end = sequences.end;
        } else {
            chosen.push_back({lane.first, sequences, lane.second});
        }
    }

    SubscriptionEdit& edit;
    const WaitTime now;
    /// `messages` counts down.
    Limits limits;
    std::vector<KeyRun> chosen;

private:
    std::map<std::string_view, std::map<Sequence, Sequence>> claimed_;
    std::set<std::pair<std::string_view, LaneId>> claimed_lanes_;
};

void Candidates::add(const KeyRun& run) {
    Sequences added = run.sequences;
    if (added.first >= added.end) return;
    const auto [queue, is_new] = queues_.try_emplace({run.key, run.lane});
    if (is_new) ready_.push_back(queue);
    KeySum& sum = keys_[run.key];
    sum = {sum.queues + (is_new ? 1 : 0), std::max(sum.end, added.end)};
    std::vector<Sequences>& runs = queue->second.runs;
    const auto live = runs.begin() + static_cast<std::ptrdiff_t>(queue->second.first);
    const auto first = std::ranges::lower_bound(live, runs.end(), added.first, {}, &Sequences::end);
    auto last = first;
    for (; last != runs.end() && last->first <= added.end; ++last) {
        added = {std::min(added.first, last->first), std::max(added.end, last->end)};
        --run_count_;
    }
    runs.insert(runs.erase(first, last), added);
    ++run_count_;
}

Sequence Candidates::end_in(std::string_view key) const {
    const auto sum = keys_.find(key);
    return sum == keys_.end() ? 0 : sum->second.end;
}

WaitTime Candidates::next_due() const {
    return std::min(next_loose_due_, waiting_.empty() ? latest_wait_time : waiting_.begin()->first);
}

Result<std::vector<KeyRun>> Candidates::choose(SubscriptionEdit& edit, Limits limits) {
    Choice choice{edit, *SF_TRY(edit.claims()), limits};
    next_loose_due_ = latest_wait_time;
    while (!waiting_.empty() && waiting_.begin()->first <= choice.now) {
        ready_.push_back(waiting_.extract(waiting_.begin()).mapped());
    }
    for (std::size_t left = ready_.size(); left > 0 && choice.limits.messages > 0; --left) {
        const auto queue = ready_.front();
        const std::optional<WaitTime> due = SF_TRY(choose_from(queue, choice));
        if (queue->second.first == queue->second.runs.size()) {
            if (--keys_.at(queue->first.first).queues == 0) keys_.erase(queue->first.first);
            queues_.erase(queue);
        } else if (due) {
            waiting_.emplace(*due, queue);
        } else {
            ready_.push_back(queue);
        }
        ready_.pop_front();
    }
    std::ranges::sort(choice.chosen, {}, [](const KeyRun& run) {
        return std::pair{std::string_view{run.key}, run.sequences.first};
    });
    return std::move(choice.chosen);
}

Result<std::optional<WaitTime>> Candidates::choose_from(Queues::iterator place, Choice& choice) {
    auto& [name, queue] = *place;
    const std::string& key = name.first;
    const bool is_lane = name.second != LaneId::none;
    if (is_lane && choice.is_claimed(name)) return std::nullopt;
    const SubscriptionEdit::Key& state = *SF_TRY(choice.edit.key(key));
    const RangeSet& settled = state.position.settled;
    // This takes in the messages that were woken since the queue's first was found.
    Sequence& front = queue.runs[queue.first].first;
    if (has_whole_keys_) front = std::min(front, settled.base());

    const std::size_t most = std::min(
        choice.limits.messages, is_lane ? choice.limits.messages_of_lane : choice.limits.messages);
    std::size_t count = 0;
    std::optional<WaitTime> due;
    bool is_blocked = false;
    std::size_t index = queue.first;
    for (; index < queue.runs.size() && count < most && !is_blocked; ++index) {
        const Sequences run = queue.runs[index];
        for (Sequence next = run.first; count < most && !is_blocked;) {
            next = settled.next_missing(next);
            if (next >= run.end) break;
            const Sequences free = choice.unclaimed_from(key, next);
            if (free.first > next) {
                is_blocked = is_lane;
                next = free.first;
                continue;
            }
            Sequence end =
                std::min({run.end, free.end, settled.next_member(next), next + (most - count)});
            if (next < state.waits.end) {
                end = next + 1;
                const Wait wait = SF_TRY(choice.edit.find_wait(key, next)).value_or(Wait{});
                if (wait.kind == Wait::Kind::unsettled && wait.due > choice.now) {
                    is_blocked = is_lane;
                    if (is_lane && count == 0) due = wait.due;
                    if (!is_lane) next_loose_due_ = std::min(next_loose_due_, wait.due);
                    ++next;
                    continue;
                }
            }
            choice.take(name, {next, end});
            count += end - next;
            next = end;
        }
    }
    drop_settled(queue, index - queue.first, settled);
    return due;
}

void Candidates::drop_settled(Queue& queue, std::size_t count, const RangeSet& settled) {
    std::size_t kept = queue.first + count;
    for (std::size_t index = kept; index-- > queue.first;) {
        const Sequences run{settled.next_missing(queue.runs[index].first), queue.runs[index].end};
        if (run.first < run.end) queue.runs[--kept] = run;
    }
    run_count_ -= kept - queue.first;
    queue.first = kept;
    if (2 * queue.first < queue.runs.size()) return;
    queue.runs.erase(queue.runs.begin(), queue.runs.begin() + static_cast<std::ptrdiff_t>(
                                                                  std::exchange(queue.first, 0)));
}

}  // namespace streamfile::detail
