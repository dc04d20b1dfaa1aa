#pragma once

/// @file
/// The broker that makes an app one stage of a shell pipeline.

#include <streamfile/broker.hpp>
#include <streamfile/export.hpp>

#include <chrono>
#include <cstddef>

namespace streamfile {

/// Settings of a `StdioBroker`.
struct StdioBrokerOptions {
    /// Whether lines under keys that no subscription reads are copied to standard output. If not,
    /// they are dropped.
    bool pass_through = true;
    /// If set, a record that the stage writes under a key that it subscribes to is delivered to its
    /// own subscriptions, instead of going to standard output. Retries then work without
    /// `Subscription::out_retry`.
    bool loopback = false;
    /// Reading pauses while the retry copies that are not yet due take more memory than this.
    std::size_t waiting_bytes = std::size_t{128} << 20;
    /// The longest time, in total, that a stopped stage waits for more input from a pipe.
    ///
    /// An earlier stage that is stopped by the same signal writes out the retry copies that it
    /// held. So that they are not lost, a stopped stage goes on reading and passing lines on until
    /// its input ends or `linger` is used up. Even if input keeps coming, reading ends after half
    /// of `AppOptions::shutdown_timeout`.
    std::chrono::milliseconds linger{500};
};

/// Standard input and output as a broker: the app is one stage of a shell pipeline. Each
/// subscription needs `Subscription::out_retry`, unless it has `Subscription::retry_in_order` or
/// `StdioBrokerOptions::loopback` is set. All subscriptions end when the input does. If there is no
/// subscription, standard input is not read.
///
/// A process runs one of these at a time, and must not otherwise use standard input or output
/// meanwhile. A pipe stores nothing: what a stage holds is lost if it is killed.
class STREAMFILE_API StdioBroker final : public Broker {
public:
    explicit StdioBroker(const StdioBrokerOptions& options = {}) : options_(options) {}

private:
    Result<std::shared_ptr<detail::Connection>> connect(
        const detail::AppEnvironment& environment) override;

    StdioBrokerOptions options_;
};

}  // namespace streamfile
