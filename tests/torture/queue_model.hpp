#pragma once

#include <streamfile/app.hpp>

#include "engine/io/clock.hpp"

#include <map>

namespace streamfile::testing {

/// What a job queue has promised, for its simulation and its real kills. A job's payload is its
/// number. Its handler publishes that to `done` when it acks, and adds 1 to the value `count`.
class QueueModel {
public:
    static constexpr const char* subscription = "queue";
    static constexpr const char* done = "done";
    static constexpr const char* count = "count";

    struct Job {
        /// Empty if it need not keep any order.
        std::string lane;
        bool is_delayed = false;
        detail::Instant not_before = {};
        /// How often it is to be done, since the last seek.
        enum class Runs : std::uint8_t { once, at_most_once, never } runs = Runs::once;
        /// A seek back delivers the original again, beside a retry copy that was not yet handled.
        bool may_repeat = false;
    };

    /// Makes the effects of the job that the handler was called for.
    static Outcome finish(Context& context, bool counts);

    /// Checks the jobs that were done since the last call. Call it after each event of these kinds.
    enum class Event : std::uint8_t { seek_to_beginning, seek_to_end, all_done };
    void check(const Store& store, Event event);
    void check_count(const Store& store);
    void violate(std::string text) {
        if (violation.empty()) violation = std::move(text);
    }

    /// By their number, which is also the order in which they were committed.
    std::vector<Job> jobs;
    /// The first promise that was broken.
    std::string violation;

private:
    Sequence checked_until_ = 1;
};

}  // namespace streamfile::testing
