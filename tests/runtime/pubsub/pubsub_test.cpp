#include "tests/runtime/pubsub/pubsub_test.hpp"

#include "tests/support/process.hpp"

#include <fmt/format.h>
#include <unistd.h>
#include <thread>

namespace streamfile::testing::pubsub {

std::string emulator_host() {
    const char* const host = std::getenv("PUBSUB_EMULATOR_HOST");
    if (host != nullptr && std::string_view{host}.starts_with("127.0.0.1:")) return host;
    throw std::runtime_error{"these tests need the emulator: run ./dev test-pubsub"};
}

PubSubTest::PubSubTest(bool in_test_app) : in_test_app_(in_test_app) {
    static int projects = 0;
    project = fmt::format("test-{}-{}", getpid(), ++projects);
    if (!in_test_app) options.emulator = emulator_host();
}

PubSubBroker& PubSubTest::broker() {
    if (broker_ == nullptr) broker_ = &app.broker(PubSubBroker{project, options});
    return *broker_;
}

Result<void> PubSubTest::try_start() {
    broker();
    if (!in_test_app_) return app.start();
    return TestApp::start(app).map([this](TestApp started) { test = std::move(started); });
}

void PubSubTest::publish(const NewRecord& record) {
    must(broker().publisher().publish(record));
    if (test) must(test->settle());
}

void PubSubTest::publish(std::string_view topic, const Lines& payloads) {
    for (const std::string& payload : payloads) publish({topic, payload});
}

void PubSubTest::until(const std::function<bool()>& condition) {
    const std::chrono::milliseconds deadline = elapsed() + 60s;
    while (!condition()) {
        if (elapsed() > deadline) {
            throw std::runtime_error{"it never held\n" + seen.text() + "\n" + log.text()};
        }
        pass(10ms);
    }
}

void PubSubTest::until_seen(std::size_t count) {
    until([&] { return seen.lines().size() >= count; });
}

void PubSubTest::pass(std::chrono::milliseconds duration) {
    if (!test) return std::this_thread::sleep_for(duration);
    advanced_ += duration;
    must(test->advance(duration));
}

std::chrono::milliseconds PubSubTest::elapsed() const {
    if (in_test_app_) return advanced_;
    return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - began_);
}

Json PubSubTest::call(const std::string& method, const std::string& path, const Json& body) const {
    Command command{"curl",
                    "--disable",
                    "--silent",
                    "--show-error",
                    "--fail-with-body",
                    "--noproxy",
                    "*",
                    "--request",
                    method,
                    fmt::format("http://{}/v1/projects/{}/{}", options.emulator, project, path)};
    if (!body.is_null()) command.insert(command.end(), {"--json", body.dump()});
    const Finished finished = run(command);
    if (finished.status != 0) throw std::runtime_error{path + ": " + finished.err + finished.out};
    return Json::parse(finished.out);
}

void PubSubTest::create(const std::string& topic, const std::string& subscription,
                        Json settings) const {
    const std::string topics = call("GET", "topics").dump();
    if (topics.find('"' + topic_path(topic) + '"') == std::string::npos) {
        call("PUT", "topics/" + topic, Json::object());
    }
    settings["topic"] = topic_path(topic);
    call("PUT", "subscriptions/" + subscription, settings);
}

std::string PubSubTest::topic_path(const std::string& topic) const {
    return fmt::format("projects/{}/topics/{}", project, topic);
}

}  // namespace streamfile::testing::pubsub
