#include "runtime/file_broker/ledger/ledger.hpp"
#include "runtime/file_broker/ledger/takeover.hpp"
#include "runtime/persistence/aside.hpp"

namespace streamfile::detail {
namespace {

/// Each commit sets the delivery limit some way ahead of the reader. That lead is `lead_factor`
/// times the number of records read since the last commit, kept between `min_lead` and `max_lead`.
/// So a quick handler seldom waits for the limit to be raised, and a slow one leaves few suspects
/// after a crash.
constexpr Sequence lead_factor = 4;
constexpr Sequence min_lead = 8;
constexpr Sequence max_lead = 4096;

}  // namespace

Result<void> Ledger::open(const Work& start) {
    SF_TRY(file_.handle().refresh());
    return commit([&](SubscriptionEdit& edit, Commit& commit) SF_UNCHECKED -> Result<void> {
        id_ = edit.entry().id;
        edit.mark_changed();
        cursor_ = stored_cursor_ = edit.entry().position.settled.base();
        return start(edit, commit);
    });
}

Result<SubscriptionEdit*> Ledger::current() {
    if (edit_) [[likely]]
        return &*edit_;
    SubscriptionEdit edit =
        SF_TRY(load(SF_TRY(file_.handle().entry(subscription_entry_name(status_.name())))));
    if (!is_open_) return &edit_.emplace(std::move(edit));
    if (!edit.entry().pattern) SF_TRY(edit.key(edit.entry().key));
    edit.seeks() = committed_.seeks;
    const bool is_news = edit.value() != committed_.value;
    if (is_news) SF_TRY(heed_change(edit));
    note_stored(edit);
    {
        const Lock lock{mutex_};
        for (const Journal& journal : sealed_) SF_TRY(journal.post_reading(edit));
        SF_TRY(open_.post_reading(edit));
    }
    return &edit_.emplace(std::move(edit));
}

Result<SubscriptionEdit> Ledger::load(std::optional<std::string> value) {
    Handle& handle = file_.handle();
    const auto taken_over = [] {
        return fail(ErrorCode::conflict,
                    "another process has taken it over, which can happen when the file's .lock is "
                    "deleted while in use");
    };
    if (!value && is_open_) return taken_over();
    StoredSubscription stored =
        SF_TRY(value ? StoredSubscription::decode(handle, status_.name(), *value)
                     : new_subscription(file_, status_.name(), settings_));
    const SubscriptionEntry& entry = stored.entry;
    if (is_open_ && value != committed_.value &&
        (entry.id != id_ || entry.owner != committed_.owner || entry.serial <= committed_.serial)) {
        return taken_over();
    }
    return SubscriptionEdit::load(std::move(stored), std::move(value), clock_);
}

Result<void> Ledger::heed_change(SubscriptionEdit& edit) {
    const SubscriptionEntry& entry = edit.entry();
    const bool has_lost_claim =
        member_ && committed_.has_claim && !SF_TRY(edit.claims())->all().contains(*member_);
    const bool is_moved = entry.moves != committed_.moves;
    const bool has_wait_edits = entry.wait_edits != committed_.wait_edits;
    if (is_moved || has_wait_edits) payloads_.clear();
    if (has_lost_claim) committed_.has_claim = false;
    if (is_moved) edit.seeks().clear();

    const Lock lock{mutex_};
    if (is_moved || has_lost_claim) {
        is_void_ = true;
        sealed_.clear();
        open_ = {};
        charged_.clear();
        is_full_ = false;
        suspect_until_ = 0;
        // A clean stop has to be stored all the same.
        if (is_closed_) sealed_.emplace_back();
    }
    if (has_wait_edits) has_wait_edits_ = true;
    if (is_void_ || has_wait_edits || is_paused_.exchange(entry.is_paused) != entry.is_paused) {
        is_paused_ = entry.is_paused;
        hooks_.on_news();
    }
    return {};
}

void Ledger::note_stored(SubscriptionEdit& edit) {
    const SubscriptionEntry& entry = edit.entry();
    committed_ = {edit.value(),     entry.serial, entry.owner_or_writer(), entry.moves,
                  entry.wait_edits, edit.seeks(), committed_.has_claim};
    clock_ = edit.waiting().clock();
    committed_delivery_limit_ =
        entry.pattern || member_ ? max_number : entry.position.delivery_limit;

    const Lock lock{mutex_};
    is_paused_ = entry.is_paused;
    waiting_count_ = edit.waiting().summary().count;
    const Instant due = edit.waiting().next_deadline();
    if (due < std::exchange(next_due_, due)) hooks_.on_news();
    idle_mark_.reset();
    if (waiting_count_ > 0 || !edit.seeks().empty()) return;
    if (!entry.pattern) {
        idle_mark_ = entry.position.settled.base();
    } else if (member_ || !edit.has_keys_in_memory()) {
        idle_mark_ = entry.serial;
    }
}

Result<void> Ledger::catch_up() {
    const Lock turn{file_.commit_mutex()};
    SF_TRY(drop_if_outdated());
    const Lock lock{state_mutex_};
    SF_TRY(current());
    return {};
}

Result<void> Ledger::drop_if_outdated() {
    const Lock lock{state_mutex_};
    if (SF_TRY(has_entry_changed(file_.handle(), status_.name(), committed_.value))) edit_.reset();
    return {};
}

Result<StoredSubscription> Ledger::start_over() {
    const Lock turn{file_.commit_mutex()};
    {
        const Lock lock{mutex_};
        seal();
    }
    // The seek is in the file before anything is delivered from its target.
    SF_TRY(commit_sealed([this](SubscriptionEdit& edit, Commit&) -> Result<void> {
        if (!member_) return {};
        Claims& claims = *SF_TRY(edit.claims());
        if (claims.has_messages(*member_)) claims.change(*member_).keys.clear();
        return {};
    }));
    const Lock state{state_mutex_};
    SubscriptionEdit& edit = *SF_TRY(current());
    edit.seeks().clear();
    cursor_ = stored_cursor_ = edit.entry().position.settled.base();
    note_stored(edit);
    const Lock lock{mutex_};
    if (woken_count_.exchange(0) > 0) hooks_.on_news();
    woken_.clear();
    is_void_ = false;
    return edit.subscription();
}

Result<void> Ledger::commit(const Work& work) {
    const Lock turn{file_.commit_mutex()};
    {
        const Lock lock{mutex_};
        if (is_half_changed_) return fail(ErrorCode::closed, "memory ran out during a settlement");
        seal();
    }
    SF_TRY(commit_sealed(work));
    return {};
}

Result<bool> Ledger::commit_sealed(const Work& work) {
    bool is_made = true;
    bool is_last = false;
    bool has_written = false;
    // Another member's commit is likely, and a failed attempt would cost a turn at the write lock.
    const bool expects_news = member_.has_value();
    const auto attempt = [&]() -> Result<bool> {
        if (expects_news) SF_TRY(drop_if_outdated());
        const Result<const Commit*> commit = prepare(work, is_last);
        if (commit && *commit == nullptr) return true;
        has_written = true;
        // The commit need not be durable. If a power cut loses it, the messages that it settles are
        // simply delivered again. The records that it appends are lost too, but no subscription
        // will have seen them unless its `visibility` is `written`.
        const Result<bool> made =
            commit.and_then([&](const Commit* ready) { return file_.handle().try_commit(*ready); });
        // After `finish`, another thread may load a newer state.
        std::optional<std::string> required;
        {
            const Lock lock{state_mutex_};
            if (!made) required = committed_.value;
            finish(made.value_or(false));
        }
        if (made) {
            is_made = *made;
            return true;
        }
        const ErrorCode code = made.error().code;
        if (code != ErrorCode::conflict && code != ErrorCode::damaged) return made;
        // The commit may have met one of this handle's that is not written yet.
        SF_TRY(file_.handle().drain());
        if (!SF_TRY(has_entry_changed(file_.handle(), status_.name(), required))) return made;
        const Lock lock{state_mutex_};
        // This fails if the change has fenced this ledger off.
        SF_TRY(current());
        return false;
    };
    const Instant start = member_ ? file_.clock().now() : Instant{};
    while (!is_last) SF_TRY(repeat_until_current(file_.handle(), attempt));
    if (member_ && has_written) file_.note_member_commit(file_.clock().now() - start);
    return is_made;
}

Result<const Commit*> Ledger::prepare_commit() {
    {
        const Lock lock{mutex_};
        if (is_half_changed_) return fail(ErrorCode::closed, "memory ran out during a settlement");
        seal();
    }
    bool is_last = false;
    Result<const Commit*> commit = prepare({}, is_last);
    if (!commit) finish_commit(false);
    return commit;
}

void Ledger::finish_commit(bool is_made) {
    const Lock state{state_mutex_};
    finish(is_made);
    const Lock lock{mutex_};
    if (is_made && !sealed_.empty()) hooks_.on_urgency(Urgency::now);
}

Result<const Commit*> Ledger::prepare(const Work& work, bool& is_last) {
    const Lock state{state_mutex_};
    // An exception has cut the last commit short.
    if (posted_ != nullptr) finish(false);
    SubscriptionEdit& edit = *SF_TRY(current());
    if (!is_open_) committed_.value = edit.value();
    {
        const Lock lock{mutex_};
        is_last = sealed_.size() <= 1;
        if (sealed_.empty() && !work) return nullptr;
        is_oldest_posted_ = !sealed_.empty();
        if (!is_oldest_posted_) blank_ = std::make_unique<Journal>();
        posted_ = is_oldest_posted_ ? &sealed_.front() : blank_.get();
    }
    Commit& commit = posted_->records;
    posted_mark_ = commit.mark();
    SF_TRY(posted_->post(edit, member_));
    if (work && is_last) SF_TRY(work(edit, commit));
    if (posted_ == blank_.get() && !edit.is_changed() && commit.empty()) {
        posted_ = nullptr;
        blank_.reset();
        return nullptr;
    }
    SF_TRY(add_upkeep(edit));
    SF_TRY(edit.write(commit, true));
    const Lock lock{mutex_};
    waiting_count_ = edit.waiting().summary().count;
    return &commit;
}

Result<void> Ledger::add_upkeep(SubscriptionEdit& edit) {
    bool is_stopping = false;
    bool leaves_suspects = false;
    {
        const Lock lock{mutex_};
        is_stopping = is_closed_ && sealed_.size() <= 1 && urgency_ == Urgency::none;
        leaves_suspects = leaves_suspects_;
    }
    SubscriptionEntry& entry = edit.entry();
    if (member_) {
        if (is_stopping) SF_TRY(edit.claims())->erase(*member_);
    } else if (entry.pattern) {
        entry.pattern->is_running = !is_stopping || leaves_suspects;
    } else {
        KeyPosition& position = SF_TRY(edit.change(entry.key))->position;
        const Sequence cursor = cursor_.load(std::memory_order_relaxed);
        const Sequence read = excess(cursor, std::exchange(stored_cursor_, cursor));
        if (is_stopping) {
            const Sequence until = leaves_suspects ? suspect_until_.load() : 0;
            position.delivery_limit = position.settled.base() < until ? until : 0;
        } else if (edit.seeks().empty() && !is_void_) {
            position.delivery_limit =
                std::max(position.delivery_limit,
                         cursor + std::clamp(lead_factor * read, min_lead, max_lead));
        }
    }

    for (const std::string& key : keys_to_move_) SF_TRY(edit.change(key));
    keys_to_move_.clear();
    if (edit.waiting().summary().count == 0) return {};
    KeyReader reader{file_.store()};
    for (const std::string_view key : edit.changed_keys()) {
        if (SF_TRY(move_waits_aside(edit, key, reader))) keys_to_move_.emplace_back(key);
    }
    return {};
}

void Ledger::finish(bool is_made) {
    Journal* const posted = std::exchange(posted_, nullptr);
    if (!is_made || !edit_) {
        edit_.reset();
        const Lock lock{mutex_};
        is_oldest_posted_ = false;
        if (posted != nullptr) posted->records.rewind(posted_mark_);
        return;
    }
    SubscriptionEdit& edit = *edit_;
    std::vector<KeyRun> woken = member_ ? std::vector<KeyRun>{} : edit.woken();
    edit.forget();
    is_open_ = true;
    if (member_) committed_.has_claim = edit.has_claim_of(*member_).value_or(committed_.has_claim);
    note_stored(edit);
    if (posted->records.record_count() > 0) {
        file_.keep_spare_commit(std::exchange(posted->records, Commit{Purpose::settlement}));
    }
    blank_.reset();

    const Lock lock{mutex_};
    if (std::exchange(is_oldest_posted_, false)) sealed_.pop_front();
    if (sealed_.empty()) is_full_ = false;
    if (!keys_to_move_.empty() && !is_closed_) changed(Urgency::now);
    for (KeyRun& run : woken) {
        woken_count_ += run.sequences.end - run.sequences.first;
        woken_.push_back(std::move(run));
    }
    if (!woken.empty()) status_.wakeup()->notify();
}

}  // namespace streamfile::detail
