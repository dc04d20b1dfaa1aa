// Publishes a payment for each card that it is given, and charges payments until it is sent SIGINT
// or SIGTERM. A mock bank answers according to the card's name. The card "held" is held once, the
// cards "unreachable" and "declined" always get the answer of that name, and any other is charged.

#include "checkout.hpp"

#include <streamfile/pubsub_broker.hpp>

#include <iostream>
#include <syncstream>

namespace sf = streamfile;
using checkout::BankAnswer;
using checkout::Payment;

namespace {

BankAnswer ask_bank(const Payment& payment, std::uint32_t attempt) {
    const auto say = [&](const char* word, BankAnswer answer) {
        std::osyncstream{std::cout} << "payment " << payment.id << ", delivery " << attempt << ": "
                                    << word << std::endl;
        return answer;
    };
    if (payment.card == "held" && attempt == 1) return say("held", BankAnswer::held);
    if (payment.card == "unreachable") return say("unreachable", BankAnswer::unreachable);
    if (payment.card == "declined") return say("declined", BankAnswer::declined);
    return say("charged", BankAnswer::charged);
}

void review(const sf::Record& letter) {
    const auto payment = sf::Json<Payment>::decode(letter.payload);
    std::osyncstream{std::cout} << "review: "
                                << (payment ? "payment " + std::to_string(payment->id)
                                            : "a malformed payment")
                                << std::endl;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 2 || argv[1][0] == '-') {
        std::cerr << "usage: payments PROJECT|FILE.ss [CARD]...\n";
        return 2;
    }
    sf::App app{"payments"};
    const std::string where = argv[1];
    sf::Broker* broker = nullptr;
    if (where.ends_with(".ss")) {
        broker = &app.broker(sf::FileBroker{where});
    } else {
        broker = &app.broker(sf::PubSubBroker{where, {.create_with_topic = true}});
    }
    checkout::subscribe(*broker, ask_bank, review);

    app.on_start([&]() -> sf::Result<void> {
        std::uint64_t id = 0;
        for (const char* card : std::span{argv + 2, argv + argc}) {
            const auto sent = broker->publisher().publish("payments", Payment{++id, card});
            if (!sent) return tl::unexpected(sent.error());
        }
        return {};
    });
    return app.run_main();
}
