// A stage for the tests that need a real process. It reads the key `in`. The payloads `soon` and
// `late` are retried after a delay, `keep` is deferred and never settled, and `block` waits until
// the app stops. `block` and any other payload are published to `out`, with their headers.
//
//     stage [loopback] [filter] [workers] [batch] [polled] [impatient] [peak]

#include <streamfile/app.hpp>

#include <poll.h>
#include <fstream>
#include <iostream>
#include <set>
#include <thread>

namespace {

namespace sf = streamfile;
using namespace std::chrono_literals;

sf::Outcome handle(const sf::Record& record, sf::Context& context) {
    static std::vector<sf::Token> tokens;
    const std::string_view payload = record.payload;
    if (payload == "soon") return sf::retry_after(50ms);
    if (payload == "late") return sf::retry_after(1h);
    if (payload == "keep") {
        tokens.push_back(context.defer());
        return sf::deferred();
    }
    if (payload == "block") {
        std::cerr << "blocked" << std::endl;
        while (!context.stop_token().stop_requested()) std::this_thread::sleep_for(1ms);
    }
    context.publish({"out", payload, record.headers, record.partition_key});
    return sf::ack();
}

sf::Outcomes handle_batch(std::span<const sf::Record> records, std::span<sf::Context> contexts) {
    contexts.front().publish("out", std::to_string(records.size()));
    return sf::ack();
}

int run_polled(sf::App& app) {
    pollfd ready{app.start_polled().value(), POLLIN, 0};
    while (!app.finished()) {
        if (::poll(&ready, 1, -1) < 0 || !app.poll()) return 1;
    }
    return app.stop() ? 0 : 1;
}

void tell_peak_memory() {
    std::ifstream status{"/proc/self/status"};
    std::string word;
    while (status >> word && word != "VmHWM:") continue;
    if (status >> word) std::cerr << "peak KiB " << word << std::endl;
}

}  // namespace

int main(int argc, char** argv) {
    const std::set<std::string> flags{argv + 1, argv + argc};
    sf::App app{"stage", {.shutdown_timeout = flags.contains("impatient") ? 100ms : 60'000ms}};
    auto& stdio =
        app.broker(sf::StdioBroker{{.pass_through = !flags.contains("filter"),
                                    .loopback = flags.contains("loopback"),
                                    .linger = flags.contains("impatient") ? 0ms : 2000ms}});
    sf::Subscription& in = flags.contains("batch")
                               ? stdio.subscribe_batch("in", handle_batch).batch(4, 1h)
                               : stdio.subscribe("in", handle);
    in.max_attempts(3).dead_letter("dead").workers(flags.contains("workers") ? 4 : 1);
    if (!flags.contains("loopback")) in.out_retry("retry");

    const int status = flags.contains("polled") ? run_polled(app) : app.run_main();
    if (flags.contains("peak")) tell_peak_memory();
    return status;
}
