#pragma once

#include <streamfile/context.hpp>
#include <streamfile/tracer.hpp>

#include "engine/batch/commit.hpp"
#include "engine/io/clock.hpp"
#include "runtime/delivery/settlement.hpp"
#include "runtime/tasks/isolation_lock.hpp"
#include "runtime/values/value_view.hpp"

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace streamfile::detail {

class Dispatcher;
struct Lane;
struct TimedCall;

/// The sequences from `first` up to, and not including, `end`.
struct Sequences {
    Sequence first = 0;
    Sequence end = 0;
};

/// What a handler asked for besides its outcome.
struct Effects {
    /// A span for each record that was published, if the app has a tracer.
    using Spans = std::vector<std::shared_ptr<Span>>;
    struct Elsewhere {
        std::shared_ptr<ConnectionHolder> holder;
        Commit records;
        Spans spans = {};
    };

    /// The records that are to be committed together with the settlement.
    Commit records{Purpose::publish};
    Spans spans;
    /// The records that are to be published before the settlement: those for other brokers, and
    /// those for the subscription's own broker if its source cannot commit effects.
    std::vector<Elsewhere> elsewhere;
    std::optional<Position> seek;
    ValueSteps value_steps;
    /// Whether one of `records` has an `expected_last`.
    bool expects_last = false;
    /// Describes the first failure of a call through the context. If the handler then answers ack
    /// or drop, its outcome becomes `exception`.
    std::optional<std::string> failure;
};

/// A message's place among those in flight. `Lanes::release` gives it up.
struct Hold {
    std::size_t bytes = 0;
    /// Null if the message waits for no other.
    Lane* lane = nullptr;
    /// Counts the messages in the order in which they were queued.
    std::uint64_t number = 0;
};

/// A message on its way from a source, through a handler, and back to the source.
struct Delivery {
    // The source fills in these.
    Record record;
    std::uint32_t attempt = 1;
    /// Set if the process died during attempt number `attempt`, and `max_attempts` allows no more.
    /// The message is then settled without a call of the handler.
    bool exhausted = false;
    /// A value by which the source recognises the message when it is settled.
    std::uint64_t tag = 0;
    /// Whether it may have killed the last process, and so is to run alone.
    bool is_suspect = false;
    /// Whether `Source::read_parked` can read it again.
    bool can_be_parked = false;
    /// For a retry in order, the time before which it must not be delivered.
    Instant due{};
    /// Set by `Source::note_call`, until the message is settled.
    std::atomic<std::uint64_t>* mark = nullptr;

    // The dispatcher fills in these.
    Dispatcher* dispatcher = nullptr;
    /// The bytes of `record`. Empty if `record` points into the source's own memory.
    Buffer storage;
    std::optional<Hold> hold;
    /// When the message was queued. It is set only if the subscription waits for batches to fill.
    Instant arrived;
    /// Whether the handler has been called for this attempt before.
    bool is_rerun = false;
    /// Whether the dispatcher gives it back to the source, so that it must not stay in its lane.
    bool is_withdrawn = false;
    /// For a suspect, its pass of the isolation lock.
    std::optional<IsolationLock::Pass> isolation;
    /// Set if the subscription has a `timeout`.
    std::shared_ptr<TimedCall> call;
    std::size_t index_in_call = 0;
    /// Set before each call of the handler, if the app has a tracer.
    std::shared_ptr<Span> span;

    // These are set while the handler runs, or when it returns.
    /// Whether someone other than the worker settles the message: a token, or a timeout.
    bool deferred = false;
    Outcome outcome;
    /// The values as the handler's call sees them. It is valid only during that call.
    ValueView* values = nullptr;
    /// Null until the handler publishes, seeks or uses a value.
    std::unique_ptr<Effects> effects;
    /// The emptied effects of an earlier message, whose memory this one can use.
    std::unique_ptr<Effects> spare_effects;

    // Settling fills in these.
    Settlement settlement;
    /// Set by the source if the broker refused the settlement, so that the message is unsettled.
    std::optional<Error> refusal;

    /// Makes a delivery that is settled, or was taken over, ready for the next message.
    void reuse() {
        deferred = false;
        refusal.reset();
        if (call) call.reset();
        if (span) span.reset();
        if (effects) recycle_effects();
    }
    void recycle_effects();

    /// How many attempts the message has used up once it is settled.
    [[nodiscard]] std::uint32_t spent_attempts() const {
        return attempt - (settlement.is_postponed ? 1 : 0);
    }
    /// The records that are to be committed with the settlement, or null if there are none.
    [[nodiscard]] const Commit* published() const {
        return effects && settlement.keeps_published && !effects->records.empty()
                   ? &effects->records
                   : nullptr;
    }
    /// The target of the handler's seek. Null if there is none, or if the message stays unsettled.
    [[nodiscard]] const Position* seek() const {
        return effects && effects->seek && settlement.settles() && !settlement.stays_in_lane
                   ? &*effects->seek
                   : nullptr;
    }
};

using Deliveries = std::span<Delivery* const>;

/// A delivery that a handler has deferred, with what is needed to settle it later. A `Token` owns
/// it.
struct Deferral {
    std::shared_ptr<Dispatcher> dispatcher;
    Delivery delivery;
    ValueView values;
    std::optional<Context> context;
};

/// Returns a delivery with a copy of the record, and of all else that the source has filled in.
Delivery copy_of(const Delivery& delivery);
/// Does `copy_of`, and moves into the result what the message holds: its place in flight, its mark
/// and its pass. Both then share the span. It touches nothing that a running handler uses.
Delivery replace(Delivery& delivery);
/// Does `replace`, and moves the outcome and the effects too. The record is copied rather than
/// moved, so that a handler's views of it stay valid.
Delivery take_over(Delivery& delivery);

/// Returns the text that says why a delivery failed, for a dead letter's header or a log line.
std::string reason_of(const Delivery& delivery);
/// Returns the text of this attempt's failure, cut to the size of a header. It is empty if the
/// handler gave none.
std::string error_of(const Delivery& delivery);
/// Cuts a text down to the size of a header. It cuts between characters, so valid UTF-8 stays
/// valid.
std::string_view shortened(std::string_view text);

}  // namespace streamfile::detail
