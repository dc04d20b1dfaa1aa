// usage: consumer PROJECT PAYLOADS
// Prints and acks the first PAYLOADS messages of topic `work`. At the next message it prints
// "stuck", and never answers.

#include <streamfile/app.hpp>
#include <streamfile/pubsub_broker.hpp>

#include <unistd.h>
#include <iostream>

namespace sf = streamfile;

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    sf::App app{"consumer"};
    auto& cloud = app.broker(sf::PubSubBroker{
        argv[1], {.max_outstanding_messages = 10, .lease_extension = std::chrono::seconds{10}}});
    cloud.subscribe("work", [left = std::stoi(argv[2])](const sf::Record& record) mutable {
        std::cout << (left > 0 ? record.payload : "stuck") << std::endl;
        while (left == 0) pause();
        --left;
        return sf::ack();
    });
    return app.run_main();
}
