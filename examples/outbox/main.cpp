// Forwards the records of one key of a file to a Pub/Sub topic, until it is sent SIGINT or SIGTERM.
// A record is acked only once Pub/Sub has confirmed it, so each arrives at least once even if this
// program is killed. Consumers can tell a duplicate by its `outbox-id` attribute.

#include <streamfile/app.hpp>
#include <streamfile/pubsub_broker.hpp>

#include <cctype>
#include <iostream>
#include <limits>

namespace sf = streamfile;

int main(int argc, char** argv) {
    if (argc != 5 || argv[1][0] == '-') {
        std::cerr << "usage: outbox FILE KEY PROJECT TOPIC\n";
        return 2;
    }
    const std::string key = argv[2];
    const std::string topic = argv[4];
    // Check the topic's name now. With a bad one, Pub/Sub would refuse every record.
    if (!sf::check_record({.key = topic}) || topic.size() < 3 || std::isalpha(topic[0]) == 0 ||
        topic.starts_with("goog")) {
        std::cerr
            << "outbox: a topic has 3 or more of A-Z a-z 0-9 . _ -, and starts with a letter, "
               "but not with goog\n";
        return 2;
    }

    sf::App app{"outbox"};
    auto& file = app.broker(sf::FileBroker{argv[1]});
    const sf::Publisher cloud = app.broker(sf::PubSubBroker{argv[3]}).publisher();

    const auto forward = [&](const sf::Record& record, sf::Context& context) {
        sf::Headers headers{record.headers};
        headers.erase("x-ruststream-retry-count");
        headers.set("outbox-id", context.id().to_string());
        const auto sent = cloud.publish({topic, record.payload, headers, record.partition_key});
        if (sent) return sf::ack();

        // A record that Pub/Sub will never take becomes a dead letter, for someone to look at. It
        // gets several attempts first, since the service refuses a whole batch for one bad message.
        const sf::ErrorCode code = sent.error().code;
        const bool is_refused =
            code == sf::ErrorCode::invalid_argument || code == sf::ErrorCode::limit_exceeded;
        if (is_refused && context.attempt() >= 5) return sf::dead_letter(sent.error().message);
        // An exception is logged, and the message is retried with a back-off.
        throw std::runtime_error{sent.error().message};
    };
    file.subscribe(key, forward)
        .workers(16, sf::Ordering::per_partition)
        // The attempts are in effect unlimited, so that no outage of Pub/Sub makes a dead letter.
        .max_attempts(std::numeric_limits<std::uint32_t>::max())
        .dead_letter(key + ".dead");
    return app.run_main();
}
