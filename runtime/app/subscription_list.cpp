#include "runtime/app/subscription_list.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"

#include <set>

namespace streamfile::detail {
namespace {

/// How often a stop that nobody waits for is looked at.
constexpr std::chrono::milliseconds stop_look_interval{2};

tl::unexpected<Error> name_is_taken(std::string_view name) {
    return fail(ErrorCode::invalid_argument,
                "subscription {}: the app has two of this name; give one another with name()",
                quoted(name));
}

}  // namespace

Result<void> check_drained(const Dispatcher& dispatcher, std::chrono::milliseconds timeout) {
    if (const std::size_t handlers = dispatcher.running(); handlers > 0) {
        return tl::unexpected(dispatcher.status().named(
            {ErrorCode::timeout,
             fmt::format("{} handler(s) outlasted the shutdown timeout of {} ms; their messages "
                         "will be delivered again",
                         handlers, timeout.count())}));
    }
    if (const std::size_t tokens = dispatcher.in_flight(); tokens > 0) {
        dispatcher.status().log(
            LogLevel::warning,
            fmt::format("{} token(s) were not settled; their messages will be delivered again",
                        tokens));
    }
    return {};
}

Result<std::string> SubscriptionList::check(const SubscriptionSpec& spec) {
    const Settings& settings = spec.settings;
    std::string name =
        settings.name.value_or(parts_.environment.control->app() + "." + settings.key);
    if (settings.replay && !settings.name) {
        name = "replay:" + settings.key;
        if (++replays_[settings.key] > 1) name += fmt::format(":{}", replays_[settings.key]);
    }
    const Result<void> checked = detail::check(spec, spec.holder->name_check);
    if (checked) return name;
    return fail(checked.error().code, "subscription {}: {}", quoted(name), checked.error().message);
}

Result<std::vector<std::string>> SubscriptionList::check_first(
    std::span<SubscriptionSpec* const> specs) {
    const Lock changing{change_mutex_};
    std::vector<std::string> names;
    std::set<std::string> taken;
    for (const SubscriptionSpec* spec : specs) {
        if (!taken.insert(names.emplace_back(SF_TRY(check(*spec)))).second) {
            return name_is_taken(names.back());
        }
    }
    return names;
}

Result<void> SubscriptionList::add_broker(const std::shared_ptr<ConnectionHolder>& holder,
                                          std::shared_ptr<Connection> connection,
                                          std::span<SubscriptionSpec* const> specs,
                                          std::span<const std::string> names) {
    const Lock changing{change_mutex_};
    connections_[holder.get()] = std::move(connection);
    for (std::size_t index = 0; index < specs.size(); ++index) {
        SubscriptionSpec& spec = *specs[index];
        if (spec.holder == holder) run(spec, SF_TRY(subscribe(spec, names[index])));
    }
    return {};
}

Result<std::shared_ptr<Dispatcher>> SubscriptionList::subscribe(SubscriptionSpec& spec,
                                                                const std::string& name) {
    const AppEnvironment& environment = parts_.environment;
    const Settings settings = running_settings(spec);
    if (settings.timeout && environment.stop_timer) SF_TRY(environment.stop_timer->start());
    const std::uint64_t seed = SF_TRY(environment.engine.disk->random());
    auto status = std::make_shared<Status>(name, environment.control);
    auto source = connections_.at(spec.holder.get())->subscribe(settings, status);
    if (!source) return tl::unexpected(status->named(source.error()));
    Handlers handlers = wrap(wrap(spec.handlers, spec.layers), parts_.layers);
    spec.started = status;
    return std::make_shared<Dispatcher>(
        Dispatcher::Parts{settings, std::move(handlers), *std::move(source), std::move(status),
                          spec.holder, seed},
        environment);
}

void SubscriptionList::run(SubscriptionSpec& spec, const std::shared_ptr<Dispatcher>& dispatcher) {
    spec.is_stopped = false;
    {
        const Lock lock{mutex_};
        const auto [named, is_new] = by_name_.try_emplace(dispatcher->status().name());
        if (is_new) named->second = entries_.emplace(entries_.end());
        *named->second = {dispatcher};
    }
    dispatcher->start();
}

Result<void> SubscriptionList::start(SubscriptionSpec& spec) {
    const Lock changing{change_mutex_};
    if (is_closed_ || parts_.environment.control->stopping() ||
        !connections_.contains(spec.holder.get())) {
        return fail(ErrorCode::closed, "app {} is not running",
                    quoted(parts_.environment.control->app()));
    }
    if (!spec.started.expired()) return {};
    const std::string name = SF_TRY(check(spec));
    {
        const Lock lock{mutex_};
        const auto named = by_name_.find(name);
        if (named != by_name_.end() && named->second->dispatcher) {
            if (!named->second->stop_deadline) return name_is_taken(name);
            return fail(ErrorCode::conflict, "subscription {} is still stopping; try again",
                        quoted(name));
        }
    }
    const std::shared_ptr<Dispatcher> dispatcher = SF_TRY(subscribe(spec, name));
    Result<void> started = connections_.at(spec.holder.get())->ready();
    if (started) {
        run(spec, dispatcher);
        return {};
    }
    spec.started.reset();
    dispatcher->status().end();
    dispatcher->source().close().map_error(
        [&](const Error& error) { dispatcher->status().log(LogLevel::warning, error.message); });
    dispatcher->close();
    return started;
}

Result<void> SubscriptionList::stop(SubscriptionSpec& spec) {
    const bool is_inside = parts_.is_inside();
    const Instant deadline = after(Instant::clock::now(), parts_.environment.shutdown_timeout);
    std::shared_ptr<Dispatcher> dispatcher;
    {
        const Lock changing{change_mutex_};
        spec.is_stopped = true;
        const std::shared_ptr<Status> status = std::exchange(spec.started, {}).lock();
        if (!status || is_closed_) return {};
        const Lock lock{mutex_};
        Entry& entry = *by_name_.at(status->name());
        entry.stop_deadline = parts_.has_pool ? deadline : Instant{};
        dispatcher = entry.dispatcher;
        if (is_inside) stopping_.push_back(dispatcher);
    }
    dispatcher->status().request_stop();
    Control& control = *parts_.environment.control;
    control.changed();
    if (is_inside) {
        wakeup().notify();
        return {};
    }
    control.wait_until(deadline, [&] { return dispatcher->running() == 0; });
    dispatcher->abandon_queue();
    if (parts_.has_pool) control.wait_until(deadline, [&] { return dispatcher->in_flight() == 0; });
    return finish_stop(dispatcher);
}

Step SubscriptionList::step(Instant now, std::size_t /*limit*/) {
    Dispatchers drained;
    bool has_more = false;
    {
        const Lock lock{mutex_};
        std::erase_if(stopping_, [&](const std::shared_ptr<Dispatcher>& one) SF_REQUIRES(mutex_) {
            const bool is_over = (one->running() == 0 && one->in_flight() == 0) ||
                                 by_name_.at(one->status().name())->stop_deadline <= now;
            if (is_over) drained.push_back(one);
            return is_over;
        });
        has_more = !stopping_.empty();
    }
    for (const std::shared_ptr<Dispatcher>& dispatcher : drained) {
        dispatcher->abandon_queue();
        finish_stop(dispatcher).map_error([&](const Error& error) {
            parts_.environment.control->log(LogLevel::error, {}, error.message);
        });
    }
    return {drained.size(), has_more ? now + stop_look_interval : Instant::max()};
}

Result<void> SubscriptionList::finish_stop(const std::shared_ptr<Dispatcher>& dispatcher) {
    const Lock changing{change_mutex_};
    if (is_closed_) return {};
    Result<void> drained = check_drained(*dispatcher, parts_.environment.shutdown_timeout);
    Result<void> closed = dispatcher->source().close();
    dispatcher->status().end();
    SubscriptionStats stats = dispatcher->stats();
    dispatcher->close();
    {
        const Lock lock{mutex_};
        *by_name_.at(dispatcher->status().name()) = {nullptr, std::move(stats), Instant{}};
    }
    return drained ? closed : drained;
}

SubscriptionList::Dispatchers SubscriptionList::dispatchers() const {
    const Lock lock{mutex_};
    Dispatchers all;
    for (const Entry& entry : entries_) {
        if (entry.dispatcher) all.push_back(entry.dispatcher);
    }
    return all;
}

bool SubscriptionList::are_all_halted() const {
    const Lock lock{mutex_};
    bool has_any = false;
    for (const Entry& entry : entries_) {
        if (entry.stop_deadline) continue;
        if (!entry.dispatcher->status().is_halted()) return false;
        has_any = true;
    }
    return has_any;
}

std::vector<SubscriptionStats> SubscriptionList::stats() const {
    Entries entries;
    {
        const Lock lock{mutex_};
        entries = entries_;
    }
    std::vector<SubscriptionStats> all;
    all.reserve(entries.size());
    for (Entry& entry : entries) {
        all.push_back(entry.dispatcher ? entry.dispatcher->stats() : std::move(entry.last_stats));
    }
    return all;
}

SubscriptionList::Dispatchers SubscriptionList::close() {
    const Lock changing{change_mutex_};
    is_closed_ = true;
    connections_.clear();
    return dispatchers();
}

void SubscriptionList::forget(std::span<SubscriptionSpec* const> specs) {
    std::vector<Handlers> handlers;
    const Lock changing{change_mutex_};
    for (SubscriptionSpec* spec : specs) {
        handlers.push_back(std::exchange(spec->handlers, {}));
        if (spec->is_stopped || !spec->started.expired()) continue;
        parts_.environment.control->log(
            LogLevel::error, {},
            fmt::format(
                "subscribe({}) has no effect on a running app until start() is called on the "
                "subscription, and it never was",
                quoted(spec->settings.key)));
    }
}

}  // namespace streamfile::detail
