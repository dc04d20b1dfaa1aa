#pragma once

#include "runtime/broker/connection.hpp"

namespace streamfile::detail {

/// Takes deliveries from their outcomes to their source: decides, publishes to other brokers,
/// counts and logs. Thread-safe.
class Settler {
public:
    Settler(RetryPolicy policy, std::shared_ptr<Source> source, std::shared_ptr<Status> status,
            const AppEnvironment& environment, std::uint64_t seed);

    /// False if it is too late, and nothing was settled.
    bool settle(Deliveries deliveries);

private:
    void send_effects(Deliveries deliveries) const;
    double chance();
    void report(const Delivery& delivery);

    RetryPolicy policy_;
    std::shared_ptr<Source> source_;
    std::shared_ptr<Status> status_;
    std::function<void(const Status&, const Delivery&)> observer_;
    std::atomic<std::uint64_t> draws_;
};

}  // namespace streamfile::detail
