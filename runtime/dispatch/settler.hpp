#pragma once

#include "runtime/broker/connection.hpp"

namespace streamfile::detail {

/// Settles deliveries that have an outcome. It publishes their records for other brokers, decides
/// each settlement, hands those to the source, and then counts and logs them. Thread-safe.
class Settler {
public:
    Settler(RetryPolicy policy, std::shared_ptr<Source> source, std::shared_ptr<Status> status,
            const AppEnvironment& environment, std::uint64_t seed);

    /// Returns false, with nothing settled, if the source has closed or failed.
    bool settle(Deliveries deliveries);

private:
    /// Publishes the records that handlers addressed to other brokers, and checks that those for
    /// this broker fit in the settlement. If either fails, the outcome becomes `exception`, or
    /// `abandoned` if a broker has closed during shutdown.
    void send_effects(Deliveries deliveries) const;
    /// A pseudo-random number in [0, 1).
    double chance();
    void report(const Delivery& delivery);

    // These are constant after construction.
    RetryPolicy policy_;
    std::shared_ptr<Source> source_;
    std::shared_ptr<Status> status_;
    std::function<void(const Status&, const Delivery&)> observer_;

    /// Starts at the seed. `chance` increments it and hashes it.
    std::atomic<std::uint64_t> random_counter_;
};

}  // namespace streamfile::detail
