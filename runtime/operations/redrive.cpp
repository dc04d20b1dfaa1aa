#include "runtime/operations/redrive.hpp"

#include "engine/store/handle.hpp"
#include "engine/threads/interruption.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"
#include "runtime/delivery/owned_record.hpp"
#include "runtime/delivery/retry_headers.hpp"
#include "runtime/persistence/key_reader.hpp"
#include "runtime/persistence/lineage.hpp"
#include "runtime/persistence/stored_subscription.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <map>

namespace streamfile {
namespace {

using namespace detail;
using Route = Redriven::Route;

constexpr std::size_t bytes_between_reports = std::size_t{1} << 20;

Result<RangeSet> decode_done(const Handle& handle, std::string_view key,
                             const std::optional<std::string>& value) {
    if (!value) return RangeSet{};
    if (std::optional<RangeSet> done = decode_redriven(*value)) return *std::move(done);
    return fail(
        ErrorCode::damaged,
        "{}: the note of what was redriven from {} is malformed, or from a newer streamfile",
        handle.path().native(), quoted(key));
}

Result<std::vector<std::string>> dead_letter_keys(const Handle& handle) {
    const std::string prefix = entry_name(Space::exempt);
    std::vector<std::string> keys;
    SF_TRY(handle.for_each_entry(prefix, [&](std::string_view name, std::string_view /*value*/) {
        keys.emplace_back(name.substr(prefix.size()));
    }));
    return keys;
}

tl::unexpected<Error> no_dead_letters(const Handle& handle, std::string_view key) {
    const std::vector<std::string> keys = SF_TRY(dead_letter_keys(handle));
    return fail(ErrorCode::not_found, "key {} of {} has no dead letters; {}", quoted(key),
                handle.path().native(),
                keys.empty() ? "nor has any other"
                             : "they have gone to " + fmt::to_string(fmt::join(keys, ", ")));
}

void count(std::vector<Route>& routes, std::string_view key, std::string_view subscription,
           std::uint64_t letters) {
    using Name = std::pair<std::string_view, std::string_view>;
    const auto name_of = [](const Route& route) { return Name{route.key, route.subscription}; };
    auto route = std::ranges::lower_bound(routes, Name{key, subscription}, {}, name_of);
    if (route == routes.end() || name_of(*route) != Name{key, subscription}) {
        route = routes.insert(route, {std::string{key}, std::string{subscription}});
    }
    route->letters += letters;
}

/// Returns the sequences that a redrive is to leave out: those that are in none of `ranges`. An
/// empty `ranges` selects all that the key holds, and leaves out only those below its floor.
Result<RangeSet> unselected(std::vector<SequenceRange> ranges, std::string_view key,
                            KeyRange held) {
    if (ranges.empty()) return RangeSet{held.floor};
    std::ranges::sort(ranges, {}, &SequenceRange::first);
    RangeSet left_out;
    Sequence next = 1;
    for (const auto [first, last] : ranges) {
        if (first == 0 || first > last) {
            return fail(ErrorCode::invalid_argument,
                        "{} to {} is not a range of sequences, which count up from 1", first, last);
        }
        if (first >= held.next) {
            return fail(ErrorCode::invalid_argument, "key {} has no sequence {}: its last is {}",
                        quoted(key), first, held.next - 1);
        }
        left_out.add(next, first);
        next = std::max(next, std::min(last, held.next - 1) + 1);
    }
    left_out.add(next, held.next);
    return left_out;
}

/// What all the commits of one redrive share.
struct Job {
    Store& store;
    std::string_view key;
    const RedriveOptions& options;
    std::size_t commit_bytes = 0;
    RangeSet unselected;
    /// The key's next sequence when the redrive began. Dead letters from here on are left for
    /// another redrive. So a message that this redrive sends, and that fails again, is not sent in
    /// a loop.
    Sequence end = 0;
};

/// One commit of a redrive: copies of as many dead letters as fit, and the entry which notes that
/// they were sent.
class Round {
public:
    Round(const Job& job, Sequence first, Redriven so_far)
        : job_(job),
          handle_(Access::handle(job.store)),
          cursor_(first),
          result_(std::move(so_far)) {}

