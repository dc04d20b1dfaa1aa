#pragma once

#include "runtime/dispatch/lanes.hpp"
#include "runtime/dispatch/settler.hpp"

#include <set>

namespace streamfile::detail {

/// The messages of one call that could not be settled, with what is to be done about it. They stay
/// in flight, and so keep their place in any order.
class Rerun {
public:
    explicit Rerun(Lanes::Batch batch) : batch_(std::move(batch)) {}

    /// The messages to work on next: all of them, or the first if each needs a call of its own.
    [[nodiscard]] std::vector<Delivery*> next_messages() const;
    /// Whether the handler must be called for them. If not, their outcomes stand.
    [[nodiscard]] bool needs_call() const { return needs_call_; }
    /// For how long to take the value lock before that call, or nothing if the call needs no lock.
    [[nodiscard]] std::optional<std::chrono::nanoseconds> lock_lifetime() const;
    /// The names, and the prefixes of names, that earlier calls have read.
    [[nodiscard]] const std::set<std::string>& read_names() const { return read_names_; }
    /// How many calls in a row have read a value that then changed.
    [[nodiscard]] std::uint32_t conflicts() const { return conflicts_; }

    /// Notes how the attempt to settle `next_messages` has ended, and drops those that are settled
    /// or deferred. `call_time` is how long the call and that attempt took, if it is known.
    void note(SettleResult result, Instant now, std::chrono::nanoseconds call_time = {});
    /// Takes the messages that come after `next_messages`.
    Lanes::Batch take_followers();
    void append(Lanes::Batch followers);
    /// Notes that someone else holds the value lock.
    void wait_for_lock(Instant now);

    [[nodiscard]] Instant due() const { return due_; }
    [[nodiscard]] const Lanes::Batch& batch() const { return batch_; }

private:
    Lanes::Batch batch_;
    Instant due_{};
    bool needs_call_ = true;
    bool is_split_ = false;
    std::uint32_t conflicts_ = 0;
    std::set<std::string> read_names_;
    std::chrono::nanoseconds lock_lifetime_{0};
    /// The last pause before settling again.
    std::chrono::nanoseconds pause_{0};
};

/// The reruns of one subscription that no worker is working on. Thread-safe.
class Reruns {
public:
    [[nodiscard]] std::size_t size() const { return size_.load(std::memory_order_relaxed); }

    void put(Rerun rerun);
    /// Takes the rerun that is due first, if it is due by `now`. Otherwise lowers `next` to its
    /// time.
    std::optional<Rerun> take(Instant now, Instant& next);

private:
    mutable Mutex mutex_;
    std::multimap<Instant, Rerun> waiting_ SF_GUARDED_BY(mutex_);
    /// The size of `waiting_`. It is atomic because it is read before every delivery.
    std::atomic<std::size_t> size_{0};
};

}  // namespace streamfile::detail
