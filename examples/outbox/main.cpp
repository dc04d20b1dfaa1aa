// Forwards the records of one key of a file to a topic, until it is sent SIGINT or SIGTERM. A
// record is acked only once Pub/Sub has confirmed it, so each arrives at least once, wherever this
// is killed. Consumers can tell a duplicate by its `outbox-id` attribute.

#include <streamfile/app.hpp>
#include <streamfile/pubsub_broker.hpp>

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

    sf::App app{"outbox"};
    auto& file = app.broker(sf::FileBroker{argv[1]});
    const sf::Publisher cloud = app.broker(sf::PubSubBroker{argv[3]}).publisher();

    const auto forward = [&](const sf::Record& record, sf::Context& context) {
        sf::Headers headers{record.headers};
        headers.erase("x-ruststream-retry-count");
        headers.set("outbox-id", context.id().to_string());
        const auto sent = cloud.publish({topic, record.payload, headers, record.partition_key});
        if (sent) return sf::ack();

        // Pub/Sub will never take this record. It waits in the file for someone to look at it.
        const sf::ErrorCode code = sent.error().code;
        if (code == sf::ErrorCode::invalid_argument || code == sf::ErrorCode::limit_exceeded) {
            return sf::dead_letter(sent.error().message);
        }
        // Logged, and retried with a back-off.
        throw std::runtime_error{sent.error().message};
    };
    file.subscribe(key, forward)
        .workers(16, sf::Ordering::per_partition)
        // No outage, however long, is a reason to give up.
        .max_attempts(std::numeric_limits<std::uint32_t>::max())
        .dead_letter(key + ".dead");
    return app.run_main();
}
