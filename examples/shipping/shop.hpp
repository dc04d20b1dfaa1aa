#pragma once

#include <streamfile/app.hpp>
#include <streamfile/json.hpp>

#include <cstdint>
#include <mutex>
#include <ostream>
#include <set>

namespace shop {

struct Order {
    std::uint64_t id = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, id)

/// Stands in for a payment provider. Thread-safe.
class Payments {
public:
    void clear(std::uint64_t order);
    [[nodiscard]] bool has_cleared(std::uint64_t order) const;

private:
    /// Guards `cleared_`.
    mutable std::mutex mutex_;
    std::set<std::uint64_t> cleared_;
};

/// Ships each order of the key `orders` to `shipments` once its payment has cleared. Orders that
/// stay unpaid become dead letters, and are reviewed. Writes what it does to `report`.
void subscribe(streamfile::Broker& broker, const Payments& payments, std::ostream& report);

}  // namespace shop
