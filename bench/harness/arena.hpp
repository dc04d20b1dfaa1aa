#pragma once

#include "bench/harness/figures.hpp"
#include "bench/harness/scratch_dir.hpp"
#include "bench/harness/settings.hpp"
#include "tools/cli/diagnostics.hpp"

#include <functional>

namespace streamfile::bench {

/// Runs the benchmarks, with the systems taking turns, and collects their samples.
class Arena {
public:
    /// Measures one system once. It may record samples for several benchmarks.
    using Turn = std::function<Result<void>()>;
    /// One way in which a system runs a benchmark, and a function that measures it once.
    struct Candidate {
        Method method;
        std::function<Result<Sample>()> run;
    };

    Arena(const Settings& settings, const ScratchDir& scratch)
        : settings_(settings), scratch_(scratch) {}

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] const ScratchDir& scratch() const { return scratch_; }
    /// The path at which a system stores its data. No file is there when the system's turn starts.
    [[nodiscard]] std::filesystem::path file() const { return scratch_.path() / "records"; }
    /// Whether the command line selects this benchmark.
    [[nodiscard]] bool wants(const Work& work) const;

    /// Calls each of `turns` once in each run, with an empty scratch directory. Does nothing unless
    /// the command line selects one of `works`.
    Result<void> run_turns(std::initializer_list<Work> works, const std::vector<Turn>& turns);
    /// Measures each candidate once in each run, and records the samples under `work`.
    Result<void> run_turns(const Work& work, const std::vector<Candidate>& candidates);

    /// Shows what is about to be measured.
    void announce(const Work& work, const Method& method);
    /// Keeps the sample if the command line selects `work`.
    void record(const Work& work, const Method& method, Sample sample,
                std::string_view setting = {});
    /// If the command line selects `work`, announces it, calls `run` and records the sample.
    Result<void> measure(const Work& work, const Method& method,
                         const std::function<Result<Sample>()>& run);

    /// Returns all series of samples. Those of the same `Work` are adjacent.
    [[nodiscard]] const std::vector<Series>& series() const { return series_; }

private:
    const Settings& settings_;
    const ScratchDir& scratch_;
    tools::ProgressLine progress_;
    std::uint64_t run_ = 0;
    std::vector<Series> series_;
};

/// Fails unless `is_same`, with an error which says that `method` did not read back what it wrote.
Result<void> check_read_back(const Method& method, bool is_same);

}  // namespace streamfile::bench
