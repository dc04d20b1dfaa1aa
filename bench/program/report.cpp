#include "bench/program/report.hpp"

#include "tools/text/quantity.hpp"
#include "tools/text/table.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <nlohmann/json.hpp>

namespace streamfile::bench {
namespace {

/// Among the series of `systems` that have the same benchmark and setting as `one`, returns the one
/// with the best median. Returns null if there are none.
const Series* best_of(const std::vector<Series>& all, const Series& one,
                      std::initializer_list<std::string_view> systems) {
    const double sign = one.work.is_rate() ? 1 : -1;
    const Series* best = nullptr;
    for (const Series& series : all) {
        if (series.work.name == one.work.name && series.setting == one.setting &&
            std::ranges::count(systems, series.method.system) > 0 &&
            (best == nullptr || sign * series.median().value > sign * best->median().value)) {
            best = &series;
        }
    }
    return best;
}

struct Ratios {
    std::optional<double> of_raw;
    std::optional<double> of_best_peer;
};

Ratios ratios(const std::vector<Series>& all, const Series& one) {
    const auto to = [&](const Series* other) -> std::optional<double> {
        if (other == nullptr) return std::nullopt;
        return one.median().value / other->median().value;
    };
    return {to(best_of(all, one, {"raw"})),
            to(best_of(all, one, {"rocksdb", "sqlite", "lmdb", "nats", "redis"}))};
}

std::string figure(double value) {
    if (value >= 100'000) return tools::format_rate(value);
    return fmt::format("{:.{}f}", value, value >= 100 ? 0 : value >= 10 ? 1 : 2);
}

std::string times(std::optional<double> ratio) {
    return ratio ? fmt::format("{:.2f}x", *ratio) : "";
}

}  // namespace

std::string text_report(const Settings& settings, const std::vector<Series>& all) {
    constexpr auto left = tools::Table::Align::left;
    std::vector<tools::Table::Column> columns{{"WORK", left}, {"SYSTEM", left}, {"METHOD", left},
                                              {"MEDIAN"},     {"UNIT", left},   {"RANGE"},
                                              {"P99"},        {"OF RAW"},       {"OF BEST PEER"}};
    std::vector<std::vector<std::string>> rows;
    for (const Series& series : all) {
        const auto [least, most] = std::ranges::minmax(series.runs, {}, &Sample::value);
        const Sample median = series.median();
        const Ratios beside = ratios(all, series);
        rows.push_back(
            {std::string{series.work.name}, series.method.system,
             series.setting.empty() ? series.method.name : series.setting, figure(median.value),
             std::string{series.work.unit},
             series.runs.size() > 1 ? figure(least.value) + "-" + figure(most.value) : "",
             median.p99 ? figure(*median.p99) : "", times(beside.of_raw),
             times(beside.of_best_peer)});
    }
    for (std::size_t column = columns.size(); column-- > 0;) {
        if (!std::ranges::all_of(rows, [&](const auto& row) { return row[column].empty(); }))
            continue;
        columns.erase(columns.begin() + column);
        for (auto& row : rows) row.erase(row.begin() + column);
    }
    tools::Table table{columns};
    for (auto& row : rows) table.add(std::move(row));
    return fmt::format("{} of {}-byte records on {}, median of {}\n\n{}",
                       tools::format_size(settings.size_bytes), settings.record_bytes,
                       tools::counted(settings.keys, "key"), tools::counted(settings.runs, "run"),
                       table.text());
}

std::string json_report(const Settings& settings, const std::vector<Series>& all) {
    using Json = nlohmann::ordered_json;
    Json report{
        {"size_bytes", settings.size_bytes},
        {"record_bytes", settings.record_bytes},
        {"keys", settings.keys},
        {"threads", settings.threads},
        {"durability", settings.store.durability == Durability::durable ? "durable" : "written"},
        {"results", Json::array()},
        {"slower_methods", Json::array()}};
    for (const Series& series : all) {
        const Sample median = series.median();
        const Ratios beside = ratios(all, series);
        Json result{{"work", series.work.name},
                    {"system", series.method.system},
                    {"method", series.method.name},
                    {"unit", series.work.unit},
                    {"median", median.value}};
        if (!series.setting.empty()) result["setting"] = series.setting;
        if (median.p99) result.update({{"p50", median.value}, {"p99", *median.p99}});
        if (beside.of_raw) result["of_raw"] = *beside.of_raw;
        if (beside.of_best_peer) result["of_best_peer"] = *beside.of_best_peer;
        for (const Sample& run : series.runs) result["runs"].push_back(run.value);
        const bool is_best = &series == best_of(all, series, {series.method.system});
        report[is_best ? "results" : "slower_methods"].push_back(std::move(result));
    }
    return report.dump(2) + '\n';
}

}  // namespace streamfile::bench
