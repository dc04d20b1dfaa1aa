#include "runtime/app/runner.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/broker/access.hpp"

#include <map>
#include <set>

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
    : shutdown_timeout_(std::clamp<std::chrono::milliseconds>(options.shutdown_timeout, {},
                                                              std::chrono::years{100})),
      control_(std::make_shared<Control>(std::move(name), std::move(options.log))) {}

Runner::~Runner() {
    // Any error that `stop` returns has already been logged, or returned by `start`.
    (void)stop();
    for (TaskThreads& threads : threads_) threads.join();
    control_->close_log();
}

Result<void> Runner::start(AppEnvironment environment, Drive drive, std::shared_ptr<Task> extra) {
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
    environment.control = control_;
    environment.shutdown_timeout = shutdown_timeout_;

    Result<void> started = open(environment);
    if (extra) tasks_.push_back(std::move(extra));
    for (const AppSetup::Hook& hook : setup_.start_hooks) {
        if (started) started = guarded("a start hook", hook);
    }
    if (started) started = start_tasks();
    if (!started) {
        control_->note(started.error());
        control_->request_stop();
        close();
    }
    return started;
}

AppSetup& Runner::setup_for(std::string_view call) {
    if (phase_ != Phase::unstarted) control_->log_late_setup({}, call);
    return setup_;
}

Result<std::vector<std::string>> Runner::check_specs() const {
    SF_TRY(check_name("app name", control_->app()));
    std::vector<std::string> names;
    std::set<std::string> taken;
    std::map<std::string, int> replays;
    for (const auto& broker : setup_.brokers) {
        for (const auto& subscription : RuntimeAccess::subscriptions(*broker)) {
            const SubscriptionSpec& spec = RuntimeAccess::spec(*subscription);
            const Settings& settings = spec.settings;
            std::string name = settings.name.value_or(control_->app() + "." + settings.key);
            if (settings.replay && !settings.name) {
                name = "replay:" + settings.key;
                if (++replays[settings.key] > 1) name += fmt::format(":{}", replays[settings.key]);
            }
            const NameCheck name_check = RuntimeAccess::holder(*broker)->name_check;
            if (const auto checked = check(spec, name_check); !checked) {
                return fail(checked.error().code, "subscription {}: {}", detail::quoted(name),
                            checked.error().message);
            }
            if (!taken.insert(name).second) {
                return fail(ErrorCode::invalid_argument,
                            "subscription {}: the app has two of this name; give one another with "
                            "name()",
                            detail::quoted(name));
            }
            names.push_back(std::move(name));
        }
    }
    return names;
}

Result<void> Runner::open(const AppEnvironment& environment) {
    const std::vector<std::string> names = SF_TRY(check_specs());
    auto name = names.begin();
    for (const auto& broker : setup_.brokers) {
        connections_.push_back(SF_TRY(RuntimeAccess::connect(*broker, environment)));
        if (environment.prepare) SF_TRY(environment.prepare(*connections_.back()));
        for (const auto& subscription : RuntimeAccess::subscriptions(*broker)) {
            SF_TRY(subscribe(environment, *broker, RuntimeAccess::spec(*subscription), *name++));
        }
    }
    SF_ASSERT(name == names.end());
    for (const auto& connection : connections_) SF_TRY(connection->ready());
    tasks_.assign(dispatchers_.begin(), dispatchers_.end());
    // Give each broker's publishers their connection. Until now they have failed with `closed`, so
    // that no record could be published before every subscription existed to receive it.
    auto broker = setup_.brokers.begin();
    for (const auto& connection : connections_) {
        RuntimeAccess::holder(**broker++)->set(connection);
        for (auto& task : connection->tasks()) tasks_.push_back(std::move(task));
    }
    return {};
}

Result<void> Runner::subscribe(const AppEnvironment& environment, const Broker& broker,
                               SubscriptionSpec& spec, std::string name) {
    const std::uint64_t seed = SF_TRY(environment.engine.disk->random());
    auto status = std::make_shared<Status>(std::move(name), control_);
    spec.started = status;
    auto source = connections_.back()->subscribe(spec.settings, status);
    if (!source) return tl::unexpected(status->named(source.error()));
    Handlers handlers = wrap(wrap(std::move(spec.handlers), spec.layers), setup_.layers);
    dispatchers_.push_back(std::make_shared<Dispatcher>(
        Dispatcher::Parts{spec.settings, std::move(handlers), *std::move(source), std::move(status),
                          RuntimeAccess::holder(broker), seed},
        environment));
    return {};
}

