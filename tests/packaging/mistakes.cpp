// Each value of MISTAKE must give exactly one compile error, which contains the words of the
// comment on its `#if` or `#elif` line. With MISTAKE=0 the file must compile.

#include <streamfile/app.hpp>

namespace sf = streamfile;

struct Order {};

void subscribe(sf::Broker& broker) {
#if MISTAKE == 1  // a handler must be
    broker.subscribe("in", [](const sf::Record&) {});
#elif MISTAKE == 2  // a handler must be
    broker.subscribe<std::string>("in", [](const Order&, sf::Context&) { return sf::ack(); });
#elif MISTAKE == 3  // a batch handler must take
    broker.subscribe_batch("in", [](const sf::Record&) { return sf::ack(); });
#elif MISTAKE == 4  // this type has no codec
    broker.subscribe<Order>("in", [](const Order&) { return sf::ack(); });
#else
    broker.subscribe("in", [](const sf::Record&) { return sf::ack(); });
#endif
}
