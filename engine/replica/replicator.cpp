#include "engine/replica/replicator.hpp"

#include "format/file/entry.hpp"
#include "format/file/timeline.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <algorithm>

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// To a restore, fetching one more piece costs about as much as this many bytes.
constexpr std::uint64_t piece_cost_bytes = 64 * kib;
/// A generation with this many small pieces is replaced whatever the size of the file, since it
/// takes long to list.
constexpr std::uint64_t most_small_pieces = std::uint64_t{128} << 10;

constexpr std::chrono::hours survey_period{1};
constexpr std::chrono::minutes failed_chore_pause{1};

std::uint64_t origin_of(const Log& log) {
    const std::string_view timelines =
        log.own_catalog().entry_in_memory(timelines_name).value_or("");
    return first_timeline(timelines).value_or(log.header().id)[0];
}

}  // namespace

Result<void> Replicator::look() {
    while (true) {
        const std::shared_ptr<Log> log = SF_TRY(live_.refresh());
        SF_TRY(log->check_path());
        if (log->header().optional_features != 0) {
            return fail(ErrorCode::newer_format, "{} is in a newer format; upgrade streamfile",
                        live_.path().native());
        }
        const Goal goal{log->own_catalog().end(), live_.clock().wall()};
        if (log == log_ && goal.end == goal_.end) return {};
        // A writer that was killed may have left commits that nobody else would sync.
        const std::uint64_t rebuilds = log->rebuilds();
        const Result<void> synced = log->sync_through(goal.end.offset);
        // The goal is no good if a writer has cut frames off meanwhile, or has replaced the file.
        if (SF_TRY(live_.refresh()) != log || log->rebuilds() != rebuilds) continue;
        SF_TRY(synced);
        if (std::exchange(log_, log) != log) {
            current_ = next_ = std::nullopt;
            has_met_damage_ = false;
            anchor_ = Descriptor::open(live_.location(), O_PATH);
            original_ = path_of(anchor_.get());
            if (::access(original_.c_str(), F_OK) != 0) original_ = live_.location();
        }
        goal_ = goal;
        has_reached_goal_ = has_set_out_ = false;
        return {};
    }
}

Result<bool> Replicator::has_news() {
    return SF_TRY(live_.refresh()) != log_ || log_->own_catalog().end() != goal_.end;
}

void Replicator::warn(std::string_view text) const {
    live_.monitor().report(LogLevel::warning,
                           fmt::format("replicating {}: {}", live_.path().native(), text));
}

Result<bool> Replicator::is_survey_due() {
    const Instant now = live_.clock().now();
    if (!current_ || now >= survey_due_ || SF_TRY(is_snapshot_due())) return true;
    if (now < glance_due_) return false;
    glance_due_ = now + log_->tuning().generation_handover / 3;
    bool has_own = false;
    bool has_newer = false;
    SF_TRY(place_.list("", [&](std::string_view text, auto /*size_bytes*/) {
        const std::optional<GenerationName> name = parse_generation_name(text);
        has_own |= name == current_->generation();
        has_newer |= name > newest_known_ && name->timeline == newest_known_.timeline;
        has_newer |= text.starts_with(later_layout_prefix);
    }));
    return !has_own || has_newer;
}

Result<std::optional<Shipper>> Replicator::adopt(const Generation& generation) {
    if (generation.pieces().empty()) return std::nullopt;
    const Generation::Piece& last = generation.pieces().back();
    const Generation::Piece* newest = generation.last_with_moments();
    for (const Generation::Piece* piece : {&last, newest}) {
        if (piece == nullptr || piece->fault == nullptr) continue;
        warn(generation.describe(place_, *piece->fault) + ", so a new snapshot is taken");
        if (head_ && head_->generation == generation.name()) head_.reset();
        return std::nullopt;
    }
    for (const std::optional<Shipper>& own : {current_, next_}) {
        const auto is_own_last = [&](const Generation::Piece& piece) {
            return piece.name == own->last() && piece.fault == nullptr;
        };
        if (own && own->generation() == generation.name() &&
            std::ranges::any_of(generation.pieces(), is_own_last)) {
            return own;
        }
    }
    Shipper shipper = start_generation(generation.name());
    if (SF_TRY(shipper.resume(last, goal_))) return shipper;
    if (newest != nullptr) {
        warn(
            "the file no longer has the frame at which the replica ends, so a new snapshot is "
            "taken");
    }
    return std::nullopt;
}

