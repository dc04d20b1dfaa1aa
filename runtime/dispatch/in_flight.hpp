#pragma once

#include "runtime/delivery/delivery.hpp"
#include "runtime/delivery/owned_record.hpp"
#include "runtime/subscription/spec.hpp"

#include <atomic>

namespace streamfile::detail {

/// Counts one subscription's messages in flight against its limits. Thread-safe.
class InFlight {
public:
    explicit InFlight(const Settings& settings)
        : max_messages_(settings.max_in_flight()), max_bytes_(settings.in_flight_bytes) {}

    [[nodiscard]] std::size_t messages() const { return messages_; }
    [[nodiscard]] bool is_full() const {
        return messages_ >= max_messages_ || bytes_ >= max_bytes_;
    }
    [[nodiscard]] bool is_half_full() const {
        return messages_ >= max_messages_ / 2 || bytes_ >= max_bytes_ / 2;
    }

    Hold admit(const Record& record) {
        const Hold hold{size_bytes(record)};
        bytes_ += hold.bytes;
        ++messages_;
        return hold;
    }
    /// Returns whether the limits may have been reached before.
    bool release(const Hold& hold) {
        SF_ASSERT(messages_ > 0 && bytes_ >= hold.bytes);
        const bool had_all_bytes = bytes_.fetch_sub(hold.bytes) >= max_bytes_;
        return messages_-- >= max_messages_ || had_all_bytes;
    }

private:
    const std::size_t max_messages_;
    const std::size_t max_bytes_;
    std::atomic<std::size_t> messages_{0};
    std::atomic<std::size_t> bytes_{0};
};

}  // namespace streamfile::detail
