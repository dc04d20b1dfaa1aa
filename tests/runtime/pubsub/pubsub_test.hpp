#pragma once

#include <streamfile/pubsub_broker.hpp>

#include "tests/support/runtime_fixture.hpp"

#include <nlohmann/json.hpp>

namespace streamfile::testing::pubsub {

using namespace runtime;
using ::testing::Contains;
using ::testing::UnorderedElementsAreArray;
using Json = nlohmann::json;

/// `HOST:PORT` of the emulator. Throws unless there is one on loopback, so that no test goes to
/// Google.
std::string emulator_host();

/// An app on Pub/Sub, in a project of its own: on the emulator, or in `TestApp`.
class PubSubTest : public RuntimeTest {
protected:
    explicit PubSubTest(bool in_test_app = false);

    /// Returns the app's broker. The first call adds it, with `options` as they are then.
    PubSubBroker& broker();
    Result<void> try_start();
    void start() { must(try_start()); }
    void publish(const NewRecord& record);
    void publish(std::string_view topic, const Lines& payloads);

    /// Lets time pass until the condition holds, and throws after a minute.
    void until(const std::function<bool()>& condition);
    void until_seen(std::size_t count);
    void pass(std::chrono::milliseconds duration);
    /// The time since the test began, by the app's clock. Any thread may call it.
    [[nodiscard]] std::chrono::milliseconds elapsed() const;
    [[nodiscard]] SubscriptionStats stats() const { return app.stats().at(0); }

    /// Calls the emulator's REST interface, on a path below the project.
    Json call(const std::string& method, const std::string& path, const Json& body = {}) const;
    /// Creates a subscription, and its topic if need be.
    void create(const std::string& topic, const std::string& subscription,
                Json settings = Json::object()) const;
    [[nodiscard]] std::string topic_path(const std::string& topic) const;

    std::string project;
    PubSubBrokerOptions options{.create_with_topic = true, .lease_extension = 10s};
    Tokens tokens;
    /// Lines that a test's handlers keep separate from the deliveries in `seen`.
    Journal notes;
    App app = make_app(1s);
    std::optional<TestApp> test;

private:
    bool in_test_app_;
    PubSubBroker* broker_ = nullptr;
    std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
    std::chrono::milliseconds advanced_{0};
};

}  // namespace streamfile::testing::pubsub
