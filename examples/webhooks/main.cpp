// Sends each customer's webhooks in order. A customer whose endpoint is down or hangs holds up
// only itself, and the process may be killed at any moment.
//
//     webhooks hooks.ss 8080 &
//     echo '{"event":"paid"}' | ssctl append hooks.ss --key hooks.ann
//     ssdump state hooks.ss

#include "http_post.hpp"

#include <streamfile/app.hpp>

#include <charconv>
#include <iostream>
#include <string>

namespace sf = streamfile;
using namespace std::chrono_literals;

namespace {

sf::Outcome send(std::uint16_t port, const sf::Record& hook, sf::Context& context) {
    const std::string customer{hook.key.substr(hook.key.find('.') + 1)};
    // After a kill the endpoint may get a webhook twice, and can tell so by the id. If the call
    // throws, the exception's text becomes the reason for the retry.
    const int status = webhooks::http_post(port, "/" + customer, context.id().to_string(),
                                           hook.payload, context.stop_token());
    if (status / 100 != 2)
        return sf::retry().because(std::to_string(status) + " from the endpoint");

    // The count lands with the ack, so it is exact.
    const std::string name = "sent/" + customer;
    context.set(name, std::to_string(std::stoull(context.get(name).value().value_or("0")) + 1));
    return sf::ack();
}

}  // namespace

int main(int argc, char** argv) {
    const std::string_view digits = argc == 3 ? argv[2] : "";
    std::uint16_t port = 0;
    if (std::from_chars(digits.begin(), digits.end(), port).ptr != digits.end() || port == 0) {
        std::cerr << "usage: webhooks FILE PORT\n";
        return 2;
    }
    sf::App app{"webhooks"};
    auto& file = app.broker(sf::FileBroker{argv[1]});
    file.subscribe("hooks.*", [port](const sf::Record& hook,
                                     sf::Context& context) { return send(port, hook, context); })
        .name("webhooks")
        .workers(32, sf::Ordering::per_key)
        .retry_in_order()
        .timeout(1s)
        .backoff({.initial = 10ms, .ceiling = 10min})
        .max_attempts(50)
        .dead_letter("hooks.dead");
    return app.run_main();
}
