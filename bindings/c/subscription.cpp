// The functions of the C interface for subscriptions and messages.
//
// A subscription is an app whose handler defers each message, and a message is its token. The
// handler runs only on the thread that is in `sf_receive`. So a message's timeout does not start,
// and a crash does not cost it an attempt, before the program has asked for it.

#include <streamfile/app.hpp>

#include "bindings/c/arguments.hpp"
#include "bindings/c/status.hpp"
#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"

#include <array>
#include <memory>

struct sf_subscription {
    /// Where the handler leaves its token.
    streamfile::Token received;
    /// Closing does not wait for the messages that are out, since the caller is the one to settle
    /// them.
    streamfile::App app{"streamfile", {.shutdown_timeout = {}}};
};

struct sf_message {
    streamfile::Token token;
    sf_record record = {};
    std::uint32_t attempt = 0;
    /// Empty until it is asked for.
    std::string id = {};
};

namespace streamfile::detail::c {
namespace {

template <class T, std::size_t Count>
Result<T> chosen(const std::array<T, Count>& choices, std::uint32_t number, const char* name) {
    if (number < Count) return choices[number];
    return fail(ErrorCode::invalid_argument, "{} is {}, and must be less than {}", name, number,
                Count);
}

Result<void> configure(Subscription& subscription, const sf_subscribe_options& given) {
    SF_TRY(check_flags(given.flags, SF_SUBSCRIBE_SHARED | SF_SUBSCRIBE_RETRY_IN_ORDER |
                                        SF_SUBSCRIBE_SKIP_DAMAGE | SF_SUBSCRIBE_WRITTEN));
    const auto has = [&](std::uint32_t flag) { return (given.flags & flag) != 0; };
    if (has(SF_SUBSCRIBE_SHARED)) subscription.shared();
    if (has(SF_SUBSCRIBE_RETRY_IN_ORDER)) subscription.retry_in_order();
    if (has(SF_SUBSCRIBE_SKIP_DAMAGE)) subscription.skip_damage();
    if (has(SF_SUBSCRIBE_WRITTEN)) subscription.visibility(Durability::written);

    subscription.start_at(SF_TRY(position_of(given.start_at, given.start_value)));
    constexpr std::array orderings{Ordering::none, Ordering::per_partition, Ordering::per_key};
    subscription.workers(1, SF_TRY(chosen(orderings, given.ordering, "ordering")));
    if (given.max_attempts > 0) subscription.max_attempts(given.max_attempts);
    if (given.max_in_flight > 0) subscription.max_in_flight(given.max_in_flight);
    if (given.dead_letter != nullptr) subscription.dead_letter(given.dead_letter);
    if (const auto timeout = SF_TRY(duration_of(given.timeout_ms, "timeout_ms")))
        subscription.timeout(*timeout);

    const auto initial = SF_TRY(duration_of(given.backoff_initial_ms, "backoff_initial_ms"));
    const auto ceiling = SF_TRY(duration_of(given.backoff_ceiling_ms, "backoff_ceiling_ms"));
    Backoff backoff;
    if (initial) backoff.initial = *initial;
    backoff.ceiling = ceiling ? *ceiling : std::max(backoff.ceiling, backoff.initial);
    if (initial || ceiling) subscription.backoff(backoff);

    const auto period = SF_TRY(duration_of(given.rate_limit_period_ms, "rate_limit_period_ms"));
    if (period || given.rate_limit_count > 0)
        subscription.rate_limit(given.rate_limit_count,
                                period.value_or(std::chrono::milliseconds{}));
    return {};
}

Result<Outcome> outcome_of(int outcome, std::int64_t delay_ms) {
    const std::optional<std::chrono::milliseconds> delay =
        SF_TRY(duration_of(delay_ms, "delay_ms"));
    if (outcome == SF_RETRY_AFTER) return retry_after(delay.value_or(std::chrono::milliseconds{}));
    if (outcome == SF_POSTPONE) return postpone(delay.value_or(std::chrono::milliseconds{}));
    if (delay) {
        return fail(ErrorCode::invalid_argument,
                    "only SF_RETRY_AFTER and SF_POSTPONE take a delay");
    }
    if (outcome == SF_ACK) return ack();
    if (outcome == SF_DROP) return drop();
    if (outcome == SF_RETRY) return retry();
    if (outcome == SF_DEAD_LETTER) return dead_letter({});
    return fail(ErrorCode::invalid_argument, "{} is no outcome", outcome);
}

Result<Context*> context_of(sf_message* message) {
    return &SF_TRY(required(message, "message"))->token.context();
}

/// Runs `change` on the message's context. If that fails for any reason, even for a bad argument,
/// the message can no longer be acked.
template <class Change>
sf_status change_with(sf_message* message, const Change& change) {
    return status_of([&]() -> Result<void> {
        Context& context = *SF_TRY(context_of(message));
        const Result<void> changed = change(context);
        return changed ? changed : RuntimeAccess::refuse(context, changed.error());
    });
}

Result<Runner*> runner_of(sf_subscription* subscription) {
    Runner& runner = *RuntimeAccess::runner(SF_TRY(required(subscription, "subscription"))->app);
    if (!runner.is_in_forked_child()) return &runner;
    return fail(ErrorCode::closed, "the subscription belongs to the parent process");
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

sf_status sf_subscribe(sf_store* store, const char* key, const char* name,
                       const sf_subscribe_options* options, sf_subscription** subscription) {
    return status_of([&]() -> Result<void> {
        SF_TRY(clear_output(subscription, "subscription"));
        SF_TRY(required(store, "store"));
        SF_TRY(required(key, "key"));
        SF_TRY(required(name, "name"));
        const sf_subscribe_options given = SF_TRY(read_growing(options));
        constexpr std::array untils{Until::end_of_stream, Until::idle, Until::stopped};
        const Until until = SF_TRY(chosen(untils, given.until, "until"));

        auto made = std::make_unique<sf_subscription>();
        const auto hand_over = [&received = made->received](const Record&, Context& context) {
            received = context.defer();
            return deferred();
        };
        FileBroker& file = made->app.broker(FileBroker{store->store, {.until = until}});
        SF_TRY(configure(file.subscribe(key, hand_over).name(name), given));
        SF_TRY(runner_of(made.get()))->scheduler().leave_handling_to_lender();
        SF_TRY(made->app.start());
        *subscription = made.release();
        return {};
    });
}

sf_status sf_subscription_close(sf_subscription* subscription) {
    const std::unique_ptr<sf_subscription> owned{subscription};
    return status_of([&]() -> Result<void> {
        if (!owned) return {};
        return SF_TRY(runner_of(subscription))->stop();
    });
}

sf_status sf_receive(sf_subscription* subscription, int64_t timeout_ms, sf_message** message) {
    return status_of([&]() -> Result<sf_status> {
        SF_TRY(clear_output(message, "message"));
        Runner& runner = *SF_TRY(runner_of(subscription));
        const Instant deadline = after(Instant::clock::now(), SF_TRY(timeout_of(timeout_ms)));
        for (bool is_late = false; !subscription->received;) {
            if (runner.finished()) return runner.control()->result().map([] { return SF_END; });
            if (is_late) return SF_NONE;
            // A step that breaks off may have read a message, which only a restart brings back.
            const auto step = [&] { return runner.scheduler().lend_thread(deadline); };
            if (const Result<void> stepped = guarded("receiving", step); !stepped)
                runner.control()->fail(stepped.error());
            is_late = Instant::clock::now() >= deadline;
        }
        const Context& context = subscription->received.context();
        const sf_record record = record_of(context.record());
        const std::uint32_t attempt = context.attempt();
        *message = new sf_message{std::move(subscription->received), record, attempt};
        return SF_OK;
    });
}

const sf_record* sf_message_record(const sf_message* message) {
    return message == nullptr ? nullptr : &message->record;
}

uint32_t sf_message_attempt(const sf_message* message) {
    return message == nullptr ? 0 : message->attempt;
}

sf_status sf_message_id(sf_message* message, const char** id) {
    return status_of([&]() -> Result<void> {
        SF_TRY(clear_output(id, "id"));
        const Context& context = *SF_TRY(context_of(message));
        if (message->id.empty()) {
            const MessageId found = context.id();
            if (found.key.empty())
                return fail(ErrorCode::io, "the message's id cannot be read from the file");
            message->id = found.to_string();
        }
        *id = message->id.c_str();
        return {};
    });
}

sf_status sf_publish(sf_message* message, const sf_new_record* record) {
    return change_with(message, [&](Context& context) -> Result<void> {
        RecordArgument argument;
        SF_TRY(argument.read(record));
        return context.publish(argument.view());
    });
}

sf_status sf_message_set(sf_message* message, const char* name, sf_bytes value,
                         int64_t lifetime_ms) {
    return change_with(
        message, [&](Context& context) { return set_value(context, name, value, lifetime_ms); });
}

sf_status sf_message_erase(sf_message* message, const char* name) {
    return change_with(message, [&](Context& context) -> Result<void> {
        return context.erase(SF_TRY(required(name, "name")));
    });
}

sf_status sf_message_get(sf_message* message, const char* name, char** value, size_t* size) {
    return status_of([&]() -> Result<sf_status> {
        SF_TRY(clear_output(value, "value"));
        Context& context = *SF_TRY(context_of(message));
        return copy_value(SF_TRY(context.get(SF_TRY(required(name, "name")))), value, size);
    });
}

sf_status sf_settle(sf_message* message, int outcome, int64_t delay_ms, const char* reason) {
    return status_of([&]() -> Result<void> {
        SF_TRY(required(message, "message"));
        const Outcome answer = SF_TRY(outcome_of(outcome, delay_ms));
        const std::unique_ptr<sf_message> owned{message};
        return owned->token.settle(reason == nullptr ? answer : answer.because(reason));
    });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace streamfile::detail::c
