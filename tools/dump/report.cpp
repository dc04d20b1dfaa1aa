#include "tools/dump/report.hpp"

#include "format/bytes/offset.hpp"
#include "format/text/text.hpp"
#include "tools/text/escape.hpp"
#include "tools/text/quantity.hpp"
#include "tools/text/time.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <functional>
#include <numeric>

namespace streamfile::tools {
namespace {

using std::to_string;
using Lines = std::vector<std::string>;
using Cells = std::vector<std::string>;
using Weight = std::pair<double, std::uint64_t>;

constexpr auto left = Table::Align::left;
constexpr auto right = Table::Align::right;
constexpr auto name = Table::Align::name;

std::string printable(std::string_view bytes) {
    std::string text;
    append_printable(text, bytes);
    return text;
}

double fraction(std::uint64_t part, std::uint64_t whole) {
    return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// One table of the report. It has `size` rows, but `cells` is called only for the rows that are
/// shown.
struct Section {
    std::size_t size = 0;
    std::vector<Table::Column> columns;
    std::function<Cells(std::size_t)> cells;
    /// Ranks a row. If not all rows fit, those with the greatest weight are shown.
    std::function<Weight(std::size_t)> weight;
    /// The number of further rows, which the overview has left out.
    std::size_t unsampled = 0;
    std::size_t shown = 0;

    /// Returns the number of lines needed to show `rows` rows. That includes the empty line above,
    /// the titles, and the line that says how many rows are left out.
    [[nodiscard]] std::size_t height(std::size_t rows) const {
        return rows == 0 ? 0 : 2 + rows + (rows < size + unsampled ? 1 : 0);
    }
};

/// The rate of each row of a table, in records per second. Empty while there is no earlier sample.
using Rates = std::vector<double>;

/// Returns, for each row, how much its `count` grew per second since `earlier`. Both lists must be
/// sorted by `id`. For a row that is not in `earlier`, `count_if_new` gives the earlier count.
template <class Row, class CountIfNew>
Rates rates_of(const std::vector<Row>& rows, const std::vector<Row>& earlier, double seconds,
               std::string Row::* id, std::uint64_t Row::* count, CountIfNew count_if_new) {
    Rates rates;
    auto old = earlier.begin();
    for (const Row& row : rows) {
        while (old != earlier.end() && *old.*id < row.*id) ++old;
        const bool is_new = old == earlier.end() || *old.*id != row.*id;
        const std::uint64_t before = is_new ? count_if_new(row) : *old.*count;
        rates.push_back(static_cast<double>(detail::excess(row.*count, before)) / seconds);
    }
    return rates;
}

/// Inserts two columns before column `at`: the rate as a number, and as a bar. The greatest rate
/// fills the bar.
Section with_rates(Section section, const std::string& title, std::size_t at, const Rates& rates) {
    const double most = rates.empty() ? 0 : std::ranges::max(rates);
    section.columns.insert(section.columns.begin() + at, {{title}, {"", left, 3}});
    section.cells = [&rates, most, at, cells = std::move(section.cells)](std::size_t row) {
        Cells all = cells(row);
        all.insert(all.begin() + at, {rates.empty() ? "-" : format_rate(rates[row]),
                                      format_bar(most > 0 ? rates[row] / most : 0)});
        return all;
    };
    return section;
}

std::size_t unsampled_keys(const Overview& all) {
    return detail::excess(all.file.key_count, all.file.keys.size());
}

Section keys_of(const Overview& all, const Rates& rates) {
    const std::vector<KeyInfo>& keys = all.file.keys;
    return {keys.size(),
            {{"KEY", name},
             {"RECORDS", right, 1},
             {"FIRST", right, 6},
             {"LAST", right, 6},
             {"STORED"},
             {"SHARE", right, 2},
             {"", left, 4},
             {"LATEST", left, 5}},
            [&keys, total_bytes = all.stored_bytes()](std::size_t row) -> Cells {
                const KeyInfo& key = keys[row];
                const double share = fraction(key.stored_bytes, total_bytes);
                return {printable(key.key),
                        to_string(key.records),
                        key.first <= key.last ? to_string(key.first) : "-",
                        to_string(key.last),
                        format_size(key.stored_bytes),
                        format_percent(share),
                        format_bar(share),
                        key.records > 0 ? format_second(key.latest) : "-"};
            },
            [&keys, &rates](std::size_t row) {
                return Weight{rates.empty() ? 0 : rates[row], keys[row].stored_bytes};
            }};
}

Section subscriptions_of(const Overview& all) {
    return {all.subscriptions.size(),
            {{"SUBSCRIPTION", name},
             {"KEY", name, 4},
             {"STATE", left, 1},
             {"LAG"},
             {"", left, 2},
             {"RETRIES", right, 1}},
            [&all](std::size_t row) -> Cells {
                const SubscriptionInfo& one = all.subscriptions[row];
                const KeyInfo* key = all.find_key(one.key);
                const char* const known_state = one.running == true ? "running" : "stopped";
                return {printable(one.name),
                        printable(one.key),
                        one.paused    ? "paused"
                        : one.running ? known_state
                                      : "unknown",
                        to_string(one.lag),
                        format_bar(fraction(one.lag, key == nullptr ? 0 : key->records)),
                        to_string(one.waiting_retries)};
            },
            [&all](std::size_t row) {
                const SubscriptionInfo& one = all.subscriptions[row];
                return Weight{one.lag, one.waiting_retries};
            }};
}

std::string describe(const Retention& policy) {
    std::vector<std::string> rules;
    if (policy.max_bytes) rules.push_back(format_size(*policy.max_bytes));
    if (policy.max_age) rules.push_back(format_duration(*policy.max_age));
    if (policy.consumed) rules.emplace_back("consumed");
    if (policy.discard_unread) rules.emplace_back("discard-unread");
    return rules.empty() ? "keep all" : fmt::to_string(fmt::join(rules, ", "));
}

Section policies_of(const Overview& all) {
    const auto fullness = [](const PolicyUse& use) {
        return fraction(use.used_bytes, use.policy.max_bytes.value_or(0));
    };
    return {all.policies.size(),
            {{"RETENTION", name},
             {"POLICY", left, 1},
             {"USED", right, 3},
             {"FULL"},
             {"", left, 2},
             {"NEEDED", right, 4},
             {"HELD BACK BY", name}},
            [&all, fullness](std::size_t row) -> Cells {
                const PolicyUse& use = all.policies[row];
                return {use.key.empty() ? "(file)" : printable(use.key),
                        describe(use.policy),
                        format_size(use.used_bytes),
                        use.policy.max_bytes ? format_percent(fullness(use)) : "-",
                        use.policy.max_bytes ? format_bar(fullness(use)) : "",
                        format_size(use.needed_bytes),
                        use.held_back_by.empty() ? "-" : printable(use.held_back_by)};
            },
            [&all, fullness](std::size_t row) {
                const PolicyUse& use = all.policies[row];
                const int urgency = (use.key.empty() ? 2 : 0) + (use.held_back_by.empty() ? 0 : 1);
                return Weight{urgency + std::min(fullness(use), 1.0), use.used_bytes};
            }};
}

Section dead_letters_of(const Overview& all) {
    const std::vector<DeadLetterInfo>& keys = all.dead_letters;
    return {keys.size(),
            {{"DEAD LETTERS", name}, {"RECORDS", right, 1}, {"NOT REDRIVEN"}},
            [&keys](std::size_t row) -> Cells {
                return {printable(keys[row].key), to_string(keys[row].records),
                        to_string(keys[row].not_redriven)};
            },
            [&keys](std::size_t row) { return Weight{keys[row].not_redriven, keys[row].records}; }};
}

void append_summary(Lines& lines, const Overview& all) {
    std::uint64_t records = 0;
    for (const KeyInfo& key : all.file.keys) records += key.records;
    records = std::max(records, all.file.records);
    std::uint64_t dead = 0;
    for (const DeadLetterInfo& key : all.dead_letters) dead += key.not_redriven;
    lines.push_back(fmt::format("holds   {}, {}, {}{}", counted(records, "record"),
                                counted(all.file.keys.size() + unsampled_keys(all), "key"),
                                counted(all.subscriptions.size(), "subscription"),
                                dead == 0 ? "" : ", " + counted(dead, "dead letter")));
    lines.push_back(fmt::format("space   {} kept, {} on disk, {} long{}",
                                format_size(all.stored_bytes()), format_size(all.file.disk_bytes),
                                format_size(all.file.size_bytes),
                                all.policies.empty() ? "; no retention" : ""));
    if (const auto& damage = all.file.damage; !damage.empty()) {
        lines.push_back(fmt::format("damage  {}: {}", counted(damage.size(), "fault"),
                                    printable(damage.front())));
    }
}

/// Decides how many rows of each table are shown. The tables get one row at a time in turn, so that
/// a long one cannot crowd out the others.
void share_height(std::vector<Section>& sections, std::size_t height, std::size_t most_rows) {
    for (bool has_grown = true; std::exchange(has_grown, false);) {
        for (Section& section : sections) {
            if (section.shown == std::min(section.size, most_rows)) continue;
            const std::size_t cost =
                section.height(section.shown + 1) - section.height(section.shown);
            if (cost > height) continue;
            height -= cost;
            ++section.shown;
            has_grown = true;
        }
    }
}

void append_section(Lines& lines, const Section& section, std::size_t width) {
    if (section.shown == 0) return;
    std::vector<std::size_t> rows(section.size);
    std::iota(rows.begin(), rows.end(), 0);
    std::ranges::nth_element(rows, rows.begin() + section.shown, [&](auto one, auto other) {
        return std::pair{section.weight(other), one} < std::pair{section.weight(one), other};
    });
    rows.resize(section.shown);
    // Show the rows in order of name, so that they keep their places from one sample to the next.
    std::ranges::sort(rows);

    Table table{section.columns};
    for (const std::size_t row : rows) table.add(section.cells(row));
    lines.emplace_back();
    std::ranges::move(table.lines(width), std::back_inserter(lines));
    if (const std::size_t rest = section.size + section.unsampled - section.shown; rest > 0) {
        lines.push_back(fmt::format("and {} more, which 'ssdump info --all' lists", rest));
    }
}

Lines lay_out(std::string_view heading, const Overview& all, Section keys, Section subscribed,
              const Room& room) {
    Lines lines{printable(heading)};
    append_summary(lines, all);
    keys.unsampled = unsampled_keys(all);
    std::vector sections{std::move(keys), std::move(subscribed), policies_of(all),
                         dead_letters_of(all)};
    share_height(sections, detail::excess(room.height, lines.size()), room.rows_per_table);
    for (const Section& section : sections) append_section(lines, section, room.width);

    lines.resize(std::min(lines.size(), room.height));
    // Cut each line to `room.width` bytes. It then fits the width, because no character takes more
    // columns than it has bytes.
    for (std::string& line : lines) {
        line.resize(detail::utf8_prefix_bytes(std::string_view{line}.substr(0, room.width)));
    }
    return lines;
}

}  // namespace

Lines report(std::string_view file_name, const Overview& overview, const Room& room) {
    const Rates none;
    const FileInfo& file = overview.file;
    const std::string format = file.kind == FileKind::streamfile
                                   ? fmt::format("format {}, id {}", file.format, file.id)
                                   : fmt::format("SeaStreamer format {}", file.format);
    return lay_out(fmt::format("file    {}, {}", file_name, format), overview,
                   keys_of(overview, none), subscriptions_of(overview), room);
}

Lines live_report(std::string_view heading, const Sample& sample, const Sample* earlier,
                  const Room& room) {
    const Overview& all = sample.overview;
    Rates appended;
    Rates settled;
    if (earlier != nullptr && earlier->taken < sample.taken) {
        const double seconds = std::chrono::duration<double>{sample.taken - earlier->taken}.count();
        // A key that is not in the earlier sample is new, unless that sample left keys out.
        const bool had_all = unsampled_keys(earlier->overview) == 0;
        appended =
            rates_of(all.file.keys, earlier->overview.file.keys, seconds, &KeyInfo::key,
                     &KeyInfo::last, [&](const KeyInfo& key) { return had_all ? 0 : key.last; });
        // A subscription that is not in the earlier sample may have started at any position, so its
        // count says nothing about a rate. Use the current count as the earlier one, for a rate of
        // 0.
        settled = rates_of(all.subscriptions, earlier->overview.subscriptions, seconds,
                           &SubscriptionInfo::name, &SubscriptionInfo::settled,
                           [](const SubscriptionInfo& one) { return one.settled; });
    }
    return lay_out(heading, all, with_rates(keys_of(all, appended), "APPENDED/S", 1, appended),
                   with_rates(subscriptions_of(all), "SETTLED/S", 3, settled), room);
}

}  // namespace streamfile::tools
