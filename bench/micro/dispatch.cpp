#include "runtime/broker/connection_holder.hpp"
#include "runtime/dispatch/dispatcher.hpp"

#include <benchmark/benchmark.h>

namespace streamfile::bench {
namespace {

using namespace detail;

/// A source that always has a message and stores nothing, so that only dispatch is measured.
class EndlessSource final : public Source {
public:
    bool next(Delivery& delivery) override {
        delivery.record.key = "orders";
        delivery.record.sequence = ++sequence_;
        delivery.record.payload = payload_;
        return true;
    }
    bool settle(Deliveries /*deliveries*/) override { return true; }
    [[nodiscard]] Result<MessageId> id_of(const Delivery& /*delivery*/) const override {
        return {};
    }
    [[nodiscard]] Lag lag() const override { return {}; }

private:
    std::string payload_ = std::string(256, 'p');
    Sequence sequence_ = 0;
};

void dispatch(benchmark::State& state, Ordering ordering, Handlers handlers) {
    AppEnvironment environment;
    environment.control = std::make_shared<Control>("bench", LogSink{});
    environment.scheduler = std::make_shared<Scheduler>(environment.control, SIZE_MAX);
    Dispatcher::Parts parts;
    if (handlers.batch) parts.settings.batch_size = 100;
    parts.settings.ordering = ordering;
    parts.handlers = std::move(handlers);
    parts.source = std::make_shared<EndlessSource>();
    parts.status = std::make_shared<Status>("bench", environment.control);
    parts.holder = std::make_shared<ConnectionHolder>();
    const auto dispatcher = std::make_shared<Dispatcher>(std::move(parts), environment);
    while (state.KeepRunning()) dispatcher->step({}, 256);
    state.SetItemsProcessed(static_cast<std::int64_t>(dispatcher->stats().acked));
}

Outcome ack_one(Context& /*context*/) {
    return ack();
}

Outcomes ack_all(std::span<Context> /*contexts*/) {
    return ack();
}

BENCHMARK_CAPTURE(dispatch, one_worker, Ordering::none, {ack_one, {}});
BENCHMARK_CAPTURE(dispatch, through_the_queue, Ordering::per_partition, {ack_one, {}});
BENCHMARK_CAPTURE(dispatch, in_batches, Ordering::none, {{}, ack_all});

}  // namespace
}  // namespace streamfile::bench
