#pragma once

#include "runtime/broker/connection.hpp"
#include "runtime/dispatch/lanes.hpp"
#include "runtime/values/value_lock.hpp"

namespace streamfile::detail {

/// How an attempt to settle the messages of one call has ended. Only `settled` settles any.
enum class SettleResult : std::uint8_t {
    settled,
    /// The source has closed or failed.
    refused,
    /// A value that the handler read has changed, so the handler must be called again.
    call_again,
    /// The messages of a batch cannot be settled together as they are, so the handler must be
    /// called for each alone.
    call_for_each,
    /// The outcomes stand, but the file takes no commit for now.
    settle_later,
    /// The answer has come after the `timeout`, and the attempt has been settled as failed.
    timed_out,
};

/// Settles deliveries that have an outcome. It publishes the records that handlers addressed to
/// other brokers, turns each outcome into a settlement, hands the settlements to the source, and
/// then counts and logs them. Thread-safe.
class Settler {
public:
    /// `lanes` must outlive the settler.
    Settler(const Settings& settings, std::shared_ptr<Source> source,
            std::shared_ptr<Status> status, const Lanes& lanes, const AppEnvironment& environment,
            std::uint64_t seed);

    /// `lock` is the value lock, if it is held for these messages.
    SettleResult settle(Deliveries deliveries, const ValueLock* lock);

private:
    /// Gives each delivery its settlement. Under `retry_in_order`, the messages that are behind a
    /// retry in their lane go back there, whatever the handler has answered for them.
    void decide_all(Deliveries deliveries, bool has_effects);
    /// For a delivery that was acked or dropped, checks that the records in `Effects::records` fit
    /// in a settlement of `settlement_bytes`, and publishes those that cannot be part of its commit
    /// (`Effects::elsewhere`). If either fails, the delivery's outcome becomes `exception`, or
    /// `abandoned` if the cause is a broker that has closed during shutdown.
    void send_effects(Delivery& delivery, std::size_t settlement_bytes) const;
    /// Settles messages whose outcomes stand only if the file is as their handler found it.
    SettleResult settle_conditionally(Deliveries deliveries, const ValueLock* lock);
    /// Counts and logs messages that are settled.
    void note_settled(Deliveries deliveries);
    /// A pseudo-random number in [0, 1).
    double chance();
    void report(const Delivery& delivery);

    // These are constant after construction.
    RetryPolicy policy_;
    bool retries_in_order_;
    /// Whether that order must also hold through a crash.
    bool stores_order_;
    const Lanes& lanes_;
    std::shared_ptr<Clock> clock_;
    std::shared_ptr<Source> source_;
    std::shared_ptr<Status> status_;
    std::function<void(const Status&, const Delivery&)> observer_;

    /// The state of the random numbers. It starts at the seed, and each call of `chance` hashes it
    /// and adds 1.
    std::atomic<std::uint64_t> random_counter_;
};

}  // namespace streamfile::detail
