#include "bench/systems/relay.hpp"
#include "bench/harness/server.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"

#include <streamfile/app.hpp>

namespace streamfile::bench {
namespace {

Result<Relayed> relay_in_streamfile(const RelayJob& job, const Arena& arena, std::size_t workers) {
    const StoreOptions& options = arena.settings().store;
    const std::filesystem::path file = job.folder / "relay.ss";
    Store input = SF_TRY(Store::open(file, options));
    Batch batch;
    Feed feed{job.workload, {.records = job.records, .per_commit = records_per_commit}};
    SF_TRY(feed.run([&](Span records, std::size_t) -> Result<void> {
        batch.clear();
        for (std::uint64_t record = records.first; record < records.end; ++record) {
            batch.add("in", job.workload.payload(record));
        }
        SF_TRY(input.commit(batch));
        return {};
    }));
    SF_TRY(input.close());
    // Large commits bypass the page cache. The other systems have their input in memory.
    SF_TRY(arena.scratch().make_warm());

    const auto handler = [](const Record& record, Context& context) {
        const Result<void> published = context.publish("out", record.payload);
        return published ? ack() : dead_letter(published.error().message);
    };
    Relayed relayed;
    const Clock::time_point start = Clock::now();
    App app{"ssbench"};
    app.broker(FileBroker{file, {.store = options, .until = Until::idle}})
        .subscribe("in", handler)
        .workers(workers);
    SF_TRY(app.start());
    SF_TRY(app.wait());
    relayed.took = Clock::now() - start;

    Reader output = SF_TRY(SF_TRY(Store::open(file, {.read_only = true})).read("out"));
    while (const std::optional<Record> record = SF_TRY(output.next())) {
        relayed.seen.add(record->payload);
    }
    relayed.stored = relayed.seen.records;
    return relayed;
}

}  // namespace

Result<void> measure_relay(Arena& arena) {
    if (!arena.wants(work::relay)) return {};
    const Settings& settings = arena.settings();
    const Workload workload{settings.record_bytes, 1};
    std::vector<Arena::Turn> turns;
    // Each system relays `1 / share` of `--size`.
    const auto add = [&](const Method& method, std::string_view setting, std::uint64_t share,
                         const std::function<Result<Relayed>(const RelayJob&)>& relay) {
        const std::uint64_t records =
            std::max<std::uint64_t>(workload.records_in(settings.size_bytes / share), 1);
        turns.emplace_back([=, &arena, &workload]() -> Result<void> {
            arena.announce(work::relay, method);
            const Relayed relayed = SF_TRY(relay({workload, records, arena.scratch().path()}));
            SF_TRY(check_read_back(
                method, relayed.seen == workload.digest(records) && relayed.stored == records));
            arena.record(work::relay, method,
                         per_second(static_cast<double>(records), relayed.took), setting);
            return {};
        });
    };
    for (const std::size_t workers : {1, 4}) {
        add(streamfile_method(settings.store), workers == 1 ? "" : "4 workers", 4,
            [&arena, workers](const RelayJob& job) {
                return relay_in_streamfile(job, arena, workers);
            });
    }
#ifdef STREAMFILE_PEERS
    add({"sqlite", "WAL, NORMAL"}, "", 4, relay_in_sqlite);
    for (const auto& [method, relay] : {std::pair{Method{"nats", "JetStream"}, &relay_in_nats},
                                        std::pair{Method{"redis", "Streams"}, &relay_in_redis}}) {
        if (const auto program = Server::find(method.system + "-server")) {
            add(method, "", 32, [in_server = relay, path = *program](const RelayJob& job) {
                return in_server(job, path);
            });
        } else {
            tools::note(method.system +
                        "-server is not installed, so relay is measured without it");
        }
    }
#endif
    return arena.run_turns({work::relay}, turns);
}

}  // namespace streamfile::bench
