#include "engine/write/wide_commit.hpp"

#include "engine/log/lookup.hpp"
#include "engine/write/backlog.hpp"
#include "engine/write/checkpoint.hpp"
#include "format/errors/try.hpp"

#include <unordered_set>

namespace streamfile::detail {
namespace {

/// Each frame of a series takes this share of the names that make a commit wide.
constexpr std::size_t slices_per_width = 4;

/// Writes the slices of a wide commit behind a closed gate. It keeps them in a catalog of its own,
/// which no reader sees.
class Series {
public:
    Series(std::shared_ptr<Log> log, const StoreOptions& options)
        : log_(std::move(log)),
          appender_(options.compression),
          backlog_(options.idempotency_window),
          time_(log_->clock().wall()) {}

    Result<void> start() {
        SF_TRY(complete_keys(*log_));
        backlog_.restart(*log_);
        return appender_.restart(log_);
    }

    /// Checks and writes one slice. Returns the indexes of its repeats.
    Result<std::vector<std::size_t>> add(const CommitView& slice, std::span<Sequence> sequences) {
        if (SF_TRY(backlog_.prepare(slice))) {
            if (!gate_) gate_ = SF_TRY(appender_.write_gate(time_));
            if (is_checkpoint_due(appender_)) SF_TRY(write_checkpoint(appender_));
            Draft& draft = backlog_.add(slice, sequences, time_);
            backlog_.start_next();
            SF_TRY(appender_.start(draft));
            SF_TRY(appender_.drain());
            draft.status->end = draft.end;
            backlog_.pop_front();
        }
        return backlog_.answer_repeats(sequences);
    }

    /// Opens the gate, and has the log of `writer` read the series.
    Result<void> finish(Appender& writer) {
        if (!gate_) return {};
        Log& log = writer.log();
        SF_TRY(log.sync());
        Result<void> opened = log.file().write(log.end(), {&*gate_, 1});
        if (opened) opened = log.begin_writing(false);
        if (opened && log.adopt_frames() != appender_.end()) {
            opened =
                fail(ErrorCode::io, "{} does not hold what was just written", log.path().native());
        }
        if (opened) opened = writer.restart(log.shared_from_this());
        if (!opened) opened.error().code = ErrorCode::outcome_unknown;
        log.wake_followers();
        return opened;
    }

private:
    std::shared_ptr<Log> log_;
    Appender appender_;
    Backlog backlog_;
    Timestamp time_;
    /// The byte that opens the gate, once the gate is written.
    std::optional<char> gate_;
};

}  // namespace

bool is_wide(const CommitView& commit, const Log& log) {
    const std::size_t width = log.tuning().wide_commit_names;
    if (commit.records.size() + commit.entries.size() <= width ||
        log.header().format == Format::one) {
        return false;
    }
    const std::size_t entry_count = commit.entries.size() + commit.conditions.size();
    std::unordered_set<std::string_view> keys;
    std::string_view last;
    for (const PendingRecord& pending : commit.records) {
        if (entry_count + keys.size() > width) break;
        if (std::exchange(last, pending.record.key) != pending.record.key) keys.insert(last);
    }
    return entry_count + keys.size() > width;
}

Result<void> write_wide_commit(const CommitView& commit, const StoreOptions& options,
                               Appender& appender, std::span<Sequence> sequences,
                               std::vector<std::size_t>& repeats) {
    const std::size_t slice_size =
        std::max<std::size_t>(appender.log().tuning().wide_commit_names / slices_per_width, 1);
    Series series{SF_TRY(appender.log().provisional_copy()), options};
    SF_TRY(series.start());

    // A commit that proves to be made already need not meet its requirements.
    const Result<void> is_allowed =
        series.add({.purpose = commit.purpose, .requirements = commit.requirements}, {})
            .map([](const auto&) {});
    if (!commit.repeats_as_a_whole || commit.conditions.empty()) SF_TRY(is_allowed);

    repeats.clear();
    auto condition = commit.conditions.begin();
    for (std::size_t first = 0; first < commit.records.size(); first += slice_size) {
        const std::size_t count = std::min(slice_size, commit.records.size() - first);
        std::vector<RecordCondition> conditions;
        for (; condition != commit.conditions.end() && condition->record < first + count;
             ++condition) {
            conditions.emplace_back(*condition).record -= first;
        }
        const CommitView slice{.purpose = commit.purpose,
                               .records = commit.records.subspan(first, count),
                               .conditions = conditions};
        for (const std::size_t repeat :
             SF_TRY(series.add(slice, sequences.subspan(first, count)))) {
            repeats.push_back(first + repeat);
        }
    }
    if (is_made_already(commit, repeats.size())) return {};

    SF_TRY(is_allowed);
    const auto lock = std::ranges::find(commit.requirements, value_lock_name, &Entry::name);
    for (std::span left = commit.entries; !left.empty();) {
        const std::span entries = left.first(std::min(slice_size, left.size()));
        left = left.subspan(entries.size());
        SF_TRY(series.add({.purpose = commit.purpose,
                           .entries = entries,
                           .requirements = {lock, lock == commit.requirements.end() ? 0U : 1U}},
                          {}));
    }
    return series.finish(appender);
}

}  // namespace streamfile::detail
