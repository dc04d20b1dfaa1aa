#include <streamfile/operations.hpp>

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/operations/subscription_change.hpp"
#include "runtime/persistence/key_reader.hpp"
#include "runtime/persistence/lag.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile {
namespace {

using namespace detail;

/// One commit moves the subscription in this many keys, and looks at this many waits.
constexpr std::size_t keys_per_step = 2048;
constexpr std::size_t waits_per_move_step = 65'536;

/// The keys of a pattern differ in what they hold, so there a sequence is moved to what each has.
Result<Place> find_target(Handle& handle, std::string_view key, Position position,
                          bool is_pattern) {
    const Place place = SF_TRY(handle.resolve(key, position));
    const Sequence target = place.next;
    const KeyRange held = SF_TRY(handle.range(key));
    // If the caller named no particular sequence, go no lower than the floor, which retention may
    // have raised since `resolve` returned.
    if (position.kind() != Position::Kind::sequence || is_pattern) {
        return Place{std::clamp(target, held.floor, held.next), place.not_before};
    }
    if (target < held.floor) {
        return fail(ErrorCode::freed,
                    "retention has freed sequence {} of key {}; its beginning is now {}", target,
                    quoted(key), held.floor);
    }
    if (target > held.next) {
        return fail(ErrorCode::invalid_argument,
                    "sequence {} is past the end of key {}, whose next record will be {}", target,
                    quoted(key), held.next);
    }
    return place;
}

/// Whether a seek to `target` passes over the messages that wait before it. `open` is the first
/// unsettled message that does not wait. A rewind never passes over any, even where it cannot go
/// back: in a key whose older records are freed, or in a key of a pattern that has had no record
/// since the time.
bool passes_over_waits(Position position, Sequence open, Sequence target, Sequence floor,
                       bool is_pattern) {
    if (target < open) return false;
    if (position.kind() == Position::Kind::end) return true;
    return target > floor &&
           (target > open || !is_pattern || position.kind() == Position::Kind::sequence);
}

/// Whether the message in the record at `sequence` will be delivered again after a seek to
/// `target`.
Result<bool> comes_again(KeyReader& reader, std::string_view key, Sequence sequence,
                         Sequence target) {
    const Result<Record> record = reader.read(key, sequence);
    if (!record) {
        // A lost record counts as coming again: the subscription will report the loss when it reads
        // this far.
        if (is_loss(record.error())) return true;
        return tl::unexpected(record.error());
    }
    // An ordinary record is simply read again. But a retry copy that was addressed to this
    // subscription becomes spent in the seek, and will be skipped. Its message then comes again
    // only if the seek goes back far enough to read the original record.
    const std::optional<Lineage> lineage = lineage_of(*record);
    return !lineage || lineage->kind != Lineage::Kind::addressed_copy ||
           (lineage->first.key == key && lineage->first.sequence >= target);
}

/// Moves a subscription, one whole key after the other.
class Mover {
public:
    Mover(const Store& store, SubscriptionChange& change, Position position)
        : change_(change), handle_(Access::handle(store)), position_(position), reader_(store) {}

    Result<Moved> move() {
        progress_.moved.key = change_.subscription().entry.key;
        // A step over very many waits would lose to each commit of a busy app.
        if (change_.is_running() &&
            SF_TRY(count_waiting(change_.subscription())) > waits_per_move_step) {
            SF_TRY(change_.step([&](SubscriptionEdit& edit) -> Result<void> {
                progress_.was_paused = std::exchange(edit.entry().is_paused, true);
                edit.mark_changed();
                return {};
            }));
        }
        end_ = BlockWalk{SF_TRY(handle_.live()), {}}.end();
        SF_TRY(for_each_key(handle_, change_.subscription().filter,
                            [&](std::string_view key, KeyRange) -> Result<void> {
                                if (keys_.size() == keys_per_step) SF_TRY(move_keys(false));
                                keys_.emplace_back(key);
                                return {};
                            }));
        SF_TRY(move_keys(true));
        return progress_.moved;
    }

private:
    /// How far the commits so far have come.
    struct Progress {
        Moved moved;
        /// Whether the subscription was paused before the move.
        std::optional<bool> was_paused;
        /// The index in `keys_`.
        std::size_t key = 0;
        /// Once the position in that key has moved, the first sequence whose wait is yet to be
        /// looked at, and otherwise 0.
        Sequence next_wait = 0;
        Sequence target = 0;
        bool passes_over_waits = false;
    };

