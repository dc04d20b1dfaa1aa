#include "bench/harness/feed.hpp"

#include "bench/harness/interruption.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

#include <future>
#include <thread>

namespace streamfile::bench {
namespace {

/// Reading the clock takes time, so the time limit is checked only once in this many commits.
constexpr std::uint64_t clock_stride = 16;

}  // namespace

Result<void> Feed::run_thread(const Commit& commit, std::size_t thread) {
    for (std::uint64_t count = 1;; ++count) {
        SF_TRY(check_not_interrupted());
        const std::uint64_t first = next_.fetch_add(offer_.per_commit, std::memory_order_relaxed);
        if (first >= offer_.records) return {};
        if (offer_.interval) {
            offered_at_ = start_ + static_cast<Clock::rep>(count) * *offer_.interval;
            if (Clock::now() < offered_at_) {
                std::this_thread::sleep_until(offered_at_);
                offered_at_ = Clock::now();
            }
        }
        SF_TRY(commit({first, std::min(first + offer_.per_commit, offer_.records)}, thread));
        if (offer_.interval) latencies_.push_back(Clock::now() - offered_at_);
        if (offer_.time_limit && count % clock_stride == 0 &&
            Clock::now() - start_ >= *offer_.time_limit) {
            return {};
        }
    }
}

Result<void> Feed::run(const Commit& commit) try {
    // `offered_at_` and `latencies_` have no lock, so only one thread may use them.
    SF_ASSERT(!offer_.interval || offer_.threads == 1);
    start_ = Clock::now();
    std::vector<std::future<Result<void>>> others;
    for (std::size_t thread = 1; thread < offer_.threads; ++thread) {
        others.push_back(
            std::async(std::launch::async, [&, thread] { return run_thread(commit, thread); }));
    }
    SF_TRY(run_thread(commit, 0));
    for (auto& other : others) SF_TRY(other.get());
    elapsed_ = Clock::now() - start_;
    return {};
} catch (const std::system_error& error) {
    return detail::fail(ErrorCode::io, "cannot start a thread: {}", error.what());
}

}  // namespace streamfile::bench
