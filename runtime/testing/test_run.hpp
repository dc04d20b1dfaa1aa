#pragma once

#include <streamfile/test_app.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/app/runner.hpp"

namespace streamfile::detail {

/// What a `TestApp` hides: it steps an app's tasks on the caller's thread, in any world.
class TestRun {
public:
    /// A sandbox on a disk that is `shared` is removed at the end.
    TestRun(const App& app, AppEnvironment environment, const TestAppOptions& options);
    TestRun(const TestRun&) = delete;
    TestRun& operator=(const TestRun&) = delete;
    ~TestRun();

    Result<void> start();
    Result<void> advance(std::chrono::nanoseconds duration);

    /// The app's first broker, unless given one.
    [[nodiscard]] Result<std::shared_ptr<Connection>> connection(const Broker* broker) const;
    /// An empty commit that takes the keys of that broker.
    [[nodiscard]] Commit commit_for(const Broker* broker) const;
    [[nodiscard]] std::vector<TestDelivery> deliveries(std::string_view key) const;

private:
    /// Tokens may be settled on any thread, and after the test.
    struct History {
        Mutex mutex;
        std::vector<TestDelivery> deliveries SF_GUARDED_BY(mutex);
    };

    /// Gives the next moment at which something is due.
    Result<Instant> settle(std::size_t max_deliveries);
    [[nodiscard]] std::size_t delivered() const;

    std::shared_ptr<Runner> runner_;
    AppEnvironment app_environment_;
    TestAppOptions options_;
    bool started_ = false;
    std::shared_ptr<History> history_ = std::make_shared<History>();
};

TestMessage to_message(const Record& record);

}  // namespace streamfile::detail
