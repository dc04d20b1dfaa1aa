#include "runtime/dispatch/lanes.hpp"

#include "format/text/pattern.hpp"
#include "runtime/delivery/retry_headers.hpp"

namespace streamfile::detail {
namespace {

/// A batch takes no more messages once it has this many bytes, so that its retry copies or dead
/// letters fit in one commit.
constexpr std::size_t max_batch_bytes = std::size_t{64} << 20;
/// A lane that cannot go on queues this many messages, or two batches, before it parks any.
constexpr std::size_t queued_per_lane = 64;
/// While this many lanes wait for their turn, the reader looks for no more.
constexpr std::size_t most_ready_lanes = 1024;

std::uint64_t number_of(const std::unique_ptr<Delivery>& delivery) {
    return delivery->hold.value_or(Hold{}).number;
}

}  // namespace

Lanes::Lanes(const Settings& settings, InFlight& in_flight)
    : batch_size_(settings.batch_size.value_or(1)),
      ordering_(settings.lane_ordering()),
      has_key_lanes_(ordering_ == Ordering::per_key && is_pattern(settings.key)),
      in_flight_(in_flight) {}

Lane& Lanes::find_or_add(std::string name) {
    auto& [stored_name, lane] = *lanes_.try_emplace(std::move(name)).first;
    lane.name = stored_name;
    return lane;
}

Lane& Lanes::lane_of(const Delivery& message, Instant now) {
    const Record& record = message.record;
    const bool has_partition =
        ordering_ == Ordering::per_partition && !record.partition_key.empty();
    if (ordering_ != Ordering::per_key && !has_partition && message.due <= now) return unordered_;
    std::string name = std::string{record.key} + '/';
    if (has_partition) {
        name.append(1, '=').append(record.partition_key);
    } else if (ordering_ != Ordering::per_key) {
        // The message was retried in order by a run with other settings. It now waits alone.
        name += std::to_string(record.sequence);
    }
    return find_or_add(std::move(name));
}

bool Lanes::should_park(const Lane& lane, const Delivery& message) {
    if (&lane == &unordered_ || !message.can_be_parked) return false;
    if (!lane.parked.empty() || lane.timer) return true;
    if (has_key_lanes_) {
        // A key with a long backlog makes way for those behind it in the file.
        if (streak_key_ != message.record.key) {
            streak_key_ = message.record.key;
            streak_ = 0;
        }
        if (++streak_ > turn()) return true;
    }
    return lane.taken > 0 && (lane.queue.size() >= std::max(queued_per_lane, 2 * batch_size_) ||
                              in_flight_.is_half_full());
}

Lanes::Added Lanes::add(const Delivery& message, Instant now) {
    const Lock lock{mutex_};
    Lane& lane = lane_of(message, now);
    const bool was_idle = !lane.place && lane.taken == 0 && !lane.timer;
    const bool parks = message.due > now || should_park(lane, message);
    if (parks) {
        if (was_idle && message.due > now) wait(lane, message.due);
        lane.parked.push_back({message.record.sequence, message.record.sequence + 1});
    } else {
        enqueue(lane, message, now);
    }
    // A key that has just used up its turn is not the new lane that the reader is looking for.
    if (parks && was_idle) {
        is_reader_due_ |= !lane.timer;
    } else if (was_idle || &lane == &unordered_) {
        is_reader_due_ = false;
    }
    update(lane);
    return !parks ? Added::queued : has_key_lanes_ ? Added::parked_key : Added::parked;
}

void Lanes::park(std::string_view key, Sequences sequences) {
    const Lock lock{mutex_};
    lanes_.at(std::string{key} + '/').parked.push_back(sequences);
}

void Lanes::enqueue(Lane& lane, const Delivery& message, Instant now) {
    auto copy = std::make_unique<Delivery>(copy_of(message));
    Hold& hold = copy->hold.emplace(in_flight_.admit(copy->record));
    hold.lane = &lane == &unordered_ ? nullptr : &lane;
    hold.number = ++last_number_;
    // A suspect does not wait for a batch to fill.
    copy->arrived = message.is_suspect ? Instant{} : now;
    lane.queue.push_back(std::move(copy));
}

Lanes::Need Lanes::need() const {
    const Lock lock{mutex_};
    Lane* hungry = refilling_;
    std::size_t messages = 0;
    for (auto lane = ready_.begin();
         hungry == nullptr && hungry_lanes_ > 0 && messages < batch_size_; ++lane) {
        if ((*lane)->is_counted_hungry) hungry = *lane;
        messages += (*lane)->queue.size();
    }
    if (hungry != nullptr) {
        return {Need::Kind::parked, hungry, hungry->name.substr(0, hungry->name.find('/')),
                hungry->parked.front()};
    }
    if (ready_messages_ < batch_size_) return {Need::Kind::message};
    const bool has_room = ready_.size() < most_ready_lanes && !in_flight_.is_half_full();
    return {is_reader_due_ && has_room ? Need::Kind::new_lane : Need::Kind::nothing};
}

void Lanes::refill(const Need& need, const Delivery* message, Instant now) {
    const Lock lock{mutex_};
    Lane& lane = *need.lane;
    if (message == nullptr) {
        lane.parked.pop_until(need.sequences.end);
    } else if (message->due <= now) {
        lane.parked.pop_until(message->record.sequence + 1);
        enqueue(lane, *message, now);
    } else if (lane.queue.empty()) {
        wait(lane, message->due);
    } else {
        lane.is_stalled = true;
    }
    const bool wants_more = lane.queue.size() < turn() && !lane.parked.empty() && !lane.timer &&
                            !lane.is_stalled && !in_flight_.is_half_full();
    refilling_ = wants_more ? &lane : nullptr;
    update(lane);
}

void Lanes::note_end() {
    const Lock lock{mutex_};
    is_reader_due_ = false;
}

void Lanes::wait(Lane& lane, Instant due) {
    if (lane.timer) timers_.erase(*lane.timer);
    lane.timer = timers_.emplace(due, &lane);
    lane.turn_left = 0;
    has_timers_ = true;
}

Instant Lanes::wake_due(Instant now) {
    const Lock lock{mutex_};
    while (!timers_.empty() && timers_.begin()->first <= now) {
        Lane& lane = *timers_.begin()->second;
        timers_.erase(timers_.begin());
        lane.timer.reset();
        update(lane);
    }
    has_timers_ = !timers_.empty();
    return timers_.empty() ? Instant::max() : timers_.begin()->first;
}

void Lanes::update(Lane& lane) {
    const bool has_messages = !lane.queue.empty() || !lane.parked.empty();
    const bool is_ready = has_messages && lane.taken == 0 && !lane.timer;
    if (is_ready && !lane.place) {
        lane.place = ready_.insert(lane.turn_left > 0 ? ready_.begin() : ready_.end(), &lane);
    } else if (!is_ready && lane.place) {
        ready_.erase(*lane.place);
        lane.place.reset();
    }
    const std::size_t ready = is_ready ? lane.queue.size() : 0;
    ready_messages_ += ready - std::exchange(lane.counted_ready, ready);
    const bool is_hungry =
        is_ready && ready < batch_size_ && !lane.parked.empty() && (ready == 0 || !lane.is_stalled);
    if (is_hungry != std::exchange(lane.is_counted_hungry, is_hungry)) {
        is_hungry ? ++hungry_lanes_ : --hungry_lanes_;
    }
    if (refilling_ == &lane && !is_ready) refilling_ = nullptr;
    if (has_messages || lane.taken > 0 || &lane == &unordered_) return;
    if (lane.timer) timers_.erase(*lane.timer);
    lanes_.erase(std::string{lane.name});
}

std::optional<Instant> Lanes::waiting_since() const {
    const Lock lock{mutex_};
    if (ready_messages_ == 0 || ready_messages_ >= batch_size_) return std::nullopt;
    Instant since = Instant::max();
    for (const Lane* lane : ready_) {
        if (!lane->queue.empty()) since = std::min(since, lane->queue.front()->arrived);
    }
    return since;
}

Lanes::Batch Lanes::take() {
    const Lock lock{mutex_};
    Batch batch;
    std::size_t batch_bytes = 0;
    const auto is_open = [&] {
        return batch.size() < batch_size_ && batch_bytes < max_batch_bytes &&
               (batch.empty() || !batch.front()->is_suspect);
    };
    for (auto next = ready_.begin(); next != ready_.end() && ready_messages_ > 0 && is_open();) {
        Lane& lane = **next++;
        if (lane.queue.empty()) continue;
        const std::size_t before = batch.size();
        while (!lane.queue.empty() && is_open() &&
               (batch.empty() || !lane.queue.front()->is_suspect)) {
            batch_bytes += size_bytes(lane.queue.front()->record);
            batch.push_back(std::move(lane.queue.front()));
            lane.queue.pop_front();
        }
        const std::size_t count = batch.size() - before;
        if (count == 0) continue;
        if (&lane == &unordered_) {
            ready_.splice(ready_.end(), ready_, *lane.place);
        } else {
            lane.taken = count;
            lane.came_back = UINT64_MAX;
            lane.is_stalled = false;
            if (lane.turn_left == 0) lane.turn_left = turn();
            lane.turn_left = lane.queue.empty() ? 0 : excess(lane.turn_left, count);
            is_reader_due_ |= lane.turn_left == 0 && !lane.parked.empty();
        }
        update(lane);
    }
    if (ordering_ != Ordering::none) std::ranges::sort(batch, {}, number_of);
    return batch;
}

Lanes::Batch Lanes::take_from(Sequence first) {
    const Lock lock{mutex_};
    Batch batch;
    const auto take_of = [&](Lane& lane) SF_REQUIRES(mutex_) {
        const std::size_t before = batch.size();
        for (std::unique_ptr<Delivery>& delivery : lane.queue) {
            if (delivery->record.sequence >= first) batch.push_back(std::move(delivery));
        }
        lane.queue.remove(nullptr);
        if (&lane != &unordered_) lane.taken += batch.size() - before;
        if (batch.size() > before) update(lane);
    };
    take_of(unordered_);
    for (auto& [name, lane] : lanes_) take_of(lane);
    std::ranges::sort(batch, {}, number_of);
    return batch;
}

bool Lanes::release(Delivery& delivery) {
    if (!delivery.hold) return false;
    const Hold hold = *delivery.hold;
    if (hold.lane == nullptr) {
        delivery.hold.reset();
        return in_flight_.release(hold);
    }
    const Lock lock{mutex_};
    Lane& lane = *hold.lane;
    SF_ASSERT(lane.taken > 0);
    --lane.taken;
    if (delivery.settlement.stays_in_lane) put_back(lane, delivery);
    const bool was_full = std::exchange(delivery.hold, std::nullopt) && in_flight_.release(hold);
    const bool has_more = !lane.queue.empty() || !lane.parked.empty();
    update(lane);
    return was_full || has_more;
}

void Lanes::put_back(Lane& lane, Delivery& delivery) {
    const std::uint64_t number = delivery.hold.value_or(Hold{}).number;
    const bool is_retry = delivery.settlement.action == Settlement::Action::retry;
    if (is_retry && number < lane.came_back) wait(lane, delivery.due);
    lane.came_back = std::min(lane.came_back, number);
    if (!delivery.can_be_parked) {
        auto again =
            std::make_unique<Delivery>(is_retry ? next_attempt_of(delivery) : copy_of(delivery));
        again->hold = std::exchange(delivery.hold, std::nullopt);
        const auto later = std::ranges::find_if(
            lane.queue, [&](const auto& queued) { return number_of(queued) > number; });
        lane.queue.insert(later, std::move(again));
        return;
    }
    for (auto queued = lane.queue.rbegin(); queued != lane.queue.rend(); ++queued) {
        if (!(*queued)->can_be_parked) continue;
        lane.parked.put_back((*queued)->record.sequence);
        in_flight_.release((*queued)->hold.value_or(Hold{}));
        queued->reset();
    }
    lane.queue.remove(nullptr);
    lane.parked.put_back(delivery.record.sequence);
}

bool Lanes::is_behind_retry(const Delivery& delivery) const {
    const Hold hold = delivery.hold.value_or(Hold{});
    const Lock lock{mutex_};
    return hold.lane != nullptr && hold.lane->came_back < hold.number;
}

void Lanes::clear() {
    const Lock lock{mutex_};
    SF_ASSERT(ready_messages_ == 0);
    ready_.clear();
    timers_.clear();
    lanes_.clear();
    refilling_ = nullptr;
    hungry_lanes_ = 0;
}

std::size_t Lanes::queued_retries() const {
    if (in_flight_.messages() == 0) return 0;
    const Lock lock{mutex_};
    return static_cast<std::size_t>(std::ranges::count_if(
        timers_, [](const auto& timer) { return !timer.second->queue.empty(); }));
}

}  // namespace streamfile::detail
