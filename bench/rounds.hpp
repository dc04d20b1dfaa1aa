#pragma once

#include "bench/scratch_dir.hpp"
#include "bench/system.hpp"

#include <memory>
#include <string>
#include <vector>

namespace streamfile::bench {

/// The rates of one work by one method of one system.
struct Series {
    std::string work;
    std::string system;
    std::string method;
    /// Payload only, one for each run.
    std::vector<double> mib_per_second = {};

    [[nodiscard]] double median() const;
};

/// Lets the systems take turns at every work, `runs` times, and checks all they read back.
Result<std::vector<Series>> run_rounds(const std::vector<std::unique_ptr<System>>& systems,
                                       const Workload& work, const ScratchDir& scratch,
                                       std::uint64_t runs);

}  // namespace streamfile::bench
