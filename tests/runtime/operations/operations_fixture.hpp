#pragma once

#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>
#include <streamfile/overview.hpp>

#include "engine/store/handle.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>

namespace streamfile::testing::runtime {

using Answer = std::function<Outcome(const Record&, Context&)>;

inline Outcome acks(const Record& /*record*/, Context& /*context*/) {
    return ack();
}

inline Outcome gives_up(const Record& /*record*/, Context& /*context*/) {
    return dead_letter("a bug");
}

/// Returns a handler that answers `retry_after(delay)` to the first delivery of a message that
/// starts with `payload`, and acks every other delivery.
inline Answer puts_off(const std::string& payload, std::chrono::milliseconds delay = 1h) {
    return [=](const Record& record, Context& context) {
        const bool waits = record.payload.starts_with(payload) && context.attempt() == 1;
        return waits ? retry_after(delay) : ack();
    };
}

/// The fixture for what an operator does to a file that has subscriptions.
class Operations : public FileTest {
protected:
    /// Subscribes a handler that adds each delivery to `seen` as `PAYLOAD#ATTEMPT`, without the
    /// dots that pad a payload.
    Subscription& subscribe(FileBroker& file, const Answer& answer, const std::string& name = "s") {
        const auto handler = [this, answer](const Record& record, Context& context) {
            seen.add(fmt::format("{}#{}", record.payload.substr(0, record.payload.find('.')),
                                 context.attempt()));
            return answer(record, context);
        };
        return file.subscribe("in", handler).name(name).max_attempts(3).dead_letter("dead");
    }

    /// Runs a subscription until it has no lag, and returns the deliveries of this run.
    Lines consume(const Answer& answer = acks, const std::string& name = "s") {
        const std::size_t before = seen.lines().size();
        App app = make_app();
        subscribe(app.broker(FileBroker{path}), answer, name);
        must(app.start());
        eventually([&] {
            must(app.health());
            const auto all = must(subscriptions(store));
            return std::ranges::any_of(
                all, [&](const SubscriptionInfo& one) { return one.name == name && one.lag == 0; });
        });
        must(app.stop());
        const Lines all = seen.lines();
        return {all.begin() + static_cast<std::ptrdiff_t>(before), all.end()};
    }

    /// Commits "1" up to `count` one by one, each padded to 1 KiB.
    void append_kibs(std::size_t count) {
        for (const std::string& number : numbers(count)) must(append_kib(number));
    }

    Result<Appended> append_kib(std::string payload) {
        payload.resize(1024, '.');
        return store.append("in", payload);
    }

    [[nodiscard]] detail::KeyRange held(std::string_view key) const {
        must(detail::Access::handle(store).refresh());
        return must(detail::Access::handle(store).range(key));
    }

    [[nodiscard]] std::uint64_t not_redriven() const {
        return must(dead_letters(store)).at(0).not_redriven;
    }

    [[nodiscard]] std::map<std::string, std::string> entries(std::string_view prefix) const {
        std::map<std::string, std::string> found;
        must(detail::Access::handle(store).refresh());
        must(detail::Access::handle(store).for_each_entry(
            prefix, [&](auto name, auto value) { found.emplace(name, value); }));
        return found;
    }

    /// Damages the last place in the file that holds these bytes.
    void flip(std::string_view payload) {
        must(store.close());
        std::string bytes = read_file(path);
        bytes.at(bytes.rfind(payload)) ^= 1;
        write_file(path, bytes);
        go_on_with(path);
    }

    void go_on_with(const std::filesystem::path& other) {
        path = other;
        store = must(Store::open(path, {.durability = Durability::written}));
    }

    Store store = must(Store::open(path, {.durability = Durability::written}));
};

}  // namespace streamfile::testing::runtime
