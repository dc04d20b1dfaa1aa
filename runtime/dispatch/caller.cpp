#include "runtime/dispatch/caller.hpp"

#include "format/errors/assert.hpp"
#include "format/text/name.hpp"
#include "runtime/broker/access.hpp"

#include <fmt/format.h>

namespace streamfile::detail {
namespace {

constexpr std::chrono::microseconds quick_call{5};
/// While calls of the handler take less than `quick_call`, only one call in this many is timed. The
/// number must be a power of two.
constexpr std::uint64_t quick_stride = 16;

}  // namespace

Caller::Caller(Handlers handlers, std::shared_ptr<Status> status, std::shared_ptr<Clock> clock,
               bool is_lone)
    : handlers_(std::move(handlers)),
      status_(std::move(status)),
      clock_(std::move(clock)),
      is_lone_(is_lone) {}

void Caller::call(Deliveries deliveries) {
    SF_ASSERT(handlers_.single ? deliveries.size() == 1 : handlers_.batch && !deliveries.empty());
    Status::Counters& counters = status_->counters();
    const std::uint64_t stride = stride_.load(std::memory_order_relaxed);
    Status::Counter& counter = counters.handler_calls;
    const std::uint64_t calls = is_lone_ ? counter.load(std::memory_order_relaxed)
                                         : counter.fetch_add(1, std::memory_order_relaxed);
    if (is_lone_) counter.store(calls + 1, std::memory_order_relaxed);
    if ((calls & (stride - 1)) != 0) {
        invoke(deliveries);
        return;
    }
    const Instant start = clock_->now();
    invoke(deliveries);
    const std::chrono::nanoseconds taken = clock_->now() - start;
    counters.handler_time_ns += static_cast<std::uint64_t>(taken.count()) * stride;
    stride_.store(taken < quick_call ? quick_stride : 1, std::memory_order_relaxed);
}

void Caller::invoke(Deliveries deliveries) const {
    ValueView values;
    for (Delivery* delivery : deliveries) delivery->values = &values;
    try {
        if (handlers_.single) {
            Context context = RuntimeAccess::context(*deliveries.front());
            deliveries.front()->outcome = handlers_.single(context);
        } else {
            invoke_batch(deliveries);
        }
    } catch (...) {
        const Outcome thrown{Outcome::Kind::exception, describe_exception()};
        for (Delivery* delivery : deliveries) delivery->outcome = thrown;
        // If the handler deferred every message before it threw, count and log the exception here.
        // Nothing else would report it, because a deferred message is settled with its token's
        // outcome and not with `thrown`.
        if (std::ranges::all_of(deliveries, &Delivery::deferred)) {
            ++status_->counters().exceptions;
            const Record& record = deliveries.front()->record;
            status_->log(LogLevel::warning,
                         fmt::format("the handler threw after it had deferred record {} of {}: {}",
                                     record.sequence, record.key, detail::quoted(thrown.reason())));
        }
    }
}

void Caller::invoke_batch(Deliveries deliveries) const {
    std::vector<Context> contexts;
    contexts.reserve(deliveries.size());
    for (Delivery* delivery : deliveries) contexts.push_back(RuntimeAccess::context(*delivery));
    std::vector<Outcome> outcomes = expand_outcomes(handlers_.batch(contexts), deliveries.size());
    for (std::size_t index = 0; index < deliveries.size(); ++index) {
        deliveries[index]->outcome = std::move(outcomes[index]);
    }
}

std::vector<Outcome> expand_outcomes(Outcomes outcomes, std::size_t count) {
    if (auto* each = std::get_if<std::vector<Outcome>>(&outcomes)) {
        if (each->size() == count) return std::move(*each);
        outcomes = Outcome{
            Outcome::Kind::exception,
            fmt::format("the handler gave {} outcomes for {} messages", each->size(), count)};
    }
    return {count, std::get<Outcome>(outcomes)};
}

}  // namespace streamfile::detail
