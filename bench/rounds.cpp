#include "bench/rounds.hpp"

#include "format/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <algorithm>
#include <chrono>

namespace streamfile::bench {
namespace {

class Rounds {
public:
    Rounds(const Workload& work, const ScratchDir& scratch)
        : work_(work), scratch_(scratch), file_(scratch.path() / "records") {}

    Result<void> take_turn(System& system, std::string_view round) {
        const System::Traits traits = system.traits();
        const auto measure = [&](const std::string& work, const auto& task) -> Result<void> {
            progress_.show(fmt::format("{}: {}, {} ({})", round, work, traits.name, traits.method));
            const auto start = std::chrono::steady_clock::now();
            SF_TRY(task());
            const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
            const double mib = static_cast<double>(work_.size_bytes()) / (1 << 20);
            series_of(work, traits).mib_per_second.push_back(mib / took.count());
            return {};
        };
        const auto scan = [&]() -> Result<void> {
            if (SF_TRY(system.scan(file_)) == work_.digest()) return {};
            return detail::fail(ErrorCode::damaged, "{} ({}) did not read back what it wrote",
                                traits.name, traits.method);
        };

        SF_TRY(scratch_.clear());
        SF_TRY(measure("append-bulk", [&] { return system.append(work_, file_); }));
        SF_TRY(scratch_.make_cold());
        SF_TRY(measure("scan-cold", scan));
        if (traits.scans_cache) {
            SF_TRY(scratch_.make_warm());
            SF_TRY(measure("scan-warm", scan));
        }
        return system.check(work_, file_);
    }

    std::vector<Series> finish() && { return std::move(series_); }

private:
    Series& series_of(const std::string& work, const System::Traits& traits) {
        const auto found = std::ranges::find_if(series_, [&](const Series& series) {
            return series.work == work && series.system == traits.name &&
                   series.method == traits.method;
        });
        if (found != series_.end()) return *found;
        const auto place = std::ranges::upper_bound(series_, work, {}, &Series::work);
        return *series_.insert(place, Series{work, traits.name, traits.method});
    }

    const Workload& work_;
    const ScratchDir& scratch_;
    std::filesystem::path file_;
    tools::ProgressLine progress_;
    /// Sorted by work.
    std::vector<Series> series_;
};

}  // namespace

double Series::median() const {
    std::vector<double> sorted = mib_per_second;
    std::ranges::sort(sorted);
    return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

Result<std::vector<Series>> run_rounds(const std::vector<std::unique_ptr<System>>& systems,
                                       const Workload& work, const ScratchDir& scratch,
                                       std::uint64_t runs) {
    Rounds rounds{work, scratch};
    for (std::uint64_t run = 0; run < runs; ++run) {
        const std::string round = fmt::format("run {} of {}", run + 1, runs);
        // Each run starts with another system, in case going first helps or harms.
        for (std::size_t turn = 0; turn < systems.size(); ++turn) {
            SF_TRY(rounds.take_turn(*systems[(run + turn) % systems.size()], round));
        }
    }
    return std::move(rounds).finish();
}

}  // namespace streamfile::bench