Result<void> Runner::start_tasks() {
    SF_ASSERT(phase_ == Phase::starting);
    if (drive_ != Drive::by_caller) {
        for (const auto& task : tasks_) SF_TRY(task->wakeup().open());
    }
    if (drive_ == Drive::polled) SF_TRY(poller_.open(tasks_));
    notify_on_stop_.emplace(control_->stop_token(), [this] {
        for (const auto& task : tasks_) task->wakeup().notify();
    });
    phase_ = Phase::running;
    if (drive_ == Drive::threads) {
        for (const auto& task : tasks_) SF_TRY(threads_.emplace_back().start(task, control_));
    }
    return {};
}

Result<std::size_t> Runner::poll(std::size_t limit) {
    if (is_inside()) return called_from_inside("poll");
    const Lock lock{lifecycle_mutex_};
    if (phase_ != Phase::running || drive_ != Drive::polled) {
        return fail(ErrorCode::closed, "App::poll is for between start_polled and stop");
    }
    const CallerScope inside{caller_};
    return poller_.poll(std::max<std::size_t>(limit, 1));
}

Step Runner::step(Instant now, std::size_t limit) {
    Step all;
    if (is_inside()) return all;
    const Lock lock{lifecycle_mutex_};
    if (phase_ != Phase::running) return all;
    const CallerScope inside{caller_};
    for (const auto& task : tasks_) all += task->step(now, limit);
    return all;
}

bool Runner::finished() const {
    if (control_->stopping()) return true;
    return phase_ == Phase::running && !dispatchers_.empty() &&
           std::ranges::all_of(dispatchers_, &Dispatcher::is_halted);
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
        drain();
        close();
    }
    return control_->result();
}

void Runner::drain() {
    SF_ASSERT(phase_ == Phase::running && control_->stopping());
    const Instant deadline =
        drive_ == Drive::threads ? after(Instant::clock::now(), shutdown_timeout_) : Instant{};
    const auto wait_for_none = [&](auto count) {
        control_->wait_until(deadline, [&] { return std::ranges::none_of(dispatchers_, count); });
    };

    wait_for_none(&Dispatcher::running);
    for (const auto& dispatcher : dispatchers_) dispatcher->abandon_queue();
    for (auto hook = setup_.stop_hooks.rbegin(); hook != setup_.stop_hooks.rend(); ++hook) {
        if (auto ran = guarded("a stop hook", *hook); !ran) control_->fail(ran.error());
    }
    wait_for_none(&Dispatcher::in_flight);

    for (const auto& dispatcher : dispatchers_) {
        if (const std::size_t handlers = dispatcher->running(); handlers > 0) {
            control_->fail(dispatcher->status().named(
                {ErrorCode::timeout,
                 fmt::format("{} handler(s) outlasted the shutdown timeout of {} ms; their "
                             "messages will be delivered again",
                             handlers, shutdown_timeout_.count())}));
        } else if (const std::size_t tokens = dispatcher->in_flight(); tokens > 0) {
            dispatcher->status().log(
                LogLevel::warning,
                fmt::format("{} token(s) were not settled; their messages will be delivered again",
                            tokens));
        }
    }
}

void Runner::close() {
    SF_ASSERT(phase_ != Phase::stopped && control_->stopping());
    for (TaskThreads& threads : threads_) threads.quit();
    for (std::size_t index = 0; index < threads_.size(); ++index) {
        const bool is_stuck = index < dispatchers_.size() && dispatchers_[index]->running() > 0;
        if (!is_stuck) threads_[index].join();
    }
    for (const auto& broker : setup_.brokers) RuntimeAccess::holder(*broker)->set(nullptr);
    for (const auto& connection : connections_) {
        if (auto closed = connection->close(); !closed) control_->fail(closed.error());
    }
    for (const auto& dispatcher : dispatchers_) {
        dispatcher->status().end();
        dispatcher->close();
    }
    phase_ = Phase::stopped;
}

void Runner::leave_stuck_handlers() {
    const Lock lock{lifecycle_mutex_};
    for (TaskThreads& threads : threads_) threads.detach();
}

bool Runner::is_inside() const {
    return TaskThreads::is_inside(*control_) || caller_ == std::this_thread::get_id();
}

Result<void> Runner::health() const {
    SF_TRY(control_->result());
    if (phase_ != Phase::running || control_->stopping()) {
        return fail(ErrorCode::closed, "app {} is not running", detail::quoted(control_->app()));
    }
    for (const auto& dispatcher : dispatchers_) {
        if (auto error = dispatcher->status().stats().error) return tl::unexpected(*error);
    }
    for (const auto& connection : connections_) SF_TRY(connection->health());
    return {};
}

std::vector<SubscriptionStats> Runner::stats() const {
    std::vector<SubscriptionStats> all;
    if (phase_ < Phase::running) return all;
    for (const auto& dispatcher : dispatchers_) all.push_back(dispatcher->stats());
    return all;
}

}  // namespace streamfile::detail
