#include "runtime/subscription/spec.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"

#include <cmath>

namespace streamfile::detail {
namespace {

/// The size of a batch is limited so that the dead letters of all its messages, with the headers
/// that the runtime adds, fit in one commit.
constexpr std::size_t max_batch_size = 16'384;
constexpr std::size_t default_batch_size = 100;
constexpr std::size_t default_in_flight = 1024;

Result<void> require(bool condition, std::string_view otherwise) {
    if (condition) return {};
    return fail(ErrorCode::invalid_argument, "{}", otherwise);
}

template <class Function, class Layer>
Function wrap_in(Function function, const std::vector<Layer>& layers) {
    for (auto layer = layers.rbegin(); function && layer != layers.rend(); ++layer) {
        function = [outer = *layer, next = std::move(function)](auto&& contexts) {
            return outer(contexts, next);
        };
    }
    return function;
}

Result<void> check_names(const Settings& settings, NameCheck name_check) {
    const auto check_one = [&](std::string_view what, const std::optional<std::string>& name,
                               std::size_t max_bytes) -> Result<void> {
        if (!name || is_name(*name, max_bytes)) return {};
        return name_check(what, *name, max_bytes);
    };
    if (is_pattern(settings.key)) {
        SF_TRY(Pattern::parse(settings.key));
        if (settings.name) SF_TRY(check_subscription_name(*settings.name));
    } else {
        SF_TRY(check_one("key", settings.key, limits::key_bytes));
        SF_TRY(check_one("name", settings.name, limits::subscription_name_bytes));
    }
    SF_TRY(check_one("dead-letter key", settings.policy.dead_letter_key, limits::key_bytes));
    return check_one("out_retry key", settings.out_retry_key, limits::key_bytes);
}

Result<void> check_retries(const Settings& settings) {
    const RetryPolicy& policy = settings.policy;
    SF_TRY(require(policy.max_attempts != 0U,
                   "max_attempts counts the first delivery: give 1 or more"));
    if (policy.dead_letter_key) {
        SF_TRY(
            require(policy.max_attempts.has_value(), "dead_letter needs a cap: add max_attempts"));
        SF_TRY(require(policy.dead_letter_key != settings.key,
                       "it would read its own dead letters: give dead_letter another key"));
    }
    if (settings.retries_in_order) {
        SF_TRY(require(!settings.out_retry_key, "a retry in order is no copy: remove out_retry"));
        SF_TRY(require(settings.workers == 1 || settings.ordering != Ordering::none,
                       "retry_in_order needs an order to keep: give workers an Ordering"));
    }
    SF_TRY(
        require(settings.timeout != std::chrono::nanoseconds::zero(), "a timeout must be above 0"));
    if (const auto& backoff = policy.backoff) {
        SF_TRY(require(backoff->initial.count() > 0 && backoff->ceiling >= backoff->initial,
                       "backoff needs an initial wait above 0, and a ceiling no lower"));
        SF_TRY(require(std::isfinite(backoff->factor) && backoff->factor >= 1,
                       "backoff needs a factor of 1 or more"));
        SF_TRY(require(backoff->jitter >= 0 && backoff->jitter <= 1,
                       "backoff needs a jitter from 0 to 1"));
    }
    return {};
}

Result<void> check_concurrency(const SubscriptionSpec& spec) {
    const Settings& settings = spec.settings;
    SF_TRY(require(settings.workers >= 1 && settings.workers <= limits::workers,
                   "workers must be from 1 to 1024"));
    SF_TRY(require(settings.in_flight_messages != 0U && settings.in_flight_bytes > 0,
                   "max_in_flight must allow a message and a byte"));
    if (const auto& limit = settings.rate_limit) {
        SF_TRY(require(limit->count > 0 && limit->period.count() > 0,
                       "rate_limit needs a count and a period above 0"));
    }
    if (!spec.handlers.batch) {
        return require(!settings.batch_size && spec.layers.batch.empty(),
                       "batch and use_batch are for a handler given to subscribe_batch");
    }
    SF_TRY(require(spec.layers.single.empty(), "a batch handler takes middleware with use_batch"));
    const std::size_t size = settings.batch_size.value_or(1);
    SF_TRY(require(size >= 1 && size <= max_batch_size, "a batch's size must be from 1 to 16384"));
    return require(size <= settings.in_flight_messages.value_or(size),
                   "a batch could never fill: raise max_in_flight to its size");
}

}  // namespace

std::size_t Settings::max_in_flight() const {
    return in_flight_messages.value_or(
        std::max(default_in_flight, 2 * workers * batch_size.value_or(1)));
}

Result<KeyFilter> filter_of(const Settings& settings) {
    KeyFilter filter{SF_TRY(Pattern::parse(settings.key))};
    for (const auto& own : {settings.policy.dead_letter_key, settings.out_retry_key}) {
        if (own && is_pattern(settings.key) && filter.matches(*own))
            filter.excluded.push_back(*own);
    }
    return filter;
}

Settings running_settings(const SubscriptionSpec& spec) {
    Settings settings = spec.settings;
    if (!settings.stall_timeout) settings.stall_timeout = settings.timeout;
    if (spec.handlers.batch) {
        settings.batch_size = std::min(settings.batch_size.value_or(default_batch_size),
                                       settings.rate_limit ? settings.rate_limit->count : SIZE_MAX);
    }
    return settings;
}

Handlers wrap(Handlers handlers, const Layers& layers) {
    return {wrap_in(std::move(handlers.single), layers.single),
            wrap_in(std::move(handlers.batch), layers.batch)};
}

Result<void> check(const SubscriptionSpec& spec, NameCheck name_check) {
    const Settings& settings = spec.settings;
    SF_TRY(check_names(settings, name_check));
    SF_TRY(require(!settings.replay || !settings.name, "a replay stores nothing: remove its name"));
    SF_TRY(require(!settings.replay || !settings.out_retry_key,
                   "a replay writes no copies: remove out_retry"));
    SF_TRY(require(!settings.replay || !settings.is_shared,
                   "a replay stores nothing, so processes cannot share it: remove shared"));
    SF_TRY(check_retries(settings));
    return check_concurrency(spec);
}

}  // namespace streamfile::detail
