#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/dispatch/in_flight.hpp"
#include "runtime/dispatch/parked_list.hpp"

#include <list>
#include <map>
#include <string>
#include <unordered_map>

namespace streamfile::detail {

/// The messages of a subscription that must be handled in order: those of one key, or those of one
/// key that share a partition key. Only `Lanes` uses the fields.
struct Lane {
    /// The key, a `/`, and what tells the lane from others of that key.
    std::string_view name;
    /// The next messages, which count as in flight.
    std::list<std::unique_ptr<Delivery>> queue;
    /// The messages after those. They are read again when their turn comes.
    ParkedList parked;
    /// How many of its messages have been taken and not released. The others must wait for them.
    std::size_t taken = 0;
    /// The lowest `Hold::number` of those that have come back unsettled since the last `take`.
    std::uint64_t came_back = UINT64_MAX;
    /// How many more messages it may hand out before the other lanes have their turn.
    std::size_t turn_left = 0;
    /// Set while its first message waits for a retry.
    std::optional<std::multimap<Instant, Lane*>::iterator> timer;
    /// Set while it has a message that could be taken.
    std::optional<std::list<Lane*>::iterator> place;
    /// Whether its first parked message waits for a retry, behind those in the queue.
    bool is_stalled = false;
    /// What it adds to the sums in `Lanes`.
    std::size_t counted_ready = 0;
    bool is_counted_hungry = false;
};

/// Decides which of a subscription's messages goes to a handler next. It does no I/O and reads no
/// clock. Thread-safe, but only one thread at a time may add or take messages.
///
/// The lanes that are ready take turns. A lane that cannot go on queues a few messages, and *parks*
/// the rest. A parked message takes no slot of `max_in_flight`, so that lane holds up no other.
class Lanes {
public:
    using Batch = std::vector<std::unique_ptr<Delivery>>;

    /// `in_flight` must outlive this object.
    Lanes(const Settings& settings, InFlight& in_flight);

    /// Sets how many messages a lane may hand out in one turn.
    void set_turn(std::size_t messages) { turn_.store(messages, std::memory_order_relaxed); }

    enum class Added : std::uint8_t { queued, parked, parked_key };
    /// Queues a copy of a message that was read for the first time, or parks it. After `parked_key`
    /// the following messages of its key can be parked unread, with `park`.
    Added add(const Delivery& message, Instant now);
    void park(std::string_view key, Sequences sequences);

    /// What the reader should do next.
    struct Need {
        enum class Kind : std::uint8_t {
            /// A batch is ready to be taken.
            nothing,
            /// Read on.
            message,
            /// A batch is ready, but the lanes that are yet to be read should get their turn.
            new_lane,
            /// Read the first message among `sequences` of `key`, and pass it to `refill`.
            parked,
        };
        Kind kind = Kind::nothing;
        Lane* lane = nullptr;
        std::string_view key = {};
        Sequences sequences = {};
    };
    [[nodiscard]] Need need() const;
    /// `message` is null if those sequences hold none for the subscription.
    void refill(const Need& need, const Delivery* message, Instant now);
    /// Says that there is no more to read for now.
    void note_end();

    /// Makes the lanes ready whose retry has fallen due, and returns when the next will.
    Instant wake_due(Instant now);
    [[nodiscard]] bool has_timers() const { return has_timers_; }
    /// When the oldest message that could be taken has arrived, if there is one.
    [[nodiscard]] std::optional<Instant> waiting_since() const;
    /// Takes up to one batch, in the order of arrival. A suspect comes alone.
    Batch take();
    /// Takes every queued message whose sequence is `first` or later, for the caller to abandon.
    Batch take_from(Sequence first);

    /// Stops counting a message as in flight, or puts it back into its lane if its settlement says
    /// so. Returns whether that may have given an idle worker something to do.
    bool release(Delivery& delivery);
    /// Whether an earlier message of its lane has come back, so that this one must not be settled.
    [[nodiscard]] bool is_behind_retry(const Delivery& delivery) const;
    /// Forgets all parked messages. None may be in flight.
    void clear();
    /// How many messages wait for their retry in a queue, because they could not be parked.
    [[nodiscard]] std::size_t queued_retries() const;

private:
    Lane& lane_of(const Delivery& message, Instant now) SF_REQUIRES(mutex_);
    Lane& find_or_add(std::string name) SF_REQUIRES(mutex_);
    [[nodiscard]] bool should_park(const Lane& lane, const Delivery& message) SF_REQUIRES(mutex_);
    void enqueue(Lane& lane, const Delivery& message, Instant now) SF_REQUIRES(mutex_);
    void put_back(Lane& lane, Delivery& delivery) SF_REQUIRES(mutex_);
    void wait(Lane& lane, Instant due) SF_REQUIRES(mutex_);
    /// Call this after each change of a lane. It may remove the lane.
    void update(Lane& lane) SF_REQUIRES(mutex_);
    [[nodiscard]] std::size_t turn() const {
        return std::max(batch_size_, turn_.load(std::memory_order_relaxed));
    }

    const std::size_t batch_size_;
    const Ordering ordering_;
    /// Whether there may be several lanes that are keys.
    const bool has_key_lanes_;
    InFlight& in_flight_;
    std::atomic<std::size_t> turn_{1};
    std::atomic<bool> has_timers_{false};

    mutable Mutex mutex_;
    /// The messages that wait for no other.
    Lane unordered_ SF_GUARDED_BY(mutex_);
    std::unordered_map<std::string, Lane> lanes_ SF_GUARDED_BY(mutex_);
    /// The lanes that are ready, in the order of their turns.
    std::list<Lane*> ready_ SF_GUARDED_BY(mutex_);
    std::multimap<Instant, Lane*> timers_ SF_GUARDED_BY(mutex_);
    /// How many messages the ready lanes have queued, and how many of those lanes want a refill.
    std::size_t ready_messages_ SF_GUARDED_BY(mutex_) = 0;
    std::size_t hungry_lanes_ SF_GUARDED_BY(mutex_) = 0;
    /// The lane that is being refilled, up to a whole turn.
    Lane* refilling_ SF_GUARDED_BY(mutex_) = nullptr;
    /// Whether a lane has had a turn since the reader has last found a new lane, or the end.
    bool is_reader_due_ SF_GUARDED_BY(mutex_) = false;
    /// The key of the last messages that were added, and how many in a row had it.
    std::string streak_key_ SF_GUARDED_BY(mutex_);
    std::size_t streak_ SF_GUARDED_BY(mutex_) = 0;
    std::uint64_t last_number_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail
