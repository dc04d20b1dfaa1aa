#include "bench/harness/interruption.hpp"
#include "bench/works/works.hpp"
#include "engine/read/block_walk.hpp"
#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"

#include <streamfile/app.hpp>

#include <thread>

namespace streamfile::bench {
namespace {

/// Plain acks are committed at least this often, so each message then has a commit of its own.
constexpr Clock::duration message_interval = std::chrono::milliseconds{20};
constexpr std::size_t message_bytes = 100;

enum class Held : std::uint8_t { none, tokens, lanes };

Result<void> poll_for(App& app, Clock::duration duration) {
    for (const Clock::time_point end = Clock::now() + duration; Clock::now() < end;) {
        SF_TRY(check_not_interrupted());
        if (SF_TRY(app.poll(4096)) == 0) std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    return app.health();
}

/// Handles `2 * count` messages, and leaves every other one unsettled as `held` says. Returns by
/// how much the log then grows for one more message and its ack, less the payload.
Result<double> bytes_beside(const Arena& arena, Held held, std::uint64_t count) {
    Store store = SF_TRY(Store::open(arena.file(), arena.settings().store));
    const std::string payload(message_bytes, 'x');
    Batch batch;
    for (std::uint64_t index = 0; index < 2 * count; ++index) {
        batch.add({.key = "in", .payload = payload, .partition_key = std::to_string(index)});
    }
    SF_TRY(store.commit(batch));

    App app{"ssbench", {.shutdown_timeout = {}, .log = [](const LogEvent&) {}}};
    std::vector<Token> tokens;
    std::uint64_t handled = 0;
    const auto handler = [&](const Record& record, Context& context) {
        ++handled;
        if (held == Held::none || record.sequence > 2 * count || record.sequence % 2 == 0) {
            return ack();
        }
        if (held == Held::lanes) return retry_after(std::chrono::hours{24});
        tokens.push_back(context.defer());
        return deferred();
    };
    Subscription& subscription =
        app.broker(FileBroker{store}).subscribe("in", handler).visibility(Durability::written);
    if (held == Held::tokens) subscription.max_in_flight(count + 1, SIZE_MAX);
    if (held == Held::lanes) subscription.workers(1, Ordering::per_partition).retry_in_order();
    SF_TRY(app.start_polled());
    while (handled < 2 * count) SF_TRY(poll_for(app, message_interval));
    SF_TRY(poll_for(app, message_interval));

    const auto log_end = [&]() -> Result<std::uint64_t> {
        const detail::BlockWalk walk{SF_TRY(detail::Access::handle(store).live()), {}};
        return detail::to_bytes(walk.end().frame);
    };
    const std::uint64_t before = SF_TRY(log_end());
    const std::uint64_t messages =
        std::max<Clock::rep>(arena.settings().duration / message_interval, 1);
    for (std::uint64_t message = 0; message < messages; ++message) {
        SF_TRY(store.append("in", payload));
        SF_TRY(poll_for(app, message_interval));
    }
    const std::uint64_t grown = SF_TRY(log_end()) - before;
    SF_TRY(check_read_back(streamfile_method(arena.settings().store),
                           handled == 2 * count + messages));
    SF_TRY(app.stop());
    return static_cast<double>(grown) / static_cast<double>(messages) - message_bytes;
}

}  // namespace

Result<void> measure_settlement_bytes(Arena& arena) {
    const std::uint64_t count = std::max<std::uint64_t>(arena.settings().keys / 10, 1);
    const auto turn = [&arena, count](Held held, const std::string& setting) {
        return [=, &arena]() -> Result<void> {
            const Method method = streamfile_method(arena.settings().store);
            arena.announce(work::settlement_bytes, method);
            arena.record(work::settlement_bytes, method, {SF_TRY(bytes_beside(arena, held, count))},
                         setting);
            return {};
        };
    };
    return arena.run_turns({work::settlement_bytes},
                           {turn(Held::none, "nothing unsettled"),
                            turn(Held::tokens, fmt::format("{} tokens open", count)),
                            turn(Held::lanes, fmt::format("{} lanes parked", count))});
}

}  // namespace streamfile::bench
