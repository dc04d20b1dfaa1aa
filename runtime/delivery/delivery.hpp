#pragma once

#include <streamfile/context.hpp>

#include "engine/commit/commit.hpp"
#include "engine/io/clock.hpp"
#include "runtime/delivery/settlement.hpp"

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace streamfile::detail {

class Dispatcher;
struct Partition;

/// What a handler asked for besides its outcome.
struct Effects {
    /// Published to the subscription's own broker.
    Commit records{Purpose::publish};
    /// Published to others.
    std::vector<std::pair<std::shared_ptr<ConnectionHolder>, Commit>> elsewhere;
    std::optional<Position> seek;
    /// Why something could not be published.
    std::optional<Error> error;
};

/// A message's share of what may be in flight.
struct Hold {
    std::size_t bytes = 0;
    Partition* partition = nullptr;
};

/// A message on its way from a source, through a handler, and back to the source.
struct Delivery {
    // From the source.
    Record record;
    std::uint32_t attempt = 1;
    /// The process died in `attempt`, which was the last: settle it without calling the handler.
    bool exhausted = false;
    /// The source's own.
    std::uint64_t tag = 0;

    // From the dispatcher.
    Dispatcher* dispatcher = nullptr;
    /// Empty while the record is a view into the source.
    Buffer storage;
    std::optional<Hold> hold;
    Instant arrived;

    // From the handler.
    bool deferred = false;
    Outcome outcome;
    /// Made on first use.
    std::unique_ptr<Effects> effects;

    Settlement settlement;
    /// Why the source has left it unsettled after all.
    std::optional<Error> refusal;

    /// What is to be committed with the settlement, if anything.
    [[nodiscard]] const Commit* published() const {
        return effects && settlement.keeps_published && !effects->records.empty()
                   ? &effects->records
                   : nullptr;
    }
    [[nodiscard]] const Position* seek() const {
        return effects && effects->seek && settlement.settles() ? &*effects->seek : nullptr;
    }
};

using Deliveries = std::span<Delivery* const>;

/// What a `Token` owns.
struct Deferral {
    std::shared_ptr<Dispatcher> dispatcher;
    Delivery delivery;
    std::optional<Context> context;
};

/// Why a message was given up, for its dead letter and the log.
std::string reason_of(const Delivery& delivery);

}  // namespace streamfile::detail
