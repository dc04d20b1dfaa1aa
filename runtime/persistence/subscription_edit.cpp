#include "runtime/persistence/subscription_edit.hpp"

#include "engine/log/live_log.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// `held_by_waits` looks past this many unsettled messages that wait.
constexpr int most_passed_waits = 64;

void clear_charges(KeyPosition& position, Sequences sequences) {
    std::map<Sequence, std::uint32_t>& charges = position.charges;
    charges.erase(charges.lower_bound(sequences.first), charges.lower_bound(sequences.end));
}

}  // namespace

Result<SubscriptionEdit> SubscriptionEdit::load(StoredSubscription subscription,
                                                std::optional<std::string> value, WaitClock clock) {
    WaitingList waiting = SF_TRY(WaitingList::load(subscription, clock));
    return SubscriptionEdit{std::move(subscription), std::move(value), std::move(waiting)};
}

Result<void> SubscriptionEdit::repair() {
    const std::optional<std::vector<KeyWait>> all = SF_TRY(waiting_.take_all_if_stale(entry()));
    if (!all) return {};
    if (!entry().pattern) SF_TRY(change(entry().key))->waits = {};
    for (const KeyWait& one : *all) SF_TRY(change(one.key))->waits = {};
    for (const auto& [name, wait] : *all) {
        RangeSet& settled = SF_TRY(key(name))->position.settled;
        if (wait.kind == Wait::Kind::unsettled && settled.contains(wait.sequence)) continue;
        if (wait.kind == Wait::Kind::original) settled.add(wait.sequence);
        SF_TRY(replace_wait(name, wait.sequence, wait));
    }
    return {};
}

Result<Claims*> SubscriptionEdit::claims() {
    if (!claims_) claims_ = SF_TRY(Claims::load(subscription_));
    return &*claims_;
}

Result<SubscriptionEdit::Key*> SubscriptionEdit::key(std::string_view name) {
    if (const auto found = keys_.find(name); found != keys_.end()) return &found->second;
    auto [position, waits, stored] = SF_TRY(subscription_.load_position(name));
    const Sequence oldest = std::max<Sequence>(stored.pin, 1);
    auto& [own_name, loaded] =
        *keys_.emplace(name, Key{std::move(position), waits, std::move(stored), oldest}).first;
    touched_.insert(own_name);
    return &loaded;
}

Result<SubscriptionEdit::Key*> SubscriptionEdit::change(std::string_view name) {
    Key* const changed = SF_TRY(key(name));
    if (!std::exchange(changed->is_changed, true)) changed_.push_back(keys_.find(name)->first);
    return changed;
}

Result<std::optional<Wait>> SubscriptionEdit::find_wait(std::string_view name, Sequence sequence) {
    if (sequence >= SF_TRY(key(name))->waits.end) return std::nullopt;
    return waiting_.find(name, sequence);
}

Result<void> SubscriptionEdit::scan_waits(std::string_view name, Sequences sequences,
                                          const std::function<bool(const Wait&)>& visit) {
    const Sequence end = std::min(sequences.end, SF_TRY(key(name))->waits.end);
    return waiting_.scan(name, {sequences.first, end}, visit);
}

Result<std::optional<Wait>> SubscriptionEdit::replace_wait(std::string_view name, Sequence sequence,
                                                           const std::optional<Wait>& wait) {
    Key& changed = *SF_TRY(change(name));
    KeyWaits& waits = changed.waits;
    const std::optional<Wait> old = SF_TRY(waiting_.replace(name, sequence, wait));
    if (old) {
        waits.count = excess(waits.count, 1);
        if (old->aside_bytes > 0) waits.aside_count = excess(waits.aside_count, 1);
    }
    if (wait) {
        ++waits.count;
        waits.end = std::max(waits.end, sequence + 1);
        if (wait->aside_bytes > 0) ++waits.aside_count;
        if (wait->aside_bytes == 0) changed.oldest_wait = std::min(changed.oldest_wait, sequence);
    }
    if (waits.count == 0) waits = {};
    return old;
}

