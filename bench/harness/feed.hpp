#pragma once

#include "bench/harness/figures.hpp"
#include "bench/harness/workload.hpp"

#include <streamfile/error.hpp>
#include <streamfile/options.hpp>

#include <atomic>
#include <functional>

namespace streamfile::bench {

/// How records are offered to a system.
struct Offer {
    std::uint64_t records = 0;
    std::size_t per_commit = 1;
    std::size_t threads = 1;
    /// Commits of several records that are `written` need only be synced at the end.
    Durability durability = Durability::written;
    /// The offer ends early after this long.
    std::optional<Clock::duration> time_limit = {};
    /// Commits fall due at this fixed interval, on one thread, and their latencies are kept.
    std::optional<Clock::duration> interval = {};

    [[nodiscard]] bool is_bulk() const { return per_commit > 1 && !is_durable(); }
    [[nodiscard]] bool is_durable() const { return durability == Durability::durable; }
};

/// Deals out the commits of an offer, so that all systems are driven and timed by the same code.
class Feed {
public:
    /// `thread` counts from 0.
    using Commit = std::function<Result<void>(Span records, std::size_t thread)>;

    Feed(const Workload& workload, const Offer& offer) : workload_(workload), offer_(offer) {}

    [[nodiscard]] const Workload& workload() const { return workload_; }
    [[nodiscard]] const Offer& offer() const { return offer_; }

    Result<void> run(const Commit& commit);

    /// With an interval, the time from which the present commit's latency counts: when it fell due
    /// if the one before has held it up, and otherwise when the thread woke for it.
    [[nodiscard]] Clock::time_point offered_at() const { return offered_at_; }

    // After `run`.
    [[nodiscard]] std::uint64_t records() const { return std::min(next_.load(), offer_.records); }
    [[nodiscard]] Clock::duration elapsed() const { return elapsed_; }
    [[nodiscard]] const std::vector<Clock::duration>& latencies() const { return latencies_; }

private:
    Result<void> run_thread(const Commit& commit, std::size_t thread);

    const Workload& workload_;
    Offer offer_;
    std::atomic<std::uint64_t> next_{0};
    Clock::time_point start_;
    Clock::time_point offered_at_;
    Clock::duration elapsed_{};
    std::vector<Clock::duration> latencies_;
};

}  // namespace streamfile::bench
