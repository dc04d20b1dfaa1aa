#pragma once

#include "bench/harness/figures.hpp"
#include "bench/harness/scratch_dir.hpp"
#include "bench/harness/settings.hpp"
#include "tools/cli/diagnostics.hpp"

#include <functional>

namespace streamfile::bench {

/// Where systems take turns at works, and their figures gather.
class Arena {
public:
    using Turn = std::function<Result<void>()>;
    struct Entrant {
        Method method;
        std::function<Result<Sample>()> run;
    };

    Arena(const Settings& settings, const ScratchDir& scratch)
        : settings_(settings), scratch_(scratch) {}

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] const ScratchDir& scratch() const { return scratch_; }
    /// The name for the data of a turn. At its start there is none.
    [[nodiscard]] std::filesystem::path file() const { return scratch_.path() / "records"; }
    [[nodiscard]] bool wants(const Work& work) const;

    /// Gives each its turn, once for each run, if any of the works is wanted.
    Result<void> hold(std::initializer_list<Work> works, const std::vector<Turn>& turns);
    /// The same where a turn is one sample.
    Result<void> hold(const Work& work, const std::vector<Entrant>& entrants);

    /// Shows what is about to be measured.
    void announce(const Work& work, const Method& method);
    /// Keeps the sample if the work is wanted.
    void record(const Work& work, const Method& method, Sample sample,
                std::string_view setting = {});
    /// If the work is wanted: announces, calls and records.
    Result<void> measure(const Work& work, const Method& method,
                         const std::function<Result<Sample>()>& run);

    /// Those of one work lie together.
    [[nodiscard]] const std::vector<Series>& series() const { return series_; }

private:
    const Settings& settings_;
    const ScratchDir& scratch_;
    tools::ProgressLine progress_;
    std::uint64_t run_ = 0;
    std::vector<Series> series_;
};

/// Fails unless `is_same`.
Result<void> check_read_back(const Method& method, bool is_same);

}  // namespace streamfile::bench
