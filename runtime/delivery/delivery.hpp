#pragma once

#include <streamfile/context.hpp>

#include "engine/batch/commit.hpp"
#include "engine/io/clock.hpp"
#include "runtime/delivery/settlement.hpp"
#include "runtime/values/value_view.hpp"

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace streamfile::detail {

class Dispatcher;
struct Partition;

/// What a handler asked for besides its outcome.
struct Effects {
    /// The records that are to be committed together with the settlement.
    Commit records{Purpose::publish};
    /// The records that are to be published before the settlement: those for other brokers, and
    /// those for the subscription's own broker if its source cannot commit effects.
    std::vector<std::pair<std::shared_ptr<ConnectionHolder>, Commit>> elsewhere;
    std::optional<Position> seek;
    ValueSteps value_steps;
    /// Whether one of `records` has an `expected_last`.
    bool expects_last = false;
    /// Describes the first failure of a call through the context. If the handler then answers ack
    /// or drop, its outcome becomes `exception`.
    std::optional<std::string> failure;
};

/// What one message adds to its subscription's counts of messages in flight: its size and, if
/// messages are kept in order, its partition. Pass it to `InFlight::release` to undo that.
struct Hold {
    std::size_t bytes = 0;
    Partition* partition = nullptr;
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

    // The dispatcher fills in these.
    Dispatcher* dispatcher = nullptr;
    /// The bytes of `record`. Empty if `record` points into the source's own memory.
    Buffer storage;
    std::optional<Hold> hold;
    /// When the message was queued. It is set only if the subscription waits for batches to fill.
    Instant arrived;
    /// Whether the handler has been called for this attempt before.
    bool is_rerun = false;

    // These are set while the handler runs, or when it returns.
    /// Whether the handler took a token, in order to settle the delivery later.
    bool deferred = false;
    Outcome outcome;
    /// The values as the handler's call sees them. It is valid only during that call.
    ValueView* values = nullptr;
    /// Null until the handler publishes, seeks or uses a value.
    std::unique_ptr<Effects> effects;

    // Settling fills in these.
    Settlement settlement;
    /// Set by the source if the broker refused the settlement, so that the message is unsettled.
    std::optional<Error> refusal;

    /// The records that are to be committed with the settlement, or null if there are none.
    [[nodiscard]] const Commit* published() const {
        return effects && settlement.keeps_published && !effects->records.empty()
                   ? &effects->records
                   : nullptr;
    }
    /// The target of the handler's seek. Null if there is none, or if the message stays unsettled.
    [[nodiscard]] const Position* seek() const {
        return effects && effects->seek && settlement.settles() ? &*effects->seek : nullptr;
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

/// Moves a message, with its outcome and its effects, into a delivery that owns its record. The
/// record is copied rather than moved, so that a handler's views of it stay valid.
Delivery take_over(Delivery& delivery);

/// Returns the text that says why a delivery failed, for a dead letter's header or a log line.
std::string reason_of(const Delivery& delivery);

}  // namespace streamfile::detail
