#include "runtime/testing/test_run.hpp"

#include "format/errors/try.hpp"
#include "runtime/broker/access.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t test_step_limit = 256;

}  // namespace

TestMessage to_message(const Record& record) {
    return {std::string{record.key}, std::string{record.payload},
            record.headers,          std::string{record.partition_key},
            record.timestamp,        record.sequence};
}

Result<Store> store_of(const Connection& connection) {
    if (const Store* store = connection.store()) return *store;
    return fail(ErrorCode::invalid_argument, "only a file broker has a store and values");
}

TestRun::TestRun(const App& app, AppEnvironment environment, const TestAppOptions& options)
    : runner_(RuntimeAccess::runner(app)),
      environment_(std::move(environment)),
      options_(options) {}

TestRun::~TestRun() {
    // `stop` logs its own errors, and a directory that cannot be removed harms no test.
    if (started_) (void)runner_->stop();
    std::error_code ignored;
    if (environment_.shared && environment_.sandbox)
        std::filesystem::remove_all(*environment_.sandbox, ignored);
}

Result<void> TestRun::start() {
    const std::shared_ptr<Clock> clock = environment_.engine.clock;
    AppEnvironment environment = environment_;
    environment.isolation = std::make_shared<IsolationLock>();
    environment.stop_timer = std::make_shared<StopTimer>();
    environment.observer = [history = history_, clock, start = clock->now()](
                               const Status& status, const Delivery& delivery) {
        const Lock lock{history->mutex};
        history->deliveries.push_back({status.name(), to_message(delivery.record), delivery.attempt,
                                       delivery.outcome, clock->now() - start});
    };
    Commit stored = commit_for(nullptr);
    for (const TestMessage& one : std::exchange(options_.records, {})) {
        stored.add({one.key, one.payload, one.headers, one.partition_key, one.timestamp});
    }
    environment.prepare = [&](Connection& connection) -> Result<void> {
        for (const auto& [name, value] : std::exchange(options_.values, {})) {
            SF_TRY(store_of(connection));
            stored.set_value(name, value, std::nullopt);
        }
        if (!stored.empty() || !stored.view()) SF_TRY(connection.receive(stored));
        stored.clear();
        return {};
    };
    SF_TRY(runner_->start(std::move(environment), Runner::Drive::by_caller));
    started_ = true;
    return advance({});
}

Result<Instant> TestRun::run_until_idle(std::size_t max_deliveries) {
    while (true) {
        const Instant now = environment_.engine.clock->now();
        Step step = runner_->step(now, test_step_limit);
        SF_TRY(runner_->control()->result());
        for (const auto& connection : runner_->connections()) {
            if (connection->run_deferred_work()) ++step.work;
        }
        if (runner_->control()->stopping()) return Instant::max();
        if (delivered() > max_deliveries) {
            return fail(ErrorCode::limit_exceeded,
                        "more than {} deliveries followed from one call: look for an endless "
                        "cascade, or raise TestAppOptions::max_deliveries",
                        options_.max_deliveries);
        }
        if (step.work == 0 && step.next > now) return step.next;
    }
}

Result<void> TestRun::advance(std::chrono::nanoseconds duration) {
    Clock& clock = *environment_.engine.clock;
    const std::size_t before = delivered();
    const std::size_t max_deliveries = before + std::min(options_.max_deliveries, ~before);
    // Only the time spent sleeping counts against `duration`, so that the same retries fall due on
    // the real clock as on the paused one, however long the handlers take. The timer wheel rounds
    // deadlines up to a tick of 1 ms, so on the real clock a timer still fires if it is due up to
    // `lateness` after `duration` has run out.
    const std::chrono::milliseconds lateness{environment_.shared && duration.count() > 0 ? 1 : 0};
    std::chrono::nanoseconds left = saturated(duration);
    while (true) {
        const Instant next = SF_TRY(run_until_idle(max_deliveries));
        const Instant now = clock.now();
        if (next > after(now, left + lateness)) break;
        left -= std::max<std::chrono::nanoseconds>(next - now - lateness, {});
        clock.sleep_until(next);
    }
    clock.sleep_until(after(clock.now(), left));
    return {};
}

Result<std::shared_ptr<Connection>> TestRun::connection(const Broker* broker) const {
    const auto& brokers = runner_->setup().brokers;
    for (std::size_t index = 0; index < runner_->connections().size(); ++index) {
        if (broker == nullptr || brokers[index].get() == broker) {
            return runner_->connections()[index];
        }
    }
    return fail(ErrorCode::invalid_argument, "the app under test has no such broker");
}

const ConnectionHolder& TestRun::holder(const Broker* broker) const {
    return *RuntimeAccess::holder(broker != nullptr ? *broker : *runner_->setup().brokers.front());
}

Commit TestRun::commit_for(const Broker* broker) const {
    if (runner_->setup().brokers.empty()) return Commit{Purpose::publish};
    return Commit{Purpose::publish, holder(broker).name_check};
}

std::vector<TestDelivery> TestRun::deliveries(std::string_view key) const {
    const Lock lock{history_->mutex};
    std::vector<TestDelivery> found;
    for (const TestDelivery& delivery : history_->deliveries) {
        if (delivery.message.key == key) found.push_back(delivery);
    }
    return found;
}

std::size_t TestRun::delivered() const {
    const Lock lock{history_->mutex};
    return history_->deliveries.size();
}

}  // namespace streamfile::detail