Shipper Replicator::start_generation(const GenerationName& name) const {
    return {place_, log_, original_, name};
}

Result<void> Replicator::survey() {
    const std::shared_ptr<Log> log = log_;
    const TopLevel top = SF_TRY(read_top_level(place_));
    GenerationName fresh{1, live_.clock().wall(), origin_of(*log), log->header().id,
                         log->header().salt};
    for (const GenerationName& name : top.generations) {
        fresh.number = name.number + 1;
        if (name.origin == fresh.origin) continue;
        return fail(ErrorCode::conflict,
                    "{} holds the history of another file than {}; choose another place",
                    place_.name(), live_.path().native());
    }
    // Of this physical file, the newest generation with a whole snapshot, and one after it.
    std::optional<Generation> complete;
    std::optional<Generation> begun;
    for (auto name = top.generations.rbegin(); name != top.generations.rend() && !complete;
         ++name) {
        if (name->timeline != fresh.timeline) continue;
        if (name->salt != fresh.salt) break;
        Generation listed = SF_TRY(Generation::read(place_, *name, top.head));
        if (listed.first_with_moments() != nullptr) {
            complete.emplace(std::move(listed));
        } else if (!begun) {
            begun.emplace(std::move(listed));
        }
    }

    // Look again, so that the goal is no older than what a second replicator has shipped.
    SF_TRY(look());
    if (log_ != log) return fail(ErrorCode::io, "{} was compacted", live_.path().native());
    head_ = top.head;
    std::optional<Shipper> current = complete ? SF_TRY(adopt(*complete)) : std::nullopt;
    std::optional<Shipper> next = begun && !has_met_damage_ ? SF_TRY(adopt(*begun)) : std::nullopt;
    current_ = std::move(current);
    next_ = std::move(next);
    // If another replicator completes a snapshot that this one cannot join, it may prune this one's
    // generation. So that case takes a snapshot too.
    const bool is_left_behind = begun && !begun->pieces().empty() && !has_met_damage_;
    if (!next_ && (!current_ || is_left_behind || SF_TRY(is_snapshot_due()))) {
        next_ = start_generation(fresh);
    }
    newest_known_ = begun ? begun->name() : complete ? complete->name() : fresh;
    if (next_) newest_known_ = next_->generation();
    if (!current_) current_.swap(next_);
    survey_due_ = live_.clock().now() + survey_period;
    glance_due_ = live_.clock().now() + log_->tuning().generation_handover / 3;
    return {};
}

Result<bool> Replicator::is_snapshot_due() {
    if (!current_ || next_ || has_met_damage_) return false;
    const Tuning& tuning = log_->tuning();
    const std::uint64_t snapshot_bytes =
        std::min(SF_TRY(log_->file().size()).disk_bytes, to_bytes(goal_.end.offset));
    const std::uint64_t pieces = current_->later_pieces();
    if (pieces > most_small_pieces + snapshot_bytes / tuning.piece_bytes) return true;
    // Only a later snapshot lets a generation be pruned, so an old one is given less slack.
    const bool is_old = keep_ && current_->generation().start < goal_.time - *keep_;
    return current_->later_bytes() + pieces * piece_cost_bytes >
           2 * snapshot_bytes + (is_old ? 0 : tuning.generation_slack_bytes);
}

Result<bool> Replicator::ship_piece(Shipper& shipper) {
    const bool had_snapshot = shipper.newest().has_value();
    const std::uint64_t size_bytes = SF_TRY(shipper.ship_next(goal_));
    shipped_bytes_ += size_bytes;
    if (!had_snapshot && shipper.newest()) prune_due_ = {};
    return size_bytes > 0;
}

