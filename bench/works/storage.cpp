#include "bench/works/delivery.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"

#include <bit>

namespace streamfile::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t large_record_bytes = std::size_t{64} << 10;
constexpr std::size_t max_commit_bytes = std::size_t{16} << 20;
constexpr Clock::duration latency_interval = 2ms;

/// Measures one system once at the benchmarks that append records, or read them back.
class StorageTurn {
public:
    StorageTurn(Arena& arena, System& system, std::size_t record_bytes)
        : arena_(arena),
          settings_(arena.settings()),
          system_(system),
          traits_(system.traits()),
          workload_(traits_.is_raw() ? std::bit_floor(record_bytes) : record_bytes,
                    settings_.keys) {}

    Result<void> bulk() {
        const std::uint64_t records =
            SF_TRY(load(work::append_bulk,
                        std::min(records_per_commit, workload_.records_in(max_commit_bytes))));
        SF_TRY(note_space(work::space_bulk, records));
        const auto timed_scan = [&]() -> Result<Sample> {
            return mib_per_second(records * workload_.record_bytes(), SF_TRY(scan(records)));
        };
        if (arena_.wants(work::scan_cold) || arena_.wants(work::scan_warm)) {
            SF_TRY(system_.prepare_for_scans(arena_.file()));
        }
        SF_TRY(arena_.measure(work::scan_cold, traits_.method,
                              [&] { return arena_.scratch().make_cold().and_then(timed_scan); }));
        if (traits_.uses_cache) {
            SF_TRY(arena_.measure(work::scan_warm, traits_.method, [&] {
                return arena_.scratch().make_warm().and_then(timed_scan);
            }));
        }
        if (traits_.method.system == "streamfile" && workload_.keys() <= max_delivered_keys) {
            SF_TRY(arena_.measure(work::deliver_raw, traits_.method,
                                  [&] { return deliver(records); }));
        }
        return check(records, settings_.threads);
    }

    Result<void> large() {
        return check(SF_TRY(load(work::append_large, chunk_bytes / large_record_bytes)),
                     settings_.threads);
    }

    /// Measures appending one record a call, for `Settings::duration`.
    Result<void> single_appends(const Work& work, Offer offer) {
        if (!traits_.uses_cache) return {};
        offer.time_limit = settings_.duration;
        const std::uint64_t most_bytes = settings_.size_bytes / (offer.is_durable() ? 16 : 2);
        offer.records = std::max<std::uint64_t>(workload_.records_in(most_bytes), 1);
        Feed feed{workload_, offer};
        arena_.announce(work, traits_.method);
        SF_TRY(system_.append(feed, arena_.file()));
        arena_.record(work, traits_.method,
                      offer.interval
                          ? percentiles(feed.latencies())
                          : per_second(static_cast<double>(feed.records()), feed.elapsed()));
        if (!offer.is_durable()) SF_TRY(note_space(work::space_lone, feed.records()));
        return check(feed.records(), offer.threads);
    }

private:
    /// Measures a bulk load, and returns the number of records written.
    Result<std::uint64_t> load(const Work& work, std::size_t per_commit) {
        Feed feed{workload_,
                  {.records = workload_.records_in(settings_.size_bytes),
                   .per_commit = traits_.is_raw() ? workload_.records_in(chunk_bytes) : per_commit,
                   .threads = settings_.threads,
                   .durability = settings_.store.durability}};
        arena_.announce(work, traits_.method);
        const Clock::time_point start = Clock::now();
        SF_TRY(system_.append(feed, arena_.file()));
        const std::uint64_t records = feed.offer().records;
        arena_.record(work, traits_.method,
                      mib_per_second(records * workload_.record_bytes(), Clock::now() - start));
        return records;
    }

    Result<Seconds> scan(std::uint64_t records) {
        const Clock::time_point start = Clock::now();
        const Digest digest = SF_TRY(system_.scan(workload_, arena_.file()));
        const Seconds took = Clock::now() - start;
        SF_TRY(check_read_back(traits_.method, digest == workload_.digest(records)));
        is_read_back_ = true;
        return took;
    }

    Result<void> check(std::uint64_t records, std::size_t threads) {
        if (!is_read_back_) SF_TRY(scan(records));
        return threads == 1 ? system_.check(workload_, arena_.file()) : Result<void>{};
    }

    Result<Sample> deliver(std::uint64_t records) {
        SF_TRY(arena_.scratch().make_warm());
        const Seconds took =
            SF_TRY(deliver_all(arena_, workload_, records, [](Broker& file, std::string_view key) {
                file.subscribe(key, [](const Record& /*record*/) { return ack(); });
            }));
        return mib_per_second(records * workload_.record_bytes(), took);
    }

    Result<void> note_space(const Work& work, std::uint64_t records) {
        if (traits_.is_raw()) return {};
        const auto stored_bytes = static_cast<double>(SF_TRY(arena_.scratch().size_bytes()));
        arena_.record(work, traits_.method,
                      {stored_bytes / static_cast<double>(records) -
                       static_cast<double>(workload_.record_bytes())});
        return {};
    }

    Arena& arena_;
    const Settings& settings_;
    System& system_;
    System::Traits traits_;
    Workload workload_;
    bool is_read_back_ = false;
};

}  // namespace

Result<void> measure_storage(Arena& arena, const Systems& systems) {
    const Settings& settings = arena.settings();
    const auto run_turns = [&](std::initializer_list<Work> works, std::size_t record_bytes,
                               const std::function<Result<void>(StorageTurn&)>& take) {
        std::vector<Arena::Turn> turns;
        for (const auto& system : systems) {
            if (system->traits().is_mapped && works.begin()->name != work::append_written.name)
                continue;
            turns.emplace_back([&] {
                StorageTurn turn{arena, *system, record_bytes};
                return take(turn);
            });
        }
        return arena.run_turns(works, turns);
    };
    const auto run_single_appends = [&](std::initializer_list<Work> works, const Offer& offer) {
        return run_turns(works, settings.record_bytes, [&](StorageTurn& turn) {
            return turn.single_appends(*works.begin(), offer);
        });
    };
    constexpr auto durable = Durability::durable;

    SF_TRY(run_turns(
        {work::append_bulk, work::scan_cold, work::scan_warm, work::deliver_raw, work::space_bulk},
        settings.record_bytes, &StorageTurn::bulk));
    SF_TRY(run_turns({work::append_large}, large_record_bytes, &StorageTurn::large));
    SF_TRY(run_single_appends({work::append_written, work::space_lone},
                              {.threads = settings.threads}));
    SF_TRY(run_single_appends({work::append_durable}, {.durability = durable}));
    SF_TRY(run_single_appends({work::append_durable_16}, {.threads = 16, .durability = durable}));
    return run_single_appends({work::append_latency},
                              {.durability = durable, .interval = latency_interval});
}

}  // namespace streamfile::bench