    /// Gathers the copies and commits them. Returns false, having committed nothing, if another
    /// redrive of the key committed first. The caller then repeats the round.
    Result<bool> run() {
        SF_TRY(handle_.refresh());
        const std::string name = redrive_entry_name(job_.key);
        const std::optional<std::string> stored = SF_TRY(handle_.entry(name));
        const RangeSet done_before = SF_TRY(decode_done(handle_, job_.key, stored));
        done_ = done_before;
        if (!job_.options.again) skipped_ = done_before;
        skipped_.add(job_.unselected);

        const Sequence first = cursor_;
        SF_TRY(gather());
        result_.done_before +=
            job_.unselected.count_missing(first, cursor_) - skipped_.count_missing(first, cursor_);

        const std::string kept = entry_name(Space::exempt, job_.key);
        if (!SF_TRY(handle_.entry(kept)) && result_.sent.empty()) {
            if (!result_.stranded.empty() || !result_.damage.empty()) return true;
            return no_dead_letters(handle_, job_.key);
        }
        if (job_.options.dry_run || (commit_.empty() && done_ == done_before)) return true;
        done_.add(1, SF_TRY(handle_.range(job_.key)).floor);
        commit_.require(name, stored);
        commit_.set(name, encode_redriven(done_));
        commit_.set(kept, {});
        const Result<Committed> committed = handle_.commit(commit_, Durability::durable);
        if (committed) return true;
        if (committed.error().code == ErrorCode::conflict) {
            // The commit that this one conflicts with may still be in this handle's backlog, where
            // `Handle::entry` cannot see it. So have the backlog written before looking at the
            // entry.
            SF_TRY(handle_.drain());
            if (SF_TRY(handle_.entry(name)) != stored) return false;
        }
        return tl::unexpected(committed.error());
    }

    /// Where the next round starts.
    [[nodiscard]] Sequence cursor() const { return cursor_; }
    [[nodiscard]] const Redriven& result() const { return result_; }

private:
    Result<void> gather() {
        // Only durable letters are read. A power cut could lose a letter that was not synced. Its
        // sequence could then be given to another record, which would wrongly count as sent.
        Reader reader =
            SF_TRY(job_.store.read(job_.key, Position::sequence(cursor_), {Durability::durable}));
        while (true) {
            const Sequence wanted = std::min(skipped_.next_missing(cursor_), job_.end);
            if (wanted - cursor_ > max_skipped_records) {
                SF_TRY(reader.seek(Position::sequence(cursor_ = wanted)));
            }
            // Read even when no wanted record is left, because that is how the reader reports
            // damage at the end of the key.
            const Result<std::optional<Record>> record = reader.next();
            if (!record) {
                if (!is_loss(record.error())) return tl::unexpected(record.error());
                note_loss(record.error(), reader.loss());
                continue;
            }
            if (!*record || (*record)->sequence >= job_.end) break;
            cursor_ = (*record)->sequence;
            if (!skipped_.contains(cursor_) && !SF_TRY(take(**record))) return {};
            ++cursor_;
            report_progress(size_bytes(**record));
            SF_TRY(check_interruption());
        }
        cursor_ = job_.end;
        return {};
    }

    void note_loss(const Error& error, const Loss& loss) {
        if (loss.key.empty()) return result_.damage.push_back(error.message);
        cursor_ = std::min(loss.last + 1, job_.end);
        const std::uint64_t missed = skipped_.count_missing(loss.first, cursor_);
        if (missed == 0) return;
        if (error.code == ErrorCode::damaged) return result_.damage.push_back(error.message);
        result_.freed += missed;
        done_.add(loss.first, cursor_);
    }

    /// Adds a copy of a dead letter to the commit, or counts the record as one that is not sent.
    /// Returns false if the commit is full, so that the record must wait for the next round.
    Result<bool> take(const Record& record) {
        const std::optional<Lineage> letter = lineage_of(record);
        if (!letter || letter->kind != Lineage::Kind::dead_letter) {
            ++result_.other_records;
            done_.add(record.sequence);
            return true;
        }
        const std::optional<std::string>& to = job_.options.to;
        if (!to && !SF_TRY(can_go_back(*letter))) {
            count(result_.stranded, letter->source.key, letter->sender_name, 1);
            return true;
        }
        const std::string_view key = to ? *to : letter->source.key;
        const Headers headers = redriven_headers(record.headers);
        const NewRecord copy{key, record.payload, headers, record.partition_key};
        const PendingRecord checked = pending(copy);
        if (const Result<void> fits =
                handle_.check_limits({.purpose = Purpose::settlement, .records = {&checked, 1}});
            !fits) {
            return fail(fits.error().code, "dead letter {} cannot be sent, so leave it out: {}",
                        record.sequence, fits.error().message);
        }
        if (!job_.options.dry_run) {
            if (!commit_.empty() && commit_.size_bytes() + size_bytes(record) > job_.commit_bytes) {
                return false;
            }
            const auto kind = to ? Lineage::Kind::open_copy : Lineage::Kind::addressed_copy;
            commit_.add(
                copy,
                encode(Lineage{kind, letter->sender, letter->sender_name, 0, letter->first, {}}));
        }
        count(result_.sent, key, to ? std::string_view{} : letter->sender_name, 1);
        done_.add(record.sequence);
        return true;
    }

