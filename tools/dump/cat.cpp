#include "engine/seastreamer/file_reader.hpp"
#include "format/errors/try.hpp"
#include "format/text/pattern.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/cli/findings.hpp"
#include "tools/dump/commands.hpp"
#include "tools/lines/record_formatter.hpp"
#include "tools/text/quantity.hpp"
#include "tools/text/time.hpp"

#include <streamfile/inspect.hpp>
#include <streamfile/subscriptions.hpp>

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <set>

namespace streamfile::tools {
namespace {

using std::chrono::nanoseconds;
using Keys = std::set<std::string, std::less<>>;

/// Whether any header of the record has this value, and this name in any ASCII case.
bool has_header(const Record& record, Header wanted) {
    return std::any_of(record.headers.begin(), record.headers.end(), [&](Header header) {
        return header.value == wanted.value && Headers{header}.find(wanted.name);
    });
}

struct CatSettings {
    std::filesystem::path file;
    /// The arguments of `--key` that have no `*`, and those that have.
    Keys keys;
    std::map<std::string, detail::Pattern> patterns;
    Headers headers;
    std::optional<std::string> partition_key;
    Sequence from = 0;
    std::optional<Timestamp> since;
    std::optional<Timestamp> until;
    std::optional<std::uint64_t> last;
    std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
    bool follow = false;
    bool no_retries = false;
    bool has_index = true;
    LineFormat format = LineFormat::text;
    /// The most sequences that damage has taken from any one of the selected keys. To find the last
    /// records that `-n` asks for, reading starts this many sequences earlier, so that lost records
    /// do not leave it short.
    std::uint64_t missing = 0;

    [[nodiscard]] bool selects_key(std::string_view key) const {
        const auto matches = [&](const auto& pattern) { return pattern.second.matches(key); };
        return (keys.empty() && patterns.empty()) || keys.contains(key) ||
               std::ranges::any_of(patterns, matches);
    }
    /// Whether a reader can be made that reads the selected keys and no others.
    [[nodiscard]] bool reader_selects_keys() const {
        return has_index && (patterns.empty() || (patterns.size() == 1 && keys.empty()));
    }

    /// Whether to print the record. Starting the reader at `since` is not enough to exclude older
    /// records: if the writer's clock stepped back, a later record can have an earlier timestamp.
    [[nodiscard]] bool selects(const Record& record) const {
        return (reader_selects_keys() || selects_key(record.key)) && record.sequence >= from &&
               (!since || record.timestamp >= *since) && (!until || record.timestamp < *until) &&
               !(no_retries && retry_for(record)) &&
               (!partition_key || record.partition_key == *partition_key) &&
               std::all_of(headers.begin(), headers.end(),
                           [&](Header wanted) { return has_header(record, wanted); });
    }

    /// Whether the index can locate the last records that `-n` asks for. It cannot if the file has
    /// no index, or if any other option may reject some of those records.
    [[nodiscard]] bool index_finds_last() const {
        return has_index && last && !since && !until && !no_retries && !partition_key &&
               headers.empty();
    }

