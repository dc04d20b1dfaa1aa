#pragma once

#include "runtime/delivery/delivery.hpp"
#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"

namespace streamfile::detail {

/// One outcome for each of `count` messages. A wrong number of them counts as an exception.
std::vector<Outcome> spread(Outcomes outcomes, std::size_t count);

/// Calls a handler, times it, and leaves an outcome on each delivery whatever the handler does.
class Caller {
public:
    Caller(Handlers handlers, std::shared_ptr<Status> status, std::shared_ptr<Clock> clock);

    /// Any number of threads at once. A handler that takes no batch is given one delivery.
    void call(Deliveries deliveries);
    /// Destroys the handler. No call may be running, or follow.
    void clear() { handlers_ = {}; }

private:
    void invoke(Deliveries deliveries) const;
    void invoke_batch(Deliveries deliveries) const;

    Handlers handlers_;
    std::shared_ptr<Status> status_;
    std::shared_ptr<Clock> clock_;
    /// One call in so many is timed, because reading the clock costs as much as a quick handler.
    std::atomic<std::uint64_t> stride_{1};
};

}  // namespace streamfile::detail
