#pragma once

#include <streamfile/test_app.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/app/runner.hpp"

namespace streamfile::detail {

/// The implementation of `TestApp`. It steps an app's tasks on the caller's thread, with the disk
/// and the clock of whatever environment it is given.
class TestRun {
public:
    /// If `environment.shared` is set, the sandbox is a directory on the real disk, and the
    /// destructor removes it.
    TestRun(const App& app, AppEnvironment environment, const TestAppOptions& options);
    TestRun(const TestRun&) = delete;
    TestRun& operator=(const TestRun&) = delete;
    ~TestRun();

    Result<void> start();
    Result<void> advance(std::chrono::nanoseconds duration);

    /// The connection of `broker`, or of the app's first broker if that is null.
    [[nodiscard]] Result<std::shared_ptr<Connection>> connection(const Broker* broker) const;
    /// The same for the holder of that connection. The app must have a broker.
    [[nodiscard]] const ConnectionHolder& holder(const Broker* broker) const;
    /// Returns an empty commit that checks keys with the `name_check` of `broker`, or of the first
    /// broker if `broker` is null.
    [[nodiscard]] Commit commit_for(const Broker* broker) const;
    [[nodiscard]] std::vector<TestDelivery> deliveries(std::string_view key) const;

private:
    /// The deliveries that were settled. It is shared and has a mutex, because a token may be
    /// settled on any thread, and even after the test has ended.
    struct History {
        Mutex mutex;
        std::vector<TestDelivery> deliveries SF_GUARDED_BY(mutex);
    };

    /// Steps the tasks until none has work, and returns when something next falls due. Fails once
    /// the history holds more than `max_deliveries`.
    Result<Instant> run_until_idle(std::size_t max_deliveries);
    [[nodiscard]] std::size_t delivered() const;

    std::shared_ptr<Runner> runner_;
    AppEnvironment environment_;
    TestAppOptions options_;
    bool started_ = false;
    std::shared_ptr<History> history_ = std::make_shared<History>();
};

TestMessage to_message(const Record& record);
/// Fails unless the broker is a file.
Result<Store> store_of(const Connection& connection);

}  // namespace streamfile::detail
