#pragma once

#include <streamfile/options.hpp>

#include <filesystem>
#include <string>
#include <vector>

namespace streamfile::bench {

/// What the command line says.
struct Settings {
    std::filesystem::path directory = ".";
    std::uint64_t size_bytes = std::uint64_t{2} << 30;
    std::chrono::nanoseconds duration = std::chrono::seconds{1};
    std::uint64_t runs = 5;
    std::uint64_t record_bytes = 256;
    std::uint64_t keys = 16;
    std::uint64_t threads = 1;
    /// The command line sets only `durability`, `compression` and `io_path`.
    StoreOptions store = {.durability = Durability::written};
    /// The text file that the compression benchmarks use. If the path is empty, they are skipped.
    std::filesystem::path text = {};
    /// The names of the benchmarks to run. If the list is empty, all are run.
    std::vector<std::string> works = {};
    bool json = false;
};

}  // namespace streamfile::bench
