#pragma once

#include "runtime/persistence/subscription_edit.hpp"

#include <list>

namespace streamfile::detail {

/// The messages that a member of a shared subscription has found, and that it does not know to be
/// settled, by lane. It chooses which of them to claim. A message stays here while any member has
/// it, so it is chosen again if that member lets it go or dies. It does no I/O of its own and reads
/// no clock. One thread at a time.
class Candidates {
public:
    /// `has_whole_keys` says that all messages of a key are in one queue.
    explicit Candidates(bool has_whole_keys) : has_whole_keys_(has_whole_keys) {}

    /// Adds messages, which may be here already.
    void add(const KeyRun& run);
    /// The end of the last run that was added in this key, or 0 if none of its runs is left.
    [[nodiscard]] Sequence end_in(std::string_view key) const;
    [[nodiscard]] std::size_t run_count() const { return run_count_; }

    struct Limits {
        std::size_t messages = 1;
        std::size_t messages_of_lane = 1;
    };
    /// Returns messages that are free to be claimed, in order of key and sequence. Those of a lane
    /// are its first, and only of a lane in which no member has any and none waits.
    Result<std::vector<KeyRun>> choose(SubscriptionEdit& edit, Limits limits);
    /// When a message falls due that the last `choose` had to leave.
    [[nodiscard]] WaitTime next_due() const;

private:
    using Name = std::pair<std::string, LaneId>;
    struct Queue {
        /// In ascending order, from `first` on. They neither overlap nor touch.
        std::vector<Sequences> runs;
        std::size_t first = 0;
    };
    using Queues = std::map<Name, Queue>;
    struct KeySum {
        std::size_t queues = 0;
        Sequence end = 0;
    };
    class Choice;

    /// Returns when the lane's first message is due, if the lane has to wait for that.
    Result<std::optional<WaitTime>> choose_from(Queues::iterator queue, Choice& choice);
    /// Drops the settled runs among the queue's first `count`.
    void drop_settled(Queue& queue, std::size_t count, const RangeSet& settled);

    const bool has_whole_keys_;
    Queues queues_;
    std::map<std::string, KeySum, std::less<>> keys_;
    /// Each queue is in one of these two. The ready ones take turns.
    std::list<Queues::iterator> ready_;
    std::multimap<WaitTime, Queues::iterator> waiting_;
    std::size_t run_count_ = 0;
    /// The first due time among the messages that wait outside any lane.
    WaitTime next_loose_due_ = latest_wait_time;
};

}  // namespace streamfile::detail
