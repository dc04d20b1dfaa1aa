#include "bench/harness/interruption.hpp"
#include "bench/harness/server.hpp"
#include "bench/systems/relay.hpp"
#include "format/errors/on_exit.hpp"
#include "format/errors/try.hpp"

#include <nats/nats.h>
#include <span>

namespace streamfile::bench {
namespace {

constexpr std::int64_t nats_timeout_ms = 60'000;

Result<void> checked_nats(natsStatus status) {
    if (status == NATS_OK) return check_not_interrupted();
    return detail::fail(ErrorCode::io, "NATS: {}", natsStatus_GetText(status));
}

Result<void> add_stream(jsCtx* jetstream, const char* name) {
    jsStreamConfig config;
    SF_TRY(checked_nats(jsStreamConfig_Init(&config)));
    config.Name = name;
    config.Storage = js_FileStorage;
    return checked_nats(js_AddStream(nullptr, jetstream, &config, nullptr, nullptr));
}

Result<void> publish(jsCtx* jetstream, const char* subject, std::string_view payload) {
    return checked_nats(js_PublishAsync(jetstream, subject, payload.data(),
                                        static_cast<int>(payload.size()), nullptr));
}

/// Relays one batch. The ack of its last message stands for all, which is the quickest way.
Result<void> relay_batch(jsCtx* jetstream, natsSubscription* subscription, std::uint64_t count,
                         Digest& seen) {
    natsMsgList list{};
    const detail::OnExit destroy{[&] { natsMsgList_Destroy(&list); }};
    SF_TRY(checked_nats(natsSubscription_Fetch(&list, subscription, static_cast<int>(count),
                                               nats_timeout_ms, nullptr)));
    const std::span messages{list.Msgs, static_cast<std::size_t>(list.Count)};
    for (const natsMsg* message : messages) {
        const std::string_view payload{natsMsg_GetData(message),
                                       static_cast<std::size_t>(natsMsg_GetDataLength(message))};
        seen.add(payload);
        SF_TRY(publish(jetstream, "out", payload));
    }
    SF_TRY(checked_nats(js_PublishAsyncComplete(jetstream, nullptr)));
    return checked_nats(natsMsg_Ack(messages.back(), nullptr));
}

}  // namespace

Result<Relayed> relay_in_nats(const RelayJob& job, const std::filesystem::path& program) {
    const Server server = SF_TRY(
        Server::start(program, {"--addr", loopback, "--jetstream", "--store_dir",
                                job.folder.string(), "--log", (job.folder / "log").string()}));
    natsConnection* connection = nullptr;
    jsCtx* jetstream = nullptr;
    natsSubscription* subscription = nullptr;
    jsStreamInfo* info = nullptr;
    const detail::OnExit destroy{[&] {
        jsStreamInfo_Destroy(info);
        natsSubscription_Destroy(subscription);
        jsCtx_Destroy(jetstream);
        natsConnection_Destroy(connection);
    }};
    const std::string url = fmt::format("nats://{}:{}", loopback, server.port);
    SF_TRY(checked_nats(natsConnection_ConnectTo(&connection, url.c_str())));
    SF_TRY(checked_nats(natsConnection_JetStream(&jetstream, connection, nullptr)));
    SF_TRY(add_stream(jetstream, "in"));
    SF_TRY(add_stream(jetstream, "out"));
    for (std::uint64_t record = 1; record <= job.records; ++record) {
        SF_TRY(publish(jetstream, "in", job.workload.payload(record - 1)));
        if (record % records_per_commit == 0 || record == job.records) {
            SF_TRY(checked_nats(js_PublishAsyncComplete(jetstream, nullptr)));
        }
    }
    jsSubOptions options;
    SF_TRY(checked_nats(jsSubOptions_Init(&options)));
    options.Config.AckPolicy = js_AckAll;
    options.Config.MaxAckPending = 4 * records_per_commit;
    SF_TRY(checked_nats(
        js_PullSubscribe(&subscription, jetstream, "in", "relay", nullptr, &options, nullptr)));

    Relayed relayed;
    const Clock::time_point start = Clock::now();
    while (relayed.seen.records < job.records) {
        const std::uint64_t left = job.records - relayed.seen.records;
        SF_TRY(
            relay_batch(jetstream, subscription, std::min(left, records_per_commit), relayed.seen));
    }
    relayed.took = Clock::now() - start;
    SF_TRY(checked_nats(js_GetStreamInfo(&info, jetstream, "out", nullptr, nullptr)));
    relayed.stored = info->State.Msgs;
    return relayed;
}

}  // namespace streamfile::bench