    /// Whether a copy of the dead letter, if appended now, would be delivered to the subscription
    /// that gave the message up.
    Result<bool> can_go_back(const Lineage& letter) {
        const std::string_view key = letter.source.key;
        const auto [known, is_new] =
            reachable_.try_emplace({letter.sender, std::string{key}}, false);
        if (!is_new) return known->second;
        const auto stored = SF_TRY(StoredSubscription::find(handle_, letter.sender_name));
        if (!stored || stored->entry.id != letter.sender || !stored->filter.matches(key))
            return false;
        known->second = SF_TRY(stored->load_position(key)).position.settled.end() <=
                        SF_TRY(handle_.range(key)).next;
        return known->second;
    }

    void report_progress(std::size_t read_bytes) {
        unreported_bytes_ += read_bytes;
        if (!job_.options.progress || unreported_bytes_ < bytes_between_reports) return;
        unreported_bytes_ = 0;
        job_.options.progress(job_.unselected.count_missing(1, cursor_),
                              job_.unselected.count_missing(1, job_.end));
    }

    const Job& job_;
    Handle& handle_;
    Sequence cursor_;
    Redriven result_;
    /// The sequences that this round ignores: those that are not selected and, unless
    /// `RedriveOptions::again` is set, those that the redrive entry already lists as done.
    RangeSet skipped_;
    /// The sequences that the redrive entry will list after this round.
    RangeSet done_;
    /// Caches the answers of `can_go_back`.
    std::map<std::pair<SubscriptionId, std::string>, bool> reachable_;
    Commit commit_{Purpose::settlement};
    std::size_t unreported_bytes_ = 0;
};

tl::unexpected<Error> error_with_progress(const Error& error, const Redriven& so_far,
                                          Sequence next) {
    std::uint64_t letters = 0;
    for (const Route& route : so_far.sent) letters += route.letters;
    if (letters == 0) return tl::unexpected(error);
    return fail(error.code, "{} ({} sent so far; another redrive sends the rest, from sequence {})",
                error.message, letters, next);
}

}  // namespace

Result<std::vector<DeadLetterInfo>> dead_letters(const Store& store) {
    Handle& handle = Access::handle(store);
    SF_TRY(handle.refresh());
    std::vector<DeadLetterInfo> found;
    for (const std::string& key : SF_TRY(dead_letter_keys(handle))) {
        const RangeSet done =
            SF_TRY(decode_done(handle, key, SF_TRY(handle.entry(redrive_entry_name(key)))));
        const KeyRange held = SF_TRY(handle.range(key));
        found.push_back({key, held.next - held.floor, done.count_missing(held.floor, held.next)});
    }
    return found;
}

Result<Redriven> redrive(Store& store, std::string_view key, const RedriveOptions& options) {
    // Leave room in each commit for the entry that notes what was sent.
    return redrive_in_commits(store, key, options, limits::commit_bytes - (std::size_t{16} << 20));
}

Result<Redriven> detail::redrive_in_commits(Store& store, std::string_view key,
                                            const RedriveOptions& options,
                                            std::size_t commit_bytes) {
    SF_TRY(check_name("key", key));
    if (options.to) SF_TRY(check_name("key", *options.to));
    if (options.to == key) {
        return fail(ErrorCode::invalid_argument, "cannot redrive key {} to itself", quoted(key));
    }
    Handle& handle = Access::handle(store);
    if (!options.dry_run) SF_TRY(handle.writer());
    SF_TRY(handle.refresh());
    const KeyRange held = SF_TRY(handle.range(key));
    if (held.next == 1) return no_dead_letters(handle, key);

    const Job job{
        store,    key, options, commit_bytes, SF_TRY(unselected(options.sequences, key, held)),
        held.next};
    Redriven result;
    for (Sequence next = job.unselected.base(); next < job.end;) {
        Round round{job, next, result};
        const Result<bool> is_done = round.run();
        if (!is_done) return error_with_progress(is_done.error(), result, next);
        if (!*is_done) continue;
        next = round.cursor();
        result = round.result();
    }
    if (handle.lost_entries() > 0) {
        result.damage.push_back(fmt::format(
            "damage to {} has taken changes to stored state, perhaps the note of an earlier "
            "redrive, whose letters then go twice",
            handle.path().native()));
    }
    return result;
}

}  // namespace streamfile
