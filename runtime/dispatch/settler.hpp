#pragma once

#include "runtime/broker/connection.hpp"

namespace streamfile::detail {

/// Settles deliveries that have an outcome. It publishes the records that handlers addressed to
/// other brokers, turns each outcome into a settlement, hands the settlements to the source, and
/// then counts and logs them. Thread-safe.
class Settler {
public:
    Settler(RetryPolicy policy, std::shared_ptr<Source> source, std::shared_ptr<Status> status,
            const AppEnvironment& environment, std::uint64_t seed);

    /// Returns false, with nothing settled, if the source has closed or failed.
    bool settle(Deliveries deliveries);

private:
    /// For each delivery that was acked or dropped, checks that the records in `Effects::records`
    /// fit in the settlement's commit, and publishes those that cannot be part of that commit
    /// (`Effects::elsewhere`). If either fails, the delivery's outcome becomes `exception`, or
    /// `abandoned` if the cause is a broker that has closed during shutdown.
    void send_effects(Deliveries deliveries) const;
    /// A pseudo-random number in [0, 1).
    double chance();
    void report(const Delivery& delivery);

    // These are constant after construction.
    RetryPolicy policy_;
    std::shared_ptr<Source> source_;
    std::shared_ptr<Status> status_;
    std::function<void(const Status&, const Delivery&)> observer_;

    /// The state of the random numbers. It starts at the seed, and each call of `chance` hashes it
    /// and adds 1.
    std::atomic<std::uint64_t> random_counter_;
};

}  // namespace streamfile::detail
