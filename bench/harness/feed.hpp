#pragma once

#include "bench/harness/figures.hpp"
#include "bench/harness/workload.hpp"

#include <streamfile/error.hpp>
#include <streamfile/options.hpp>

#include <atomic>
#include <functional>

namespace streamfile::bench {

/// The load that a benchmark offers to a system: how many records, in what commits and at what
/// pace.
struct Offer {
    std::uint64_t records = 0;
    std::size_t per_commit = 1;
    std::size_t threads = 1;
    /// With `written` and several records in each commit, the offer is a bulk load: a system may
    /// buffer the commits, and need only sync at the end.
    Durability durability = Durability::written;
    /// The offer ends early after this long.
    std::optional<Clock::duration> time_limit = {};
    /// If set, commits are made at this fixed interval and their latencies are kept. `threads` must
    /// then be 1.
    std::optional<Clock::duration> interval = {};

    [[nodiscard]] bool is_bulk() const { return per_commit > 1 && !is_durable(); }
    [[nodiscard]] bool is_durable() const { return durability == Durability::durable; }
};

/// Splits an offer into commits and hands them to a system, so that all systems are driven and
/// timed by the same code.
class Feed {
public:
    /// Commits the given records. `thread` is the index of the calling thread, from 0.
    using Commit = std::function<Result<void>(Span records, std::size_t thread)>;

    Feed(const Workload& workload, const Offer& offer) : workload_(workload), offer_(offer) {}

    [[nodiscard]] const Workload& workload() const { return workload_; }
    [[nodiscard]] const Offer& offer() const { return offer_; }

    /// Calls `commit` from `Offer::threads` threads, this one included, until the offer ends.
    Result<void> run(const Commit& commit);

    /// The time from which the current commit's latency counts, if the offer has an interval.
    /// Normally this is when the thread woke to make the commit. If the previous commit ran so late
    /// that the thread did not sleep, it is when the current commit fell due.
    [[nodiscard]] Clock::time_point offered_at() const { return offered_at_; }

    // These three are valid once `run` has returned.
    [[nodiscard]] std::uint64_t records() const { return std::min(next_.load(), offer_.records); }
    [[nodiscard]] Clock::duration elapsed() const { return elapsed_; }
    [[nodiscard]] const std::vector<Clock::duration>& latencies() const { return latencies_; }

private:
    Result<void> run_thread(const Commit& commit, std::size_t thread);

    // These do not change while the threads run.
    const Workload& workload_;
    Offer offer_;
    Clock::time_point start_;

    /// The first record that no thread has taken yet.
    std::atomic<std::uint64_t> next_{0};

    // Only the thread that calls `run` uses these.
    Clock::time_point offered_at_;
    Clock::duration elapsed_{};
    std::vector<Clock::duration> latencies_;
};

}  // namespace streamfile::bench
