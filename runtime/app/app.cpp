#include <streamfile/app.hpp>

#include "format/errors/try.hpp"
#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/tasks/stop_signals.hpp"

namespace streamfile {

using Drive = detail::Runner::Drive;

App::App(std::string name, AppOptions options)
    : runner_(std::make_shared<detail::Runner>(std::move(name), std::move(options))) {}

App::App(App&&) noexcept = default;

App::~App() {
    if (!runner_) return;
    if (runner_->is_in_forked_child()) {
        // A forked child has none of the app's threads, and their mutexes may be locked for ever.
        // So the runner is leaked rather than stopped or destroyed.
        static auto* const abandoned = new std::vector<std::shared_ptr<detail::Runner>>;
        abandoned->push_back(std::move(runner_));
        return;
    }
    // Stop the app explicitly, because a `TestApp` may share `runner_` and delay its destructor.
    // Any error that `stop` returns has already been logged, or returned by `start`.
    (void)runner_->stop();
}

void App::add(std::unique_ptr<Broker> broker) {
    detail::AppSetup& setup = runner_->setup_for("broker()");
    detail::RuntimeAccess::holder(*broker)->tracer = setup.tracer;
    setup.brokers.push_back(std::move(broker));
}

App& App::use(Middleware middleware) {
    runner_->setup_for("use()").layers.single.push_back(std::move(middleware));
    return *this;
}

App& App::use_batch(BatchMiddleware middleware) {
    runner_->setup_for("use_batch()").layers.batch.push_back(std::move(middleware));
    return *this;
}

App& App::add_start_hook(Hook hook) {
    runner_->setup_for("on_start()").start_hooks.push_back(std::move(hook));
    return *this;
}

App& App::add_stop_hook(Hook hook) {
    runner_->setup().stop_hooks.push_back(std::move(hook));
    return *this;
}

int App::run_main() {
    detail::StopSignals signals;
    if (const auto started = runner_->start({}, Drive::threads, &signals); !started) {
        runner_->control()->log(LogLevel::error, {}, "cannot start: " + started.error().message);
        return 1;
    }
    const Result<void> ended = wait();
    runner_->leave_stuck_handlers();
    return ended ? 0 : 1;
}

Result<void> App::start() {
    return runner_->start({}, Drive::threads);
}

Result<int> App::start_polled() {
    SF_TRY(runner_->start({}, Drive::polled));
    return runner_->descriptor();
}

Result<std::size_t> App::poll(std::size_t limit) {
    return runner_->poll(limit);
}

void App::request_stop() {
    runner_->control()->request_stop();
}

bool App::finished() const {
    return runner_->finished();
}

Result<void> App::wait() {
    return runner_->wait();
}

Result<void> App::stop() {
    return runner_->stop();
}

Result<void> App::health() const {
    return runner_->health();
}

std::vector<SubscriptionStats> App::stats() const {
    return runner_->stats();
}

}  // namespace streamfile