    [[nodiscard]] Position start() const {
        if (index_finds_last()) {
            return Position::last(*last == 0 ? 0 : std::max(*last, *last + missing));
        }
        if (since) return Position::time(*since);
        return from > 0 ? Position::sequence(from) : Position::beginning();
    }
};

Timestamp now() {
    return std::chrono::system_clock::now();
}

void declare(CommandLine& line, CatSettings& settings) {
    const auto parse_time = [](std::string_view text) { return parse_time_or_age(text, now()); };
    line.path("FILE", "A stream file or a SeaStreamer file", settings.file);
    line.option({"--key", "PATTERN", "Only this key, where * stands for anything; may be repeated"},
                CommandLine::Occurs::any_number, [&](std::string_view text) -> Result<void> {
                    const std::string name = SF_TRY(parse_pattern(text));
                    const detail::Pattern pattern = SF_TRY(detail::Pattern::parse(name));
                    if (pattern.is_key()) {
                        settings.keys.insert(name);
                    } else {
                        settings.patterns.emplace(name, pattern);
                    }
                    return {};
                });
    line.option({"--header", "NAME=VALUE", "Only records with this header; may be repeated"},
                CommandLine::Occurs::any_number,
                [&](std::string_view text) { return add_header(settings.headers, text); });
    line.value({"--partition-key", "P", "Only records with this partition key"},
               settings.partition_key, parse_partition_key);
    line.value({"--from", "SEQ", "From this sequence on, in each key"}, settings.from, parse_count);
    line.value({"--since", "T", "At or after a time, a date, @SECONDS, or an age such as 15m"},
               settings.since, parse_time);
    line.value({"--until", "T", "Before this time"}, settings.until, parse_time);
    line.value({"-n", "LAST", "Start with the last so many records"}, settings.last, parse_count);
    line.value({"--count", "N", "Stop after so many records"}, settings.count, parse_count);
    line.flag("-f,--follow", "At the end, wait for more", settings.follow);
    line.choice("--format", "How records are printed (default: text)", settings.format,
                line_format_names());
    line.flag("--no-retries", "Leave out retry copies", settings.no_retries);
}

/// Prints the records that the settings select. `Source` is the reader of a stream file or of a
/// SeaStreamer file.
template <class Source>
class Printer {
public:
    Printer(const CatSettings& settings, Source& reader, Output& output)
        : settings_(settings),
          reader_(reader),
          output_(output),
          progress_(!settings.follow && output_is_file()) {}

    Result<void> run() {
        const bool starts_at_last = settings_.index_finds_last() && settings_.keys.size() == 1 &&
                                    settings_.patterns.empty() && settings_.missing == 0;
        if (settings_.last && !starts_at_last) {
            SF_TRY(print_last(*settings_.last));
        } else {
            SF_TRY(print_to_end());
        }
        while (settings_.follow && !reader_.at_end_of_stream()) {
            output_.flush();
            if (!wants_more()) break;
            const auto timeout = time_to_follow();
            if (const auto record = SF_TRY(read(timeout))) print(*record);
            SF_TRY(print_to_end());
            if (timeout == nanoseconds::zero()) break;
        }
        return {};
    }

    [[nodiscard]] bool met_damage() const { return met_damage_; }

private:
    [[nodiscard]] bool wants_more() const { return printed_ < settings_.count && output_.good(); }

    [[nodiscard]] nanoseconds time_to_follow() const {
        const Timestamp start = now();
        const Timestamp limit = start + std::chrono::days{365};
        return std::clamp(settings_.until.value_or(limit), start, limit) - start;
    }

    /// Returns the next record, or nothing at the end. Lost records are reported and skipped.
    Result<std::optional<Record>> read(nanoseconds timeout = {}) {
        if (++read_ % 4096 == 0 && progress_.due()) progress_.show(counted(read_, "record"));
        while (true) {
            auto record = timeout == nanoseconds::zero() ? reader_.next() : reader_.next(timeout);
            if (record) return record;
            const ErrorCode code = record.error().code;
            if (!is_loss(record.error())) return record;
            if constexpr (std::same_as<Source, Reader>) {
                const Loss& loss = reader_.loss();
                if (!loss.key.empty() && !settings_.selects_key(loss.key)) continue;
                if (code == ErrorCode::freed && loss.last < settings_.from) continue;
            }
            met_damage_ |= code == ErrorCode::damaged;
            output_.flush();
            note(record.error().message);
        }
    }

    void print_line(std::string_view line) {
        output_.write(line);
        ++printed_;
    }

    void print(const Record& record) {
        if (!settings_.selects(record)) return;
        line_.clear();
        append_record(line_, record, settings_.format);
        print_line(line_);
    }

    Result<void> print_to_end() {
        while (wants_more()) {
            const auto record = SF_TRY(read());
            if (!record) break;
            print(*record);
        }
        return {};
    }

