#include "runtime/file_broker/sources/retry_schedule.hpp"

namespace streamfile::detail {

void RetrySchedule::add(const Record& record, std::uint32_t attempts,
                        std::chrono::nanoseconds delay) {
    retries_.emplace(++last_number_, Retry{std::string{record.key}, record.sequence, attempts});
    // A retry without a delay is given a deadline in the past, so it need not wait for the timer
    // wheel's next tick.
    wheel_.schedule(delay.count() > 0 ? after(clock_.now(), delay) : Instant{}, last_number_);
    payloads_.add(record);
}

std::optional<RetrySchedule::Due> RetrySchedule::pop_due(Instant now) {
    const std::optional<std::uint64_t> number = wheel_.pop(now);
    if (!number) return std::nullopt;
    const Retry& retry = retries_.at(*number);
    return Due{*number, retry, payloads_.take(retry.key, retry.sequence)};
}

}  // namespace streamfile::detail