Result<void> SubscriptionEdit::update_wait(std::string_view name, const Wait& wait) {
    SF_TRY(replace_wait(name, wait.sequence, wait));
    return {};
}

Result<void> SubscriptionEdit::end_wait(std::string_view name, Sequence sequence) {
    const Wait old = SF_TRY(replace_wait(name, sequence, std::nullopt)).value_or(Wait{});
    if (old.has_error)
        other_entries_.erase(entry_name(EntryKind::error, entry().id, name, sequence));
    if (old.aside_bytes > 0) {
        other_entries_.erase(entry_name(EntryKind::aside, entry().id, name, sequence));
    }
    return {};
}

void SubscriptionEdit::mark_settled(std::string_view name, Key& key, Sequences sequences) {
    KeyPosition& position = key.position;
    if (!position.charges.empty()) clear_charges(position, sequences);
    if (const auto seek = seeks_.find(name); seek != seeks_.end()) {
        position.spent.add(sequences.first, sequences.end);
        sequences.end = std::min(sequences.end, seek->second);
    }
    position.settled.add(sequences.first, sequences.end);
}

Result<void> SubscriptionEdit::settle(std::string_view name, Sequences sequences) {
    Key& changed = *SF_TRY(change(name));
    mark_settled(name, changed, sequences);
    if (sequences.first < changed.waits.end) SF_TRY(fit_waits(name, sequences, true));
    return {};
}

Result<std::uint64_t> SubscriptionEdit::fit_waits(std::string_view name, Sequences sequences,
                                                  bool ends_all) {
    RangeSet& settled = SF_TRY(change(name))->position.settled;
    std::vector<Sequence> ended;
    SF_TRY(scan_waits(name, sequences, [&](const Wait& wait) {
        if (wait.kind == Wait::Kind::original) settled.add(wait.sequence);
        if (wait.kind == Wait::Kind::unsettled && (ends_all || settled.contains(wait.sequence))) {
            ended.push_back(wait.sequence);
        }
        return true;
    }));
    for (const Sequence sequence : ended) SF_TRY(end_wait(name, sequence));
    return ended.size();
}

Result<void> SubscriptionEdit::start_wait(std::string_view name, Wait wait,
                                          std::string_view error) {
    Key& changed = *SF_TRY(change(name));
    const Sequences message{wait.sequence, wait.sequence + 1};
    if (wait.kind == Wait::Kind::copy) {
        mark_settled(name, changed, message);
    } else if (changed.position.settled.contains(wait.sequence)) {
        // A seek has jumped over the message, or an operator has cancelled it, while it was
        // handled.
        return {};
    } else {
        clear_charges(changed.position, message);
        if (wait.kind == Wait::Kind::original) changed.position.settled.add(wait.sequence);
    }
    const Wait old = SF_TRY(find_wait(name, wait.sequence)).value_or(Wait{});
    wait.aside_bytes = old.aside_bytes;
    wait.woken_by = wait.kind == Wait::Kind::unsettled ? old.woken_by : 0;
    // Release 1.0 may fire a retry in a file of format 1, and would leave the error behind.
    wait.has_error = !error.empty() && handle().format() != Format::one;
    if (wait.has_error || old.has_error) {
        const std::string error_name =
            entry_name(EntryKind::error, entry().id, name, wait.sequence);
        wait.has_error ? other_entries_.set(error_name, error) : other_entries_.erase(error_name);
    }
    return update_wait(name, wait);
}

