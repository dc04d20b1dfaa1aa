#pragma once

#include <streamfile/app.hpp>
#include <streamfile/json.hpp>

#include <cstdint>
#include <functional>
#include <string>

namespace checkout {

struct Payment {
    std::uint64_t id = 0;
    std::string card;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Payment, id, card)

enum class BankAnswer : std::uint8_t { charged, held, unreachable, declined };

/// Charges a payment. A payment may be delivered more than once, so pass its id to a real bank as
/// an idempotency key.
using Bank = std::function<BankAnswer(const Payment&, std::uint32_t attempt)>;
/// Reviews a dead letter. It gets the record undecoded, because the payment may have been given up
/// for being malformed.
using Reviewer = std::function<void(const streamfile::Record&)>;

/// Subscribes `bank` to the topic `payments`, and `reviewer` to the payments that are given up
/// after five deliveries.
void subscribe(streamfile::Broker& broker, Bank bank, Reviewer reviewer);

}  // namespace checkout
