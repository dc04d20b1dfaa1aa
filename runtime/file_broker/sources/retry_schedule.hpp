#pragma once

#include "runtime/file_broker/file/payload_cache.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <unordered_map>

namespace streamfile::detail {

/// The waiting messages of a replay, which stores nothing. It keeps a timer for each, and as many
/// of their records as the memory budget allows. One thread at a time.
class RetrySchedule {
public:
    struct Retry {
        std::string key;
        Sequence sequence = 0;
        /// How many attempts the message has used up.
        std::uint32_t attempts = 0;
    };
    struct Due {
        /// Identifies the retry. It is never 0.
        std::uint64_t number = 0;
        Retry retry;
        /// Empty if the record was not kept in memory, and has to be read from the file again.
        std::optional<OwnedRecord> record;
    };

    explicit RetrySchedule(SharedFile& file)
        : clock_(file.clock()), wheel_(clock_.now()), payloads_(file) {}

    void add(const Record& record, std::uint32_t attempts, std::chrono::nanoseconds delay);
    /// Takes the next retry that is due. It still counts as waiting, so the caller must later pass
    /// its number to `erase` or `put_back`.
    std::optional<Due> pop_due(Instant now);
    /// Returns a retry that was taken with `pop_due` to the schedule, where it is due at once.
    void put_back(std::uint64_t number) { wheel_.schedule(Instant{}, number); }
    void erase(std::uint64_t number) { retries_.erase(number); }

    [[nodiscard]] std::size_t size() const { return retries_.size(); }
    [[nodiscard]] Instant next_deadline() const { return wheel_.next_deadline(); }

private:
    const Clock& clock_;
    TimerWheel wheel_;
    PayloadCache payloads_;
    std::unordered_map<std::uint64_t, Retry> retries_;
    std::uint64_t last_number_ = 0;
};

}  // namespace streamfile::detail
