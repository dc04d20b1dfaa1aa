#include "runtime/file_broker/members/member_search.hpp"

#include "runtime/persistence/aside.hpp"

namespace streamfile::detail {
namespace {

/// The search goes no further while this many runs of messages are known and not settled.
constexpr std::size_t most_known_runs = std::size_t{1} << 20;
/// One call of `find_more` looks at no more keys or blocks than this.
constexpr std::size_t most_stretches = 4096;
/// A search that is far behind the stored place starts again from there. It may lag by this much,
/// and by more for each run of messages that it would have to find again.
constexpr std::uint64_t least_lag_bytes = std::uint64_t{64} << 10;
constexpr std::uint64_t lag_bytes_per_run = 256;

LaneId lane_of_partition(std::string_view partition_key) {
    if (partition_key.empty()) return LaneId::none;
    return static_cast<LaneId>(static_cast<std::uint32_t>(checksum(partition_key)) | 2U);
}

}  // namespace

MemberSearch::MemberSearch(SharedFile& file, const Settings& settings, Ledger& ledger)
    : file_(file),
      settings_(settings),
      ledger_(ledger),
      ordering_(settings.lane_ordering()),
      candidates_(ordering_ != Ordering::per_partition),
      reader_(file.store()) {}

Result<std::unique_ptr<MemberSearch>> MemberSearch::start(SharedFile& file,
                                                          const Settings& settings,
                                                          Ledger& ledger) {
    auto search = std::make_unique<MemberSearch>(file, settings, ledger);
    SF_TRY(ledger.inspect([&](SubscriptionEdit& edit) -> Result<void> {
        search->woken_count_ = SF_TRY(WokenLog::load(edit.subscription())).count;
        search->wait_edits_ = edit.entry().wait_edits;
        if (edit.entry().pattern) {
            search->search_.emplace(SF_TRY(file.handle().live()), edit.subscription());
        }
        return {};
    }));
    // The state that the search sees must be no older than that count.
    SF_TRY(ledger.catch_up());
    return search;
}

Result<bool> MemberSearch::find_more(std::size_t count) {
    for (std::size_t stretches = 0; count > 0 && stretches < most_stretches; ++stretches) {
        if (candidates_.run_count() >= most_known_runs) return false;
        if (found_.sequences.first >= found_.sequences.end && !SF_TRY(find_stretch())) return false;
        count = excess(count, SF_TRY(ledger_.inspect([&](SubscriptionEdit& edit) {
                           return add(edit, found_, count);
                       })));
    }
    return true;
}

Result<bool> MemberSearch::find_stretch() {
    if (!search_) {
        const Sequence end = SF_TRY(file_.handle().range(settings_.key)).next;
        if (end <= found_.sequences.end) return false;
        found_ = {settings_.key, {found_.sequences.end, end}};
        return true;
    }
    const std::optional<PatternSearch::Found> found = SF_TRY(search_->next());
    // Only the rows still tell of messages that another member has found and moved aside.
    const bool has_met_gap = search_->take_gap();
    if (found) {
        SF_TRY(ledger_.inspect([&](SubscriptionEdit& edit) -> Result<void> {
            const SubscriptionEdit::Key& key = *SF_TRY(edit.key(found->key));
            const Sequence limit = key.position.delivery_limit;
            // Records before a block may be freed, and then are aside or are to be reported as
            // lost.
            found_ = {
                std::string{found->key},
                {found->is_block ? std::min({found->first, limit, candidates_.end_in(found->key)})
                                 : 0,
                 found->end == 0 ? limit : found->end}};
            // Retention holds all of a key in which the subscription has no pin.
            if (found->end <= std::max(key.position.settled.base(), limit) && key.stored.pin != 0) {
                return {};
            }
            return ledger_.note_reading(edit, found->key, Journal::Found{found->end});
        }));
    }
    ledger_.set_place(search_->place(), !found);
    if (has_met_gap) search_->restart_rows();
    return found || has_met_gap;
}

Result<std::size_t> MemberSearch::add(SubscriptionEdit& edit, KeyRun& run, std::size_t count) {
    const RangeSet& settled = SF_TRY(edit.key(run.key))->position.settled;
    Sequences& left = run.sequences;
    std::size_t added = 0;
    while (added < count && (left.first = settled.next_missing(left.first)) < left.end) {
        KeyRun next{run.key, left,
                    ordering_ == Ordering::per_key ? LaneId::whole_key : LaneId::none};
        if (ordering_ == Ordering::per_partition) {
            next.lane = SF_TRY(partition_lane_of(edit, run.key, next.sequences));
        }
        candidates_.add(next);
        added += next.sequences.end - left.first;
        left.first = next.sequences.end;
    }
    return added;
}

Result<LaneId> MemberSearch::partition_lane_of(SubscriptionEdit& edit, std::string_view key,
                                               Sequences& sequences) {
    const Sequence end = std::exchange(sequences.end, sequences.first + 1);
    const Result<Record> record = reader_.read(key, sequences.first);
    if (record) return lane_of_partition(record->partition_key);
    if (!is_loss(record.error())) return tl::unexpected(record.error());
    // Another member may have moved the record aside. This error makes the ledger catch up.
    const auto stored = SF_TRY(StoredSubscription::find(edit.handle(), edit.subscription().name));
    if (stored && stored->entry.serial > edit.entry().serial) {
        return fail(ErrorCode::damaged, "{}", record.error().message);
    }
    if (SF_TRY(edit.find_wait(key, sequences.first)).value_or(Wait{}).aside_bytes > 0) {
        const Result<OwnedRecord> aside = read_aside(edit.subscription(), key, sequences.first);
        if (aside) return lane_of_partition(aside->view().partition_key);
        if (!is_loss(aside.error())) return tl::unexpected(aside.error());
    }
    // Whoever claims these reports the loss.
    if (SF_TRY(edit.key(key))->waits.aside_count == 0 && !reader_.loss().key.empty()) {
        sequences.end = std::clamp(reader_.loss().last + 1, sequences.end, end);
    }
    return LaneId::none;
}

Result<bool> MemberSearch::take_in_woken(SubscriptionEdit& edit) {
    const SubscriptionEntry& entry = edit.entry();
    // Lanes that wait are not looked at until they are due, which an operator may have changed.
    is_outdated_ |= entry.wait_edits != wait_edits_;
    if (search_ && entry.pattern) {
        const WalkPlace own = search_->place();
        const std::uint64_t lag = least_lag_bytes + lag_bytes_per_run * candidates_.run_count();
        is_outdated_ |=
            own.salt == entry.pattern->place.salt && own.frame + lag < entry.pattern->place.frame;
    }
    WokenLog log = SF_TRY(WokenLog::load(edit.subscription()));
    // In an older state than the log's, the woken messages would still be settled.
    if (log.count != woken_count_ &&
        SF_TRY(has_entry_changed(edit.handle(), edit.subscription().name, edit.value()))) {
        return fail(ErrorCode::conflict, "another member has changed the subscription");
    }
    const std::uint64_t unseen = log.count - woken_count_;
    if (unseen > log.runs.size()) {
        is_outdated_ = true;
        return ordering_ != Ordering::per_partition;
    }
    for (KeyRun& run : std::span{log.runs}.last(unseen)) SF_TRY(add_woken(edit, run));
    woken_count_ = log.count;
    return true;
}

Result<void> MemberSearch::add_woken(SubscriptionEdit& edit, KeyRun run) {
    if (ordering_ != Ordering::none) {
        // They must not overtake earlier messages that the search has yet to find. So leave to it
        // what no search has come to, and add all that lies before the rest.
        Sequences& left = run.sequences;
        left.end = std::min(left.end, search_ ? SF_TRY(edit.key(run.key))->position.delivery_limit
                                              : found_.sequences.first);
        if (left.first >= left.end) return {};
        if (search_) left.first = std::min(left.first, candidates_.end_in(run.key));
    }
    SF_TRY(add(edit, run, SIZE_MAX));
    return {};
}

}  // namespace streamfile::detail