Result<void> SubscriptionEdit::wake(std::string_view name, Wait wait) {
    KeyPosition& position = SF_TRY(change(name))->position;
    // A pattern's search does not go back for the message, so the key's row has to cover it.
    if (entry().pattern) {
        position.delivery_limit = std::max(position.delivery_limit, position.settled.base());
    }
    // A retry's message may be unsettled already, after a seek back. Then it is delivered anyway.
    if (!position.settled.contains(wait.sequence)) return end_wait(name, wait.sequence);
    position.settled.remove(wait.sequence);
    position.spent.remove(wait.sequence);
    wait.kind = Wait::Kind::unsettled;
    wait.woken_by = entry().serial + 1;
    if (woken_.empty() || woken_.back().key != name ||
        woken_.back().sequences.end != wait.sequence) {
        woken_.push_back({std::string{name}, {wait.sequence, wait.sequence}});
    }
    ++woken_.back().sequences.end;
    return update_wait(name, wait);
}

Result<void> SubscriptionEdit::seek(std::string_view name, Sequence from, Place to) {
    KeyPosition& position = SF_TRY(change(name))->position;
    const Sequence target = std::min(to.next, max_number);
    position.start_time = start_time_of(to);
    position.spent.add(position.settled);
    // If an earlier seek is still under way, this one replaces it. The earlier seek may have
    // removed sequences from `settled`, so restore them from `spent`, which includes everything
    // that was settled before that seek.
    if (!seeks_.insert_or_assign(std::string{name}, target).second) {
        position.settled = position.spent;
    }
    // Everything from the target on becomes unsettled. A forward seek also marks the records that
    // it jumps over as settled, starting at `from`. Unsettled records below both `from` and the
    // target stay unsettled, and are still delivered.
    position.settled.remove_from(target);
    position.settled.add(from, target);
    position.charges.clear();
    // After a seek past the end of the key, `spent` may cover sequences that do not exist yet.
    // Retry copies that get these sequences later would not be delivered.
    position.spent.remove_from(SF_TRY(handle().range(name)).next);
    // A pattern's search does not go back for the records that a seek has made unsettled.
    position.delivery_limit =
        entry().pattern ? std::max(position.delivery_limit, position.spent.end()) : 0;
    SF_TRY(fit_waits(name, {std::min(from, target), max_number}, false));
    return {};
}

Result<Sequence> SubscriptionEdit::reached(std::string_view name) {
    const RangeSet& settled = SF_TRY(key(name))->position.settled;
    Sequence open = settled.base();
    while (SF_TRY(find_wait(name, open)).value_or(Wait{}).woken_by != 0) {
        open = settled.next_missing(open + 1);
    }
    return open;
}

Result<Sequence> SubscriptionEdit::first_not_waiting(std::string_view name) {
    const RangeSet& settled = SF_TRY(key(name))->position.settled;
    Sequence open = settled.base();
    while (SF_TRY(find_wait(name, open)).value_or(Wait{}).kind == Wait::Kind::unsettled) {
        open = settled.next_missing(open + 1);
    }
    return open;
}

Result<std::uint64_t> SubscriptionEdit::move(std::string_view name, Place to, bool keeps_earlier) {
    Key& changed = *SF_TRY(change(name));
    const Sequence base = std::min(changed.position.settled.base(), to.next);
    KeyPosition moved{.settled = RangeSet{to.next},
                      .spent = std::move(changed.position.spent),
                      .start_time = start_time_of(to)};
    if (keeps_earlier) {
        // A retry in order goes on holding its lane, and a woken message is still delivered.
        SF_TRY(scan_waits(name, {base, to.next}, [&](const Wait& wait) {
            if (wait.kind != Wait::Kind::unsettled) return true;
            moved.settled.remove(wait.sequence);
            // As in `wake`, the key's row has to cover the message.
            if (entry().pattern) moved.delivery_limit = to.next;
            return true;
        }));
    }
    // A key that the subscription has never met has no copies for it.
    if (!entry().pattern || changed.stored.pin != 0) moved.spent.add(changed.position.settled);
    moved.spent.remove_from(SF_TRY(handle().range(name)).next);
    changed.position = std::move(moved);
    return fit_waits(name, {keeps_earlier ? to.next : base, max_number}, true);
}

