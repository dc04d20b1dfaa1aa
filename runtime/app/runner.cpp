#include "runtime/app/runner.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/broker/access.hpp"

namespace streamfile::detail {
namespace {

/// Stores the calling thread's id in `caller` for as long as it lives. That is how
/// `Runner::is_inside` recognises a call from a hook or a handler that this thread is running.
class CallerScope {
public:
    explicit CallerScope(std::atomic<std::thread::id>& caller) : caller_(caller) {
        SF_ASSERT(caller_ == std::thread::id{});
        caller_ = std::this_thread::get_id();
    }
    CallerScope(const CallerScope&) = delete;
    CallerScope& operator=(const CallerScope&) = delete;
    ~CallerScope() { caller_ = std::thread::id{}; }

private:
    std::atomic<std::thread::id>& caller_;
};

tl::unexpected<Error> called_from_inside(std::string_view call) {
    return fail(ErrorCode::invalid_argument,
                "App::{} cannot be called from a handler or a hook: use request_stop", call);
}

}  // namespace

Runner::Runner(std::string name, AppOptions options)
    : shutdown_timeout_(
          std::clamp<std::chrono::milliseconds>(options.shutdown_timeout, {}, longest_duration)),
      max_threads_(options.max_threads),
      control_(std::make_shared<Control>(std::move(name), std::move(options.log))),
      scheduler_(std::make_shared<Scheduler>(control_, max_threads_)),
      pool_(std::make_shared<Pool>(scheduler_)) {
    setup_.tracer = std::move(options.tracer);
}

Runner::~Runner() {
    // Any error that `stop` returns has already been logged, or returned by `start`.
    (void)stop();
    pool_->join();
    control_->close_log();
}

Result<void> Runner::start(AppEnvironment environment, Drive drive, StopSignals* signals) {
    if (is_inside()) return called_from_inside("start");
    const Lock lock{lifecycle_mutex_};
    if (phase_ != Phase::unstarted) {
        return fail(ErrorCode::invalid_argument, "app {} can be started only once",
                    detail::quoted(control_->app()));
    }
    const CallerScope inside{caller_};
    // Set `drive_` before `phase_`, because `wait` reads `drive_` without the lock as soon as it
    // sees the new phase.
    drive_ = drive;
    phase_ = Phase::starting;
    environment.has_pool = drive == Drive::threads;
    environment.control = control_;
    environment.scheduler = scheduler_;
    environment.shutdown_timeout = shutdown_timeout_;
    if (drive == Drive::polled) environment.stop_timer = std::make_shared<StopTimer>();
    subscriptions_ = std::make_shared<SubscriptionList>(SubscriptionList::Parts{
        environment, setup_.layers, [this] { return is_inside(); }, drive == Drive::threads});

    Result<void> started = open(environment, signals);
    for (const AppSetup::Hook& hook : setup_.start_hooks) {
        if (started) started = guarded("a start hook", hook);
    }
    if (started) {
        // A host that waits on the descriptor must learn of a stop, even with no subscription.
        notify_on_stop_.emplace(control_->stop_token(),
                                [this] { subscriptions_->wakeup().notify(); });
        phase_ = Phase::running;
        if (drive == Drive::threads) started = pool_->start();
    }
    if (!started) {
        control_->note(started.error());
        control_->request_stop();
        for (SubscriptionSpec* spec : specs()) spec->is_stopped = true;
        close(subscriptions_->close());
    }
    return started;
}

AppSetup& Runner::setup_for(std::string_view call) {
    if (phase_ != Phase::unstarted) control_->log_late_setup({}, call);
    return setup_;
}

std::vector<SubscriptionSpec*> Runner::specs() const {
    std::vector<SubscriptionSpec*> all;
    for (const auto& broker : setup_.brokers) {
        std::ranges::copy(RuntimeAccess::subscriptions(*broker).specs(), std::back_inserter(all));
    }
    return all;
}

Result<void> Runner::open(const AppEnvironment& environment, StopSignals* signals) {
    for (const auto& broker : setup_.brokers) {
        RuntimeAccess::subscriptions(*broker).set_host(subscriptions_);
    }
    SF_TRY(check_name("app name", control_->app()));
    if (max_threads_ == 0) {
        return fail(ErrorCode::invalid_argument, "AppOptions::max_threads must be 1 or more");
    }
    std::vector<SubscriptionSpec*> first = specs();
    std::erase_if(first, std::mem_fn(&SubscriptionSpec::is_stopped));
    const std::vector<std::string> names = SF_TRY(subscriptions_->check_first(first));

    if (drive_ != Drive::by_caller) SF_TRY(scheduler_->open());
    if (signals != nullptr) SF_TRY(signals->install(*scheduler_, control_));
    for (const auto& broker : setup_.brokers) {
        const auto& connection =
            connections_.emplace_back(SF_TRY(RuntimeAccess::connect(*broker, environment)));
        if (environment.prepare) SF_TRY(environment.prepare(*connection));
        SF_TRY(
            subscriptions_->add_broker(RuntimeAccess::holder(*broker), connection, first, names));
    }
    for (const auto& connection : connections_) SF_TRY(connection->ready());
    scheduler_->add(subscriptions_);
    // Give each broker's publishers their connection. Until now they have failed with `closed`, so
    // that no record could be published before every subscription existed to receive it.
    auto broker = setup_.brokers.begin();
    for (const auto& connection : connections_) RuntimeAccess::holder(**broker++)->set(connection);
    return {};
}

Result<std::size_t> Runner::poll(std::size_t limit) {
    if (is_inside()) return called_from_inside("poll");
    const Lock lock{lifecycle_mutex_};
    if (phase_ != Phase::running || drive_ != Drive::polled) {
        return fail(ErrorCode::closed, "App::poll is for between start_polled and stop");
    }
    const CallerScope inside{caller_};
    return SF_TRY(scheduler_->run_round(&Instant::clock::now, std::max<std::size_t>(limit, 1)))
        .work;
}

Step Runner::step(Instant now, std::size_t limit) {
    if (is_inside()) return {};
    const Lock lock{lifecycle_mutex_};
    if (phase_ != Phase::running) return {};
    const CallerScope inside{caller_};
    const Result<Step> step = scheduler_->run_round([&] { return now; }, limit);
    if (!step) control_->fail(step.error());
    return step.value_or(Step{});
}

bool Runner::finished() const {
    if (control_->stopping()) return true;
    return phase_ == Phase::running && subscriptions_->are_all_halted();
}

Result<void> Runner::wait() {
    if (is_inside()) return called_from_inside("wait");
    if (phase_ == Phase::unstarted || drive_ != Drive::threads) {
        return fail(ErrorCode::invalid_argument, "App::wait is for after start");
    }
    control_->wait_until(Instant::max(), [this] { return finished(); });
    return stop();
}

Result<void> Runner::stop() {
    control_->request_stop();
    if (is_inside()) return called_from_inside("stop");
    const Lock lock{lifecycle_mutex_};
    if (phase_ == Phase::running) {
        const CallerScope inside{caller_};
        const SubscriptionList::Dispatchers dispatchers = subscriptions_->close();
        drain(dispatchers);
        close(dispatchers);
    }
    return control_->result();
}

void Runner::drain(const SubscriptionList::Dispatchers& dispatchers) {
    SF_ASSERT(phase_ == Phase::running && control_->stopping());
    const Instant deadline =
        drive_ == Drive::threads ? after(Instant::clock::now(), shutdown_timeout_) : Instant{};
    const auto wait_for_none = [&](auto count) {
        for (const auto& one : dispatchers) {
            control_->wait_until(deadline, [&] { return std::invoke(count, one) == 0; });
        }
    };

    wait_for_none(&Dispatcher::running);
    for (const auto& dispatcher : dispatchers) dispatcher->abandon_queue();
    for (auto hook = setup_.stop_hooks.rbegin(); hook != setup_.stop_hooks.rend(); ++hook) {
        if (auto ran = guarded("a stop hook", *hook); !ran) control_->fail(ran.error());
    }
    wait_for_none(&Dispatcher::in_flight);

    for (const auto& dispatcher : dispatchers) {
        const Result<void> drained = check_drained(*dispatcher, shutdown_timeout_);
        if (!drained) control_->fail(drained.error());
    }
}

void Runner::close(const SubscriptionList::Dispatchers& dispatchers) {
    SF_ASSERT(phase_ != Phase::stopped && control_->stopping());
    scheduler_->close();
    for (const auto& broker : setup_.brokers) RuntimeAccess::holder(*broker)->set(nullptr);
    for (const auto& connection : connections_) connection->finish_publishing();
    const auto note = [&](const Result<void>& closed) {
        if (!closed) control_->fail(closed.error());
    };
    for (const auto& dispatcher : dispatchers) note(dispatcher->source().close());
    for (const auto& connection : connections_) note(connection->close());
    subscriptions_->forget(specs());
    for (const auto& dispatcher : dispatchers) {
        dispatcher->status().end();
        dispatcher->close();
    }
    phase_ = Phase::stopped;
}

void Runner::leave_stuck_handlers() {
    pool_->detach();
}

bool Runner::is_inside() const {
    return pool_->is_inside() || caller_ == std::this_thread::get_id();
}

Result<void> Runner::health() const {
    SF_TRY(control_->result());
    if (phase_ != Phase::running || control_->stopping()) {
        return fail(ErrorCode::closed, "app {} is not running", detail::quoted(control_->app()));
    }
    for (const auto& dispatcher : subscriptions_->dispatchers()) SF_TRY(dispatcher->health());
    for (const auto& connection : connections_) SF_TRY(connection->health());
    return {};
}

std::vector<SubscriptionStats> Runner::stats() const {
    return phase_ < Phase::running ? std::vector<SubscriptionStats>{} : subscriptions_->stats();
}

}  // namespace streamfile::detail