    Result<void> move_keys(bool are_last) {
        do {
            Progress next;
            SF_TRY(change_.step([&](SubscriptionEdit& edit) {
                next = progress_;
                return step(edit, next, are_last);
            }));
            progress_ = std::move(next);
        } while (progress_.key < keys_.size());
        keys_.clear();
        progress_.key = 0;
        return {};
    }

    Result<void> step(SubscriptionEdit& edit, Progress& progress, bool are_last_keys) {
        for (std::size_t budget = waits_per_move_step; budget > 0 && progress.key < keys_.size();) {
            if (progress.next_wait == 0) SF_TRY(move_position(edit, progress));
            budget -= SF_TRY(cancel_waits(edit, progress, budget));
        }
        const bool is_done = are_last_keys && progress.key == keys_.size();
        SubscriptionEntry& entry = edit.entry();
        if (entry.pattern) {
            // Records anywhere in the file may be unsettled now, so the search has to start over.
            entry.pattern->place = is_done && position_ == Position::end() ? end_ : WalkPlace{};
            // Only a time also applies to the keys that appear later.
            const bool is_time = position_.kind() == Position::Kind::time;
            if (is_done) entry.pattern->start = is_time ? position_ : Position::beginning();
        }
        edit.mark_changed();
        if (handle_.format() == Format::one) return {};
        ++entry.moves;
        // A later step would otherwise cancel the retries of messages that have come again.
        progress.was_paused = progress.was_paused.value_or(entry.is_paused);
        entry.is_paused = progress.was_paused == true || (!is_done && change_.is_running());
        // The members discard what they have read, and so have to lose their claims.
        Claims& claims = *SF_TRY(edit.claims());
        for (const auto& [member, claim] : claims.all()) claims.change(member).keys.clear();
        return {};
    }

    Result<void> move_position(SubscriptionEdit& edit, Progress& progress) {
        const std::string& key = keys_[progress.key];
        const bool is_pattern = edit.entry().pattern.has_value();
        const Place place = SF_TRY(find_target(handle_, key, position_, is_pattern));
        const Sequence from = SF_TRY(edit.reached(key));
        progress.target = place.next;
        progress.passes_over_waits =
            passes_over_waits(position_, SF_TRY(edit.first_not_waiting(key)), place.next,
                              SF_TRY(handle_.range(key)).floor, is_pattern);
        progress.next_wait = 1;
        Moved& moved = progress.moved;
        if (!is_pattern) moved = {moved.key, from, progress.target};
        ++moved.keys;
        moved.cancelled_retries += SF_TRY(edit.move(key, place, !progress.passes_over_waits));
        return {};
    }

    /// Looks at up to `most` waits of the key, and returns at how many.
    Result<std::size_t> cancel_waits(SubscriptionEdit& edit, Progress& progress, std::size_t most) {
        const std::string& key = keys_[progress.key];
        std::vector<Wait> waits;
        SF_TRY(edit.scan_waits(key, {progress.next_wait, max_number}, [&](const Wait& wait) {
            waits.push_back(wait);
            return waits.size() < most;
        }));
        for (const Wait& wait : waits) {
            const bool is_cancelled =
                wait.sequence < progress.target
                    ? progress.passes_over_waits
                    : wait.kind == Wait::Kind::copy &&
                          SF_TRY(comes_again(reader_, key, wait.sequence, progress.target));
            if (!is_cancelled) continue;
            SF_TRY(edit.end_wait(key, wait.sequence));
            ++progress.moved.cancelled_retries;
        }
        progress.next_wait = waits.size() < most ? 0 : waits.back().sequence + 1;
        if (progress.next_wait == 0) ++progress.key;
        return waits.size();
    }

    SubscriptionChange& change_;
    Handle& handle_;
    const Position position_;
    KeyReader reader_;
    /// Where the file ended before the first commit.
    WalkPlace end_;
    /// The next keys to move in.
    std::vector<std::string> keys_;
    Progress progress_;
};

}  // namespace

Result<Moved> seek(Store& store, std::string_view subscription, Position position) {
    SubscriptionChange change = SF_TRY(SubscriptionChange::begin(store, subscription));
    return Mover{store, change, position}.move();
}

}  // namespace streamfile
