#pragma once

#include "runtime/delivery/delivery.hpp"
#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"

namespace streamfile::detail {

/// Turns a batch handler's answer into one outcome for each of `count` messages. If the handler
/// gave the wrong number of outcomes, every message gets the outcome `exception`.
std::vector<Outcome> expand_outcomes(Outcomes outcomes, std::size_t count);

/// Calls a handler and times it. Every delivery gets an outcome, even if the handler throws.
class Caller {
public:
    /// `is_lone` promises that only one thread at a time uses `call`. Otherwise several may.
    Caller(Handlers handlers, std::shared_ptr<Status> status, std::shared_ptr<Clock> clock,
           bool is_lone);

    /// Unless the handler takes batches, `deliveries` must hold exactly one.
    void call(Deliveries deliveries);
    /// Destroys the handler. `call` must not be running, and must not be called afterwards.
    void clear() { handlers_ = {}; }

private:
    void invoke(Deliveries deliveries) const;
    void invoke_batch(Deliveries deliveries) const;

    Handlers handlers_;
    std::shared_ptr<Status> status_;
    std::shared_ptr<Clock> clock_;
    bool is_lone_;
    /// Only one call of the handler in this many is timed, because reading the clock costs as much
    /// as a quick handler does.
    std::atomic<std::uint64_t> stride_{1};
};

}  // namespace streamfile::detail
