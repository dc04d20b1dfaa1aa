// The shipping service as three stages of a shell pipeline:
//
//     printf '[orders] {"id":%d}\n' 1 2 3 | pipeline ship | pipeline retry | pipeline review
//
// Order 1 is never paid for, order 2 is paid for after its first delivery, and order 3 in advance.

#include <streamfile/app.hpp>
#include <streamfile/json.hpp>

#include <iostream>

namespace {

namespace sf = streamfile;
using namespace std::chrono_literals;

struct Order {
    std::uint64_t id = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, id)

/// Stands in for a payment provider.
bool has_cleared(const Order& order, std::uint32_t attempt) {
    return order.id % 3 == 0 || (order.id % 3 == 2 && attempt > 1);
}

sf::Outcome ship(const Order& order, sf::Context& context) {
    if (!has_cleared(order, context.attempt())) return sf::retry_after(200ms);
    context.publish("shipments", order);
    return sf::ack();
}

/// Publishes a summary of a dead letter to `reviews`. It takes the record undecoded, because the
/// order may have become a dead letter by being malformed.
sf::Outcome review(const sf::Record& letter, sf::Context& context) {
    const auto header = [&](std::string_view name) {
        return std::string{letter.headers.find(name).value_or("")};
    };
    context.publish("reviews", nlohmann::json{{"order", letter.payload},
                                              {"attempts", header("x-ruststream-retry-count")},
                                              {"reason", header("x-dead-letter-reason")}});
    return sf::ack();
}

}  // namespace

int main(int argc, char** argv) {
    const std::string stage = argc == 2 ? argv[1] : "";
    sf::App app{stage};
    if (stage == "ship") {
        app.broker(sf::StdioBroker{})
            .subscribe<Order>("orders", ship)
            .out_retry("orders.retry")
            .max_attempts(3)
            .dead_letter("orders.dead");
    } else if (stage == "retry") {
        // A message's count of attempts continues from where the `ship` stage left it. With
        // loopback, this stage reads its own retry copies, so it makes all remaining attempts.
        app.broker(sf::StdioBroker{{.loopback = true}})
            .subscribe<Order>("orders.retry", ship)
            .max_attempts(3)
            .dead_letter("orders.dead");
    } else if (stage == "review") {
        app.broker(sf::StdioBroker{})
            .subscribe("orders.dead", review)
            .out_retry("orders.dead.retry");
    } else {
        std::cerr << "usage: pipeline ship|retry|review\n";
        return 2;
    }
    return app.run_main();
}
