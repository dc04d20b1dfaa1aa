// Services for the tests that need a real process. Each reads numbers from the key `in`.
//
//     service MODE FILE [BUDGET_MIB]

#include <streamfile/app.hpp>

#include <sys/resource.h>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <thread>

namespace {

namespace sf = streamfile;
using namespace std::chrono_literals;

void say(const std::string& line) {
    if (std::puts(line.c_str()) < 0 || std::fflush(stdout) != 0) std::abort();
}

std::uint64_t number_in(const sf::Record& record) {
    return std::stoull(std::string{record.payload});
}

/// Publishes each number to `out`. Multiples of 13 are retried until they are given up. Multiples
/// of 3, 5 and 7 fail once, each in a different way.
void transform(sf::App& app, sf::Broker& file) {
    const auto handler = [](const sf::Record& record, sf::Context& context) {
        const std::uint64_t number = number_in(record);
        context.publish("out", record.payload);
        std::this_thread::sleep_for(1us * (number % 300));
        if (number % 13 == 0) return sf::retry_after(2ms);
        if (context.attempt() > 1) return sf::ack();
        if (number % 7 == 0) throw std::runtime_error{"once"};
        return number % 3 == 0 ? sf::retry() : number % 5 == 0 ? sf::retry_after(9ms) : sf::ack();
    };
    file.subscribe("in", handler)
        .workers(4)
        .max_attempts(4)
        .dead_letter("dead")
        .backoff({1ms, 4ms});
    app.on_start([] { say("started"); });
}

sf::Outcome abort_on_500(const sf::Record& record, sf::Context& context) {
    if (number_in(record) == 500) {
        say("culprit #" + std::to_string(context.attempt()));
        std::abort();
    }
    context.publish("out", record.payload);
    return sf::ack();
}

/// Adds a slow subscription that allows only one attempt. If a crash in another handler wrongly
/// costs one of its messages an attempt, that shows as a dead letter.
void add_slow_neighbour(sf::Broker& file) {
    const auto handler = [](const sf::Record& record, sf::Context& context) {
        std::this_thread::sleep_for(20ms);
        context.publish("slow.out", record.payload);
        return sf::ack();
    };
    file.subscribe("slow", handler).max_attempts(1).dead_letter("dead");
}

void poison(sf::App& /*app*/, sf::Broker& file) {
    file.subscribe("in", abort_on_500).max_attempts(3).dead_letter("dead");
    add_slow_neighbour(file);
}

void poison_in_batches(sf::App& /*app*/, sf::Broker& file) {
    const auto handler = [](std::span<const sf::Record> /*records*/, std::span<sf::Context> all) {
        for (sf::Context& context : all) (void)abort_on_500(context.record(), context);
        return sf::ack();
    };
    file.subscribe_batch("in", handler).batch(20).workers(4).max_attempts(3).dead_letter("dead");
    add_slow_neighbour(file);
}

void poison_in_tokens(sf::App& /*app*/, sf::Broker& file) {
    auto handler = [previous = std::jthread{}](const sf::Record& /*record*/,
                                               sf::Context& context) mutable {
        previous = std::jthread{[token = context.defer()]() mutable {
            std::this_thread::sleep_for(100us);
            token.settle(abort_on_500(token.context().record(), token.context()));
        }};
        return sf::deferred();
    };
    file.subscribe("in", std::move(handler)).max_attempts(3).dead_letter("dead");
    add_slow_neighbour(file);
}

/// Prints each delivery. The payload `wait` is retried once after 400 ms, `never` is retried after
/// a day, and `hang` blocks the handler.
void echo(sf::App& app, sf::Broker& file) {
    file.subscribe("in", [](const sf::Record& record, sf::Context& context) {
        say(std::string{record.payload} + "#" + std::to_string(context.attempt()));
        if (record.payload == "hang") std::this_thread::sleep_for(1h);
        if (record.payload == "never") return sf::retry_after(24h);
        return record.payload == "wait" && context.attempt() == 1 ? sf::retry_after(400ms)
                                                                  : sf::ack();
    });
    app.on_start([] { say("started"); });
    app.on_stop([] { say("stopped"); });
}

/// Eight workers do jobs of 50 ms, and print each that they finish. The job `hang` never ends, and
/// the job `bomb` kills the process after 1.5 s.
void jobs(sf::App& /*app*/, sf::Broker& file) {
    const auto handler = [](const sf::Record& record) {
        if (record.payload == "hang") say("hanging");
        if (record.payload == "hang") std::this_thread::sleep_for(1h);
        std::this_thread::sleep_for(record.payload == "bomb" ? 1500ms : 50ms);
        if (record.payload == "bomb") std::abort();
        say(std::string{record.payload});
        return sf::ack();
    };
    file.subscribe("in", handler).workers(8).max_attempts(1).dead_letter("dead");
}

/// Retries every message after a day. At the end it prints its peak memory in KiB.
void postpone(sf::App& app, sf::Broker& file) {
    file.subscribe("in", [](const sf::Record& /*record*/) { return sf::retry_after(24h); });
    app.on_start([] { say("started"); });
    app.on_stop([] {
        std::ifstream status{"/proc/self/status"};
        std::string word;
        while (status >> word && word != "VmHWM:") continue;
        status >> word;
        say(word);
    });
}

}  // namespace

int main(int argc, char** argv) {
    const std::map<std::string, void (*)(sf::App&, sf::Broker&)> modes{
        {"transform", transform},
        {"poison", poison},
        {"poison-in-batches", poison_in_batches},
        {"poison-in-tokens", poison_in_tokens},
        {"echo", echo},
        {"jobs", jobs},
        {"postpone", postpone}};
    const rlimit no_core{0, 0};
    if (argc < 3 || !modes.contains(argv[1]) || setrlimit(RLIMIT_CORE, &no_core) != 0) return 2;

    const std::string mode = argv[1];
    sf::FileBrokerOptions options;
    if (argc > 3) options.retry_payload_bytes = std::stoull(argv[3]) << 20;
    sf::App app{"app", {.shutdown_timeout = mode == "echo" ? 500ms : 60s}};
    modes.at(mode)(app, app.broker(sf::FileBroker{argv[2], options}));
    return app.run_main();
}