Result<void> Replicator::write_head() {
    if (!current_->newest()) return {};
    const Head head{current_->generation(), *current_->newest()};
    // The head of another timeline stays until this one ships something.
    const bool is_of_other = head_ && head_->generation.timeline != head.generation.timeline;
    if (head == head_ ||
        (is_of_other && shipped_bytes_ == 0 && head.piece.last <= head_->piece.last)) {
        return {};
    }
    const std::unique_ptr<Upload> upload = SF_TRY(place_.upload(original_));
    const std::string text = encode_head(head);
    SF_TRY(upload->write(Offset{0}, text));
    SF_TRY(upload->finish(head_name));
    shipped_bytes_ += text.size();
    head_ = head;
    return {};
}

Result<bool> Replicator::ship_commits() {
    if (!has_set_out_ && SF_TRY(is_survey_due())) SF_TRY(survey());
    has_set_out_ = true;
    const bool was_in_gap = current_->is_in_gap();
    const bool has_shipped = SF_TRY(ship_piece(*current_));
    const bool has_missed =
        has_shipped && !was_in_gap &&
        (current_->is_in_gap() || current_->last()->moments == Moments::after_gap);
    if (has_missed && live_.clock().now() >= gap_warning_due_) {
        warn(
            "retention has freed records before they were shipped, so some moments cannot be "
            "restored; this is said at most once an hour");
        gap_warning_due_ = live_.clock().now() + 1h;
    }
    SF_TRY(write_head());
    has_reached_goal_ = !has_shipped && !current_->is_in_gap();
    return has_shipped;
}

Result<bool> Replicator::despite_compaction(Result<bool> (Replicator::*step)()) {
    const std::shared_ptr<Log> log = log_;
    Result<bool> done = (this->*step)();
    if (done) return done;
    // Nothing is known of the place after a failure.
    survey_due_ = {};
    has_set_out_ = false;
    // Compaction cuts the old file short, which makes anything fail that still reads it.
    return SF_TRY(live_.refresh()) != log ? false : done;
}

Result<bool> Replicator::ship_next() {
    return has_reached_goal_ ? false : despite_compaction(&Replicator::ship_commits);
}

Result<bool> Replicator::advance_snapshot() {
    const Result<bool> shipped = ship_piece(*next_);
    if (!shipped && shipped.error().code == ErrorCode::damaged && SF_TRY(live_.refresh()) == log_) {
        // The present generation got those bytes while they were sound, so it goes on.
        live_.monitor().report(LogLevel::error, "no snapshot is taken: " + shipped.error().message);
        has_met_damage_ = true;
        next_.reset();
        return true;
    }
    if (!SF_TRY(shipped)) return false;
    if (next_->newest()) {
        current_ = std::exchange(next_, std::nullopt);
        SF_TRY(write_head());
    }
    return true;
}

Result<bool> Replicator::take_chore_step() {
    if (next_) return advance_snapshot();
    if (pruner_.has_work()) return pruner_.step().map([] { return true; });
    if (!keep_ || live_.clock().now() < prune_due_) return false;
    SF_TRY(write_head());
    const Timestamp now = live_.clock().wall();
    const bool may_find_more = SF_TRY(pruner_.plan(
        now - *keep_, now - log_->tuning().generation_handover, current_->generation()));
    const auto period = std::clamp<std::chrono::milliseconds>(*keep_ / 2, 1s, survey_period);
    prune_due_ = may_find_more ? live_.clock().now() + period : Instant::max();
    return pruner_.has_work();
}

Result<bool> Replicator::do_chore() {
    if (!has_reached_goal_ || live_.clock().now() < chores_not_before_) return false;
    Result<bool> done = despite_compaction(&Replicator::take_chore_step);
    if (done) return done;
    chores_not_before_ = live_.clock().now() + failed_chore_pause;
    prune_due_ = {};
    return done;
}

Instant Replicator::chore_due() const {
    if (next_ || pruner_.has_work()) return chores_not_before_;
    return keep_ ? std::max(prune_due_, chores_not_before_) : Instant::max();
}

ReplicaStatus Replicator::status() const {
    ReplicaStatus status{.shipped_bytes = shipped_bytes_};
    if (head_ && head_->generation.timeline == log_->header().id)
        status.restorable = head_->piece.last;
    const Offset shipped = has_reached_goal_ ? goal_.end.offset
                           : current_        ? current_->end()
                                             : first_frame_offset;
    status.behind_bytes = excess(to_bytes(log_->end()), to_bytes(shipped));
    return status;
}

}  // namespace streamfile::detail
