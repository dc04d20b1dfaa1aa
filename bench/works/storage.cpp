#include "bench/harness/raw_file.hpp"
#include "bench/works/delivery.hpp"
#include "bench/works/works.hpp"
#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <algorithm>
#include <bit>

namespace streamfile::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t large_record_bytes = std::size_t{64} << 10;
constexpr std::size_t max_commit_bytes = std::size_t{16} << 20;
constexpr Clock::duration latency_interval = 2ms;

/// Whether mapped mode makes a difference to a benchmark. It is not measured at the others.
bool is_changed_by_mapping(const Work& one) {
    return std::ranges::count(std::array{work::append_written, work::space_lone, work::scan_warm,
                                         work::scan_lone, work::hash_warm},
                              one.name, &Work::name) > 0;
}

/// Returns the time that it takes to map the file, compute one checksum of it, and unmap it.
Result<Seconds> hash_through_map(const std::filesystem::path& path) {
    const Clock::time_point start = Clock::now();
    const RawFile file = SF_TRY(RawFile::open(path, O_RDONLY));
    const std::size_t size_bytes = SF_TRY(file.size());
    void* bytes =
        ::mmap(nullptr, size_bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, file.descriptor(), 0);
    if (bytes == MAP_FAILED) return file.failure(errno, "map");
    detail::checksum({static_cast<const char*>(bytes), size_bytes});
    if (::munmap(bytes, size_bytes) != 0) return file.failure(errno, "unmap");
    return Clock::now() - start;
}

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
        if (wants(work::scan_cold) || wants(work::scan_warm)) {
            SF_TRY(system_.prepare_for_scans(arena_.file()));
        }
        SF_TRY(measure_scan(work::scan_cold, records));
        if (traits_.uses_cache) SF_TRY(measure_scan(work::scan_warm, records));
        if (traits_.is_mapped) {
            SF_TRY(arena_.measure(work::hash_warm, {"raw", "XXH3 over a map"},
                                  [&] { return hash(records); }));
        }
        if (traits_.method.system == "streamfile" && workload_.keys() <= max_delivered_keys &&
            wants(work::deliver_raw)) {
            SF_TRY(arena_.measure(work::deliver_raw, traits_.method,
                                  [&] { return deliver(records); }));
        }
        return check(records, settings_.threads);
    }

    /// Measures a warm scan of records that were each committed alone.
    Result<void> lone_scan() {
        if (!traits_.uses_cache) return {};
        const std::uint64_t records =
            std::max<std::uint64_t>(workload_.records_in(settings_.size_bytes / 8), 1);
        Feed feed{workload_, {.records = records}};
        arena_.announce(work::scan_lone, traits_.method);
        SF_TRY(system_.append(feed, arena_.file()));
        SF_TRY(system_.prepare_for_scans(arena_.file()));
        SF_TRY(measure_scan(work::scan_lone, records));
        return check(records, 1);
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

    [[nodiscard]] bool wants(const Work& work) const {
        return arena_.wants(work) && (traits_.is_mapped ? is_changed_by_mapping(work)
                                                        : work.name != work::hash_warm.name);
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
        if (wants(work)) arena_.record(work, traits_.method, rate(records, Clock::now() - start));
        return records;
    }

    [[nodiscard]] Sample rate(std::uint64_t records, Seconds took) const {
        return mib_per_second(records * workload_.record_bytes(), took);
    }

    Result<void> measure_scan(const Work& work, std::uint64_t records) {
        if (!wants(work)) return {};
        return arena_.measure(work, traits_.method, [&]() -> Result<Sample> {
            const ScratchDir& scratch = arena_.scratch();
            SF_TRY(work.name == work::scan_cold.name ? scratch.make_cold() : scratch.make_warm());
            return rate(records, SF_TRY(scan(records)));
        });
    }

    Result<Sample> hash(std::uint64_t records) {
        SF_TRY(arena_.scratch().make_warm());
        return rate(records, SF_TRY(hash_through_map(arena_.file())));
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
        return rate(records, took);
    }

    Result<void> note_space(const Work& work, std::uint64_t records) {
        if (traits_.is_raw() || !wants(work)) return {};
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
            turns.emplace_back([&]() -> Result<void> {
                StorageTurn turn{arena, *system, record_bytes};
                const auto is_wanted = [&](const Work& work) { return turn.wants(work); };
                return std::ranges::any_of(works, is_wanted) ? take(turn) : Result<void>{};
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

    SF_TRY(run_turns({work::append_bulk, work::scan_cold, work::scan_warm, work::hash_warm,
                      work::deliver_raw, work::space_bulk},
                     settings.record_bytes, &StorageTurn::bulk));
    SF_TRY(run_turns({work::scan_lone}, settings.record_bytes, &StorageTurn::lone_scan));
    SF_TRY(run_turns({work::append_large}, large_record_bytes, &StorageTurn::large));
    SF_TRY(run_single_appends({work::append_written, work::space_lone},
                              {.threads = settings.threads}));
    SF_TRY(run_single_appends({work::append_durable}, {.durability = durable}));
    SF_TRY(run_single_appends({work::append_durable_16}, {.threads = 16, .durability = durable}));
    return run_single_appends({work::append_latency},
                              {.durability = durable, .interval = latency_interval});
}

}  // namespace streamfile::bench
