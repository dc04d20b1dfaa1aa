#include "runtime/dispatch/reruns.hpp"

namespace streamfile::detail {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

/// After this many conflicts in a row, the handler is called under the value lock.
constexpr std::uint32_t conflicts_without_lock = 2;
constexpr nanoseconds lock_pause = milliseconds{1};
/// The value lock is first taken for this long, plus twice the time of the last call. Its lifetime
/// doubles with each further conflict, so that in the end it outlasts any call.
constexpr nanoseconds lock_margin = milliseconds{50};
constexpr nanoseconds longest_lock = std::chrono::hours{24};
constexpr nanoseconds shortest_settle_pause = milliseconds{10};
constexpr nanoseconds longest_settle_pause = milliseconds{1000};

}  // namespace

std::vector<Delivery*> Rerun::next_messages() const {
    std::vector<Delivery*> messages;
    for (const auto& delivery : std::span{batch_}.first(is_split_ ? 1 : batch_.size())) {
        if (!delivery->deferred) messages.push_back(delivery.get());
    }
    return messages;
}

std::optional<nanoseconds> Rerun::lock_lifetime() const {
    if (!needs_call_ || conflicts_ < conflicts_without_lock) return std::nullopt;
    return lock_lifetime_;
}

void Rerun::note(SettleResult result, Instant now, nanoseconds call_time) {
    due_ = now;
    needs_call_ = result != SettleResult::settle_later;
    switch (result) {
        case SettleResult::settled:
        case SettleResult::refused:
        case SettleResult::timed_out:
            batch_.erase(batch_.begin(), is_split_ ? batch_.begin() + 1 : batch_.end());
            conflicts_ = 0;
            read_names_.clear();
            lock_lifetime_ = pause_ = {};
            break;
        case SettleResult::call_again:
            if (++conflicts_ <= conflicts_without_lock) lock_lifetime_ = {};
            lock_lifetime_ =
                std::min(std::max(2 * lock_lifetime_, lock_margin + 2 * call_time), longest_lock);
            for (const Delivery* delivery : next_messages()) {
                if (!delivery->effects) continue;
                for (const ValueStep& step : delivery->effects->value_steps) {
                    if (step.kind != ValueStep::Kind::change) read_names_.insert(step.name);
                }
            }
            break;
        case SettleResult::call_for_each:
            is_split_ = true;
            break;
        case SettleResult::settle_later:
            pause_ = std::clamp(2 * pause_, shortest_settle_pause, longest_settle_pause);
            due_ += pause_;
            break;
    }
    std::erase_if(batch_, [](const auto& delivery) { return delivery->deferred; });
}

Lanes::Batch Rerun::take_followers() {
    if (!is_split_) return {};
    Lanes::Batch followers{std::move_iterator{batch_.begin() + 1},
                           std::move_iterator{batch_.end()}};
    batch_.resize(1);
    return followers;
}

void Rerun::append(Lanes::Batch followers) {
    std::ranges::move(followers, std::back_inserter(batch_));
}

void Rerun::wait_for_lock(Instant now) {
    due_ = std::max(due_, now + lock_pause);
}

void Reruns::put(Rerun rerun) {
    const Lock lock{mutex_};
    waiting_.emplace(rerun.due(), std::move(rerun));
    size_ = waiting_.size();
}

std::optional<Rerun> Reruns::take(Instant now, Instant& next) {
    const Lock lock{mutex_};
    if (waiting_.empty()) return std::nullopt;
    if (const Instant due = waiting_.begin()->first; due > now) {
        next = std::min(next, due);
        return std::nullopt;
    }
    size_ = waiting_.size() - 1;
    return std::move(waiting_.extract(waiting_.begin()).mapped());
}

}  // namespace streamfile::detail
