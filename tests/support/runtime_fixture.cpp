#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

namespace streamfile {

void PrintTo(const Outcome& outcome, std::ostream* out) {
    *out << "kind " << static_cast<int>(outcome.kind()) << ", " << outcome.delay().count()
         << " ns, \"" << outcome.reason() << '"';
}

namespace testing::runtime {

std::mt19937_64 seeded_random() {
    const int seed = ::testing::UnitTest::GetInstance()->random_seed();
    fmt::print("To repeat: --gtest_random_seed={}\n", seed);
    return std::mt19937_64{static_cast<std::uint64_t>(seed)};
}

Lines numbers(std::size_t count) {
    Lines lines;
    while (lines.size() < count) lines.push_back(std::to_string(lines.size() + 1));
    return lines;
}

Lines sorted(Lines lines) {
    std::ranges::sort(lines);
    return lines;
}

void Journal::add(std::string_view line) {
    const detail::Lock lock{mutex_};
    lines_.emplace_back(line);
}

Lines Journal::lines() const {
    const detail::Lock lock{mutex_};
    return lines_;
}

std::string Journal::text() const {
    return fmt::format("{}", fmt::join(lines(), "\n"));
}

void Journal::wait_for(std::size_t count) const {
    eventually([&] {
        const detail::Lock lock{mutex_};
        return lines_.size() >= count;
    });
}

std::function<Outcome(const Record&, Context&)> Tokens::handler() {
    return [this](const Record& /*record*/, Context& context) {
        const detail::Lock lock{mutex_};
        tokens_.push_back(context.defer());
        return deferred();
    };
}

Token Tokens::take(std::string_view payload) {
    Token taken;
    eventually([&] {
        const detail::Lock lock{mutex_};
        for (auto token = tokens_.begin(); token != tokens_.end(); ++token) {
            if (token->context().record().payload != payload) continue;
            taken = std::move(*token);
            tokens_.erase(token);
            return true;
        }
        return false;
    });
    return taken;
}

std::size_t Tokens::size() const {
    const detail::Lock lock{mutex_};
    return tokens_.size();
}

App RuntimeTest::make_app(std::chrono::milliseconds shutdown_timeout) {
    const auto sink = [this](const LogEvent& event) {
        log.add(
            fmt::format("{} {}: {}", to_string(event.level), event.subscription, event.message));
    };
    return App{"app", {shutdown_timeout, sink}};
}

std::function<Outcome(const Record&)> RuntimeTest::note() {
    return [this](const Record& record) {
        seen.add(record.payload);
        return ack();
    };
}

void PausedTest::start() {
    test = must(TestApp::start(app));
}

void PausedTest::publish(std::string_view key, const Lines& payloads) {
    if (!test) start();
    for (const std::string& payload : payloads) must(file.publisher().publish(key, payload));
    must(test->settle());
}

Lines PausedTest::published(std::string_view key) const {
    Lines payloads;
    for (const TestMessage& message : must(test->published(key))) {
        payloads.push_back(message.payload);
    }
    return payloads;
}

Lines PausedTest::history(std::string_view key) const {
    Lines lines;
    for (const TestDelivery& delivery : test->deliveries(key)) {
        lines.push_back(fmt::format("{}#{}@{}", delivery.message.payload, delivery.attempt,
                                    delivery.elapsed / 1ms));
    }
    return lines;
}

void FileTest::append(std::string_view key, const Lines& payloads) const {
    Batch batch;
    for (const std::string& payload : payloads) batch.add(key, payload);
    must(must(Store::open(path)).commit(batch));
}

void FileTest::append_numbers(std::size_t count, std::size_t partitions) const {
    Batch batch;
    for (std::size_t number = 1; number <= count; ++number) {
        const std::string partition = partitions > 0 ? std::to_string(number % partitions) : "";
        batch.add({.key = "in", .payload = std::to_string(number), .partition_key = partition});
    }
    must(must(Store::open(path)).commit(batch));
}

Lines FileTest::stored(std::string_view key) const {
    Reader reader = must(must(Store::open(path, {.read_only = true})).read(key));
    Lines payloads;
    while (const auto record = must(reader.next())) payloads.emplace_back(record->payload);
    return payloads;
}

SubscriptionInfo FileTest::stored_subscription() const {
    return must(subscriptions(must(Store::open(path, {.read_only = true})))).at(0);
}

Result<void> FileTest::run_until_idle(const std::function<void(FileBroker&)>& subscribe) {
    App app = make_app();
    subscribe(app.broker(FileBroker{path, {.until = Until::idle}}));
    return app.start().and_then([&] { return app.wait(); });
}

}  // namespace testing::runtime
}  // namespace streamfile
