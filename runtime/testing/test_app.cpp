#include <streamfile/test_app.hpp>

#include "engine/io/memory_disk.hpp"
#include "engine/io/paused_clock.hpp"
#include "format/errors/try.hpp"
#include "runtime/testing/test_run.hpp"

#include <cstdlib>
#include <thread>

namespace streamfile {
namespace {

Result<void> publish_in(detail::TestRun& run, const Broker* broker, const NewRecord& record) {
    const auto connection = SF_TRY(run.connection(broker));
    SF_TRY(run.holder(broker).check_supported(record));
    detail::Commit commit = run.commit_for(broker);
    commit.add(record);
    SF_TRY(connection->receive(commit));
    return run.advance({});
}

Result<std::vector<TestMessage>> published_in(const detail::TestRun& run, const Broker* broker,
                                              std::string_view key) {
    const auto connection = SF_TRY(run.connection(broker));
    std::vector<TestMessage> messages;
    SF_TRY(connection->read(
        key, [&](const Record& record) { messages.push_back(detail::to_message(record)); }));
    return messages;
}

Result<Store> store_in(const detail::TestRun& run, const Broker* broker) {
    return detail::store_of(*SF_TRY(run.connection(broker)));
}

}  // namespace

Result<TestApp> TestApp::start(App& app, const TestAppOptions& options) {
    detail::AppEnvironment environment{
        .engine = {detail::memory_disk(), std::make_shared<detail::PausedClock>(), false},
        .sandbox = "memory",
        .shared = false};
    auto run = std::make_unique<detail::TestRun>(app, std::move(environment), options);
    SF_TRY(run->start());
    return TestApp{std::move(run)};
}

Result<TestApp> TestApp::start_live(App& app, const TestAppOptions& options) {
    std::error_code error;
    std::string directory = std::filesystem::temp_directory_path(error) / "streamfile-test-XXXXXX";
    if (error) return detail::system_failure(error.value(), "find", "the temporary directory");
    if (mkdtemp(directory.data()) == nullptr) {
        return detail::system_failure(errno, "create", directory);
    }
    auto run = std::make_unique<detail::TestRun>(app, detail::AppEnvironment{.sandbox = directory},
                                                 options);
    SF_TRY(run->start());
    return TestApp{std::move(run)};
}

TestApp::TestApp(std::unique_ptr<detail::TestRun> run) : run_(std::move(run)) {}
TestApp::TestApp(TestApp&&) noexcept = default;
TestApp& TestApp::operator=(TestApp&&) noexcept = default;
TestApp::~TestApp() = default;

Result<void> TestApp::publish(const NewRecord& record) {
    return publish_in(*run_, nullptr, record);
}

Result<void> TestApp::publish(const Broker& broker, const NewRecord& record) {
    return publish_in(*run_, &broker, record);
}

Result<void> TestApp::settle() {
    return run_->advance({});
}

Result<void> TestApp::settle_until(const std::function<bool()>& done,
                                   std::chrono::milliseconds timeout) {
    using Clock = std::chrono::steady_clock;
    const auto start = Clock::now();
    while (true) {
        SF_TRY(settle());
        if (done()) return settle();
        if (std::chrono::floor<std::chrono::milliseconds>(Clock::now() - start) >= timeout) {
            return detail::fail(ErrorCode::timeout, "the condition did not hold within {} ms",
                                timeout.count());
        }
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
}

Result<void> TestApp::advance(std::chrono::nanoseconds duration) {
    return run_->advance(duration);
}

std::vector<TestDelivery> TestApp::deliveries(std::string_view key) const {
    return run_->deliveries(key);
}

std::vector<Outcome> TestApp::outcomes(std::string_view key) const {
    std::vector<Outcome> outcomes;
    for (TestDelivery& delivery : deliveries(key)) outcomes.push_back(std::move(delivery.outcome));
    return outcomes;
}

Result<std::vector<TestMessage>> TestApp::published(std::string_view key) const {
    return published_in(*run_, nullptr, key);
}

Result<std::vector<TestMessage>> TestApp::published(const Broker& broker,
                                                    std::string_view key) const {
    return published_in(*run_, &broker, key);
}

Result<Store> TestApp::store() const {
    return store_in(*run_, nullptr);
}

Result<Store> TestApp::store(const Broker& broker) const {
    return store_in(*run_, &broker);
}

}  // namespace streamfile
