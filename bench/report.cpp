#include "bench/report.hpp"

#include "tools/text/quantity.hpp"
#include "tools/text/table.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cassert>
#include <nlohmann/json.hpp>

namespace streamfile::bench {
namespace {

const Series& best_of(const std::vector<Series>& all, std::string_view work,
                      std::string_view system) {
    const Series* best = nullptr;
    for (const Series& series : all) {
        if (series.work != work || series.system != system) continue;
        if (best == nullptr || series.median() > best->median()) best = &series;
    }
    assert(best != nullptr);
    return *best;
}

double share_of_raw(const std::vector<Series>& all, const Series& series) {
    return series.median() / best_of(all, series.work, "raw").median();
}

}  // namespace

std::string text_report(const Workload& work, const std::vector<Series>& all) {
    constexpr auto left = tools::Table::Align::left;
    tools::Table table{{{"WORK", left},
                        {"SYSTEM", left},
                        {"METHOD", left},
                        {"MiB/s"},
                        {"RANGE"},
                        {"M RECORDS/s"},
                        {"OF RAW"}}};
    for (const Series& series : all) {
        const auto [least, most] = std::ranges::minmax(series.mib_per_second);
        table.add({series.work, series.system, series.method,
                   fmt::format("{:.0f}", series.median()),
                   fmt::format("{:.0f}-{:.0f}", least, most),
                   fmt::format("{:.2f}", series.median() * (1 << 20) / record_bytes / 1e6),
                   fmt::format("{:.0f}%", 100 * share_of_raw(all, series))});
    }
    return fmt::format("{} of {}-byte records on {} keys, median of {}\n\n{}",
                       tools::format_size(work.size_bytes()), record_bytes, key_count,
                       tools::counted(all.front().mib_per_second.size(), "run"), table.text());
}

std::string json_report(const Workload& work, const std::vector<Series>& all) {
    using Json = nlohmann::ordered_json;
    Json report{{"size_bytes", work.size_bytes()},
                {"record_bytes", record_bytes},
                {"keys", key_count},
                {"results", Json::array()},
                {"slower_methods", Json::array()}};
    for (const Series& series : all) {
        const bool best = &series == &best_of(all, series.work, series.system);
        report[best ? "results" : "slower_methods"].push_back(
            {{"work", series.work},
             {"system", series.system},
             {"method", series.method},
             {"unit", "MiB/s"},
             {"median", series.median()},
             {"share_of_raw", share_of_raw(all, series)},
             {"runs", series.mib_per_second}});
    }
    return report.dump(2) + '\n';
}

}  // namespace streamfile::bench
