#include "shop.hpp"

#include <chrono>
#include <syncstream>

namespace shop {

namespace sf = streamfile;
using namespace std::chrono_literals;

void Payments::clear(std::uint64_t order) {
    const std::scoped_lock lock{mutex_};
    cleared_.insert(order);
}

bool Payments::has_cleared(std::uint64_t order) const {
    const std::scoped_lock lock{mutex_};
    return cleared_.contains(order);
}

void subscribe(sf::Broker& broker, const Payments& payments, std::ostream& report) {
    const auto ship = [&payments, &report](const Order& order, sf::Context& context) {
        std::osyncstream out{report};
        out << "order " << order.id << ", delivery " << context.attempt() << ": ";
        if (!payments.has_cleared(order.id)) {
            out << "not paid" << std::endl;
            return sf::retry_after(2s);
        }
        // This lands in the commit that acks the order, so no crash can ship it twice.
        context.publish("shipments", order);
        out << "shipped" << std::endl;
        return sf::ack();
    };
    broker.subscribe<Order>("orders", ship).max_attempts(3).dead_letter("orders.dead");

    // This takes the record undecoded, because the order may have been given up for being
    // malformed.
    const auto review = [&report](const sf::Record& letter) {
        const auto order = sf::Json<Order>::decode(letter.payload);
        std::osyncstream{report} << "review: "
                                 << (order ? "order " + std::to_string(order->id)
                                           : "a malformed order")
                                 << " was dead-lettered with retry count "
                                 << letter.headers.find("x-ruststream-retry-count").value_or("0")
                                 << std::endl;
        return sf::ack();
    };
    broker.subscribe("orders.dead", review);
}

}  // namespace shop