Result<Sequences> SubscriptionEdit::held_by_waits(std::string_view name) {
    Key& held = *SF_TRY(key(name));
    const RangeSet& settled = held.position.settled;
    Sequence open = settled.base();
    for (int passed = 0; open < held.waits.end && passed < most_passed_waits; ++passed) {
        const Wait wait = SF_TRY(find_wait(name, open)).value_or(Wait{});
        if (wait.kind != Wait::Kind::unsettled) break;
        open = settled.next_missing(open + 1);
    }
    Sequence pin = open;
    if (held.waits.count > held.waits.aside_count) {
        SF_TRY(scan_waits(name, {held.oldest_wait, open}, [&](const Wait& wait) {
            if (wait.aside_bytes == 0) pin = wait.sequence;
            return wait.aside_bytes > 0;
        }));
    }
    held.oldest_wait = std::max(held.oldest_wait, pin);
    return Sequences{pin, open};
}

bool SubscriptionEdit::is_changed() const {
    return is_changed_ || !changed_.empty() || waiting_.is_changed() || !other_entries_.empty() ||
           (claims_ && claims_->is_changed());
}

Result<void> SubscriptionEdit::write(Commit& commit, bool is_running) {
    // The entry of a subscription to one key holds its position, and its start time the serial.
    if (!entry().pattern) SF_TRY(change(entry().key));
    ++entry().serial;
    for (const std::string_view name : changed_) {
        const Sequence pin = SF_TRY(held_by_waits(name)).first;
        Key& changed = keys_.find(name)->second;
        KeyPosition& position = changed.position;
        if (position.spent.end() <= position.settled.base() && !seeks_.contains(name)) {
            position.spent = {};
        }
        subscription_.store_position(commit, name, position, changed.waits, pin, changed.stored);
        changed.is_changed = false;
        touched_.insert(name);
    }
    changed_.clear();
    waiting_.write(commit, entry().serial, is_running);
    if (claims_) claims_->write(commit, entry());
    if (!woken_.empty() && entry().owner == SubscriptionEntry::members) {
        SF_TRY(WokenLog::load(subscription_)).append(woken_, subscription_.name, commit);
    }
    commit.append(other_entries_);
    other_entries_.clear();
    const std::string name = subscription_entry_name(subscription_.name);
    commit.require(name, value_);
    value_ = encode(entry());
    commit.set(name, *value_);
    is_changed_ = false;
    return {};
}

void SubscriptionEdit::forget() {
    waiting_.forget_pages();
    woken_.clear();
    for (const std::string_view name : std::exchange(touched_, {})) {
        const auto found = keys_.find(name);
        const KeyPosition& position = found->second.position;
        if (entry().pattern && !found->second.is_changed &&
            position.settled.base() >= position.delivery_limit) {
            keys_.erase(found);
        }
    }
}

Result<SubscriptionEdit> load_for_reading(StoredSubscription subscription) {
    const WaitClock clock{SF_TRY(subscription.handle->live())->clock()};
    SubscriptionEdit edit = SF_TRY(SubscriptionEdit::load(std::move(subscription), {}, clock));
    SF_TRY(edit.repair());
    return edit;
}

Result<std::uint64_t> count_waiting(const StoredSubscription& subscription) {
    return SF_TRY(load_for_reading(subscription)).waiting().summary().count;
}

Result<void> repeat_until_current(Handle& handle, const std::function<Result<bool>()>& attempt) {
    if (SF_TRY(attempt()) || SF_TRY(attempt())) return {};
    for (bool is_done = false; !is_done;) {
        SF_TRY(handle.keeping_write_lock([&]() -> Result<void> {
            is_done = SF_TRY(attempt());
            return {};
        }));
    }
    return {};
}

Result<bool> has_entry_changed(Handle& handle, std::string_view name,
                               const std::optional<std::string>& value) {
    SF_TRY(handle.refresh());
    return SF_TRY(handle.entry(subscription_entry_name(name))) != value;
}

}  // namespace streamfile::detail
