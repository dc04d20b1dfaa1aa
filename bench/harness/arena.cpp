#include "bench/harness/arena.hpp"

#include "bench/harness/interruption.hpp"
#include "format/errors/try.hpp"

#include <algorithm>

namespace streamfile::bench {

bool Arena::wants(const Work& work) const {
    return settings_.works.empty() || std::ranges::count(settings_.works, work.name) > 0;
}

Result<void> Arena::run_turns(std::initializer_list<Work> works, const std::vector<Turn>& turns) {
    if (std::ranges::none_of(works, [&](const Work& work) { return wants(work); })) return {};
    for (run_ = 0; run_ < settings_.runs; ++run_) {
        // Each run starts with a different system, in case going first helps or harms a result.
        for (std::size_t turn = 0; turn < turns.size(); ++turn) {
            SF_TRY(check_not_interrupted());
            SF_TRY(scratch_.clear());
            SF_TRY(turns[(run_ + turn) % turns.size()]());
        }
    }
    return {};
}

Result<void> Arena::run_turns(const Work& work, const std::vector<Candidate>& candidates) {
    std::vector<Turn> turns;
    for (const Candidate& candidate : candidates) {
        turns.emplace_back([&] { return measure(work, candidate.method, candidate.run); });
    }
    return run_turns({work}, turns);
}

void Arena::announce(const Work& work, const Method& method) {
    progress_.show(fmt::format("{}, run {} of {}: {} ({})", work.name, run_ + 1, settings_.runs,
                               method.system, method.name));
}

void Arena::record(const Work& work, const Method& method, Sample sample,
                   std::string_view setting) {
    if (!wants(work)) return;
    const auto is_of_work = [&](const Series& series) { return series.work.name == work.name; };
    auto at = std::ranges::find_if(series_, is_of_work);
    for (; at != series_.end() && is_of_work(*at); ++at) {
        if (at->method == method && at->setting == setting) return at->runs.push_back(sample);
    }
    series_.insert(at, {work, method, std::string{setting}, {sample}});
}

Result<void> Arena::measure(const Work& work, const Method& method,
                            const std::function<Result<Sample>()>& run) {
    if (!wants(work)) return {};
    announce(work, method);
    record(work, method, SF_TRY(run()));
    return {};
}

Result<void> check_read_back(const Method& method, bool is_same) {
    if (is_same) return {};
    return detail::fail(ErrorCode::damaged, "{} ({}) did not read back what it wrote",
                        method.system, method.name);
}

}  // namespace streamfile::bench