    Result<void> print_last(std::uint64_t count) {
        std::deque<std::string> lines;
        while (const auto record = SF_TRY(read())) {
            if (!settings_.selects(*record)) continue;
            append_record(lines.emplace_back(), *record, settings_.format);
            if (lines.size() > count) lines.pop_front();
        }
        for (; !lines.empty() && wants_more(); lines.pop_front()) print_line(lines.front());
        return {};
    }

    const CatSettings& settings_;
    Source& reader_;
    Output& output_;
    ProgressLine progress_;
    std::string line_;
    std::uint64_t read_ = 0;
    std::uint64_t printed_ = 0;
    bool met_damage_ = false;
};

/// The arguments of `--key`.
std::vector<std::string> selected(const CatSettings& settings) {
    std::vector<std::string> all{settings.keys.begin(), settings.keys.end()};
    for (const auto& pattern : settings.patterns) all.push_back(pattern.first);
    return all;
}

Result<std::uint64_t> most_missing(const Store& store, std::vector<std::string> patterns) {
    if (patterns.empty()) patterns = {"*"};
    std::uint64_t most = 0;
    for (const std::string& pattern : patterns) {
        for (Cursor<KeyInfo> keys = SF_TRY(store.keys(pattern));;) {
            const Result<std::optional<KeyInfo>> next = keys.next();
            if (!next && next.error().code == ErrorCode::damaged) continue;
            const std::optional<KeyInfo> key = SF_TRY(next);
            if (!key) break;
            most = std::max(most, key->last + 1 - key->first - key->records);
        }
    }
    return most;
}

Result<Reader> open_reader(const Store& store, const CatSettings& settings) {
    const std::vector<std::string> wanted = selected(settings);
    if (wanted.empty() || !settings.reader_selects_keys()) return store.read_all(settings.start());
    if (settings.keys.empty()) return store.read_matching(wanted.front(), settings.start());
    return store.read_keys(wanted, settings.start());
}

/// Reports what may explain missing records: keys that do not exist, damage, and a torn tail.
Result<ExitStatus> report_on_file(const Store& store, const CatSettings& settings, Output& output) {
    FileInfo described = SF_TRY(summary(store));
    for (const std::string& pattern : selected(settings)) {
        const Result<std::optional<KeyInfo>> first = SF_TRY(store.keys(pattern)).next();
        if (!first && first.error().code == ErrorCode::damaged) {
            described.damage.push_back(first.error().message);
        } else if (!SF_TRY(first)) {
            note(fmt::format("the file has no key {}: 'ssdump info' lists its keys", pattern));
        }
    }
    // With `--follow`, report no torn tail, because it may be a commit that a writer is still
    // writing.
    return report_findings(described.damage, settings.follow ? 0 : described.torn_tail_bytes,
                           output);
}

Result<ExitStatus> cat_seastreamer(detail::sea::FileReader& reader, CatSettings& settings,
                                   Output& output) {
    settings.has_index = false;
    Printer printer{settings, reader, output};
    SF_TRY(printer.run());
    report_findings({}, settings.follow ? 0 : reader.torn_tail_bytes(), output);
    return printer.met_damage() ? ExitStatus::damage : ExitStatus::fine;
}

}  // namespace

Result<ExitStatus> run_cat(CommandLine& line, Output& output) {
    CatSettings settings;
    declare(line, settings);
    if (const auto status = line.parse()) return *status;

    if (settings.follow) exit_when_output_closes();
    if (auto reader = SF_TRY(detail::sea::FileReader::open(settings.file))) {
        return cat_seastreamer(*reader, settings, output);
    }
    const Store store = SF_TRY(open_read_only(settings.file));
    if (settings.index_finds_last()) {
        settings.missing = SF_TRY(most_missing(store, selected(settings)));
    }
    Reader reader = SF_TRY(open_reader(store, settings));
    Printer printer{settings, reader, output};
    SF_TRY(printer.run());
    output.flush();
    const ExitStatus status =
        output.good() ? SF_TRY(report_on_file(store, settings, output)) : ExitStatus::fine;
    return printer.met_damage() ? ExitStatus::damage : status;
}

}  // namespace streamfile::tools
