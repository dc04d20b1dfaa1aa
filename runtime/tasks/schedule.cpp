#include "runtime/tasks/schedule.hpp"

#include "format/errors/assert.hpp"

#include <limits>

namespace streamfile::detail {

template <class Change>
void Schedule::update(Id id, const Change& change) {
    const auto found = entries_.find(id);
    if (found == entries_.end()) return;
    Entry& entry = found->second;
    const std::size_t was_busy = entry.busy();
    const Instant was_due = entry.due;
    change(entry);

    const bool handles = entry.needs.role == Task::Role::handling;
    if (handles) handling_ += entry.busy() - was_busy;
    if (entry.is_removed) entry.due = Instant::max();
    if (entry.due != was_due) {
        timers_.erase({was_due, id});
        if (entry.due != Instant::max()) timers_.emplace(entry.due, id);
    }
    const bool is_ready =
        entry.is_wanted && !entry.is_removed && entry.busy() < entry.needs.threads;
    if (is_ready && !entry.rank) {
        entry.rank = {handles, -std::int64_t{entry.needs.priority}, ++last_turn_};
        queue_.emplace(*entry.rank, id);
    } else if (!is_ready && entry.rank) {
        queue_.erase(*entry.rank);
        entry.rank.reset();
    }
    if (entry.is_removed && entry.running == 0) entries_.erase(found);
}

Schedule::Id Schedule::add(Task::Needs needs) {
    entries_.emplace(++last_id_, Entry{needs});
    wake(last_id_);
    return last_id_;
}

void Schedule::remove(Id id) {
    update(id, [](Entry& entry) { entry.is_removed = true; });
}

void Schedule::wake(Id id) {
    update(id, [](Entry& entry) { entry.is_wanted = true; });
}

void Schedule::wake_at(Id id, Instant due) {
    update(id, [&](Entry& entry) { entry.due = std::min(entry.due, due); });
}

void Schedule::set_stuck(Id id, std::size_t count) {
    update(id, [&](Entry& entry) { entry.stuck = count; });
}

void Schedule::wake_due(Instant now) {
    while (!timers_.empty() && timers_.begin()->first <= now) {
        update(timers_.begin()->second, [](Entry& entry) {
            entry.due = Instant::max();
            entry.is_wanted = true;
        });
    }
}

Instant Schedule::next_due() const {
    return timers_.empty() ? Instant::max() : timers_.begin()->first;
}

std::optional<Schedule::Id> Schedule::next() const {
    if (queue_.empty()) return std::nullopt;
    const auto& [rank, id] = *queue_.begin();
    if (std::get<bool>(rank) && handling_ >= max_handling_) return std::nullopt;
    return id;
}

std::vector<Schedule::Id> Schedule::ready(Task::Role role) const {
    std::vector<Id> ids;
    for (const auto& [rank, id] : queue_) {
        if (entries_.at(id).needs.role == role) ids.push_back(id);
    }
    std::ranges::sort(ids, {}, [&](Id id) {
        return std::pair{-std::int64_t{entries_.at(id).needs.priority}, id};
    });
    return ids;
}

std::optional<int> Schedule::waiting_priority() const {
    if (handling_ < max_handling_) return std::nullopt;
    const auto first = queue_.lower_bound({true, std::numeric_limits<std::int64_t>::min(), 0});
    if (first == queue_.end()) return std::nullopt;
    return entries_.at(first->second).needs.priority;
}

bool Schedule::begin(Id id) {
    bool begins = false;
    update(id, [&](Entry& entry) {
        begins = entry.rank.has_value();
        if (!begins) return;
        entry.is_wanted = false;
        ++entry.running;
        // The step will say when the next one is due. Only a task with several steps at once may
        // have a time that this step knows nothing of.
        if (entry.running == 1 && entry.needs.threads == 1) entry.due = Instant::max();
    });
    return begins;
}

void Schedule::end(Id id, Instant start, Instant next) {
    update(id, [&](Entry& entry) {
        SF_ASSERT(entry.running > 0);
        --entry.running;
        if (next <= start) {
            entry.is_wanted = true;
        } else {
            entry.due = std::min(entry.due, next);
        }
    });
}

}  // namespace streamfile::detail
