#include "engine/read/log_reader.hpp"
#include "format/errors/on_exit.hpp"
#include "format/errors/try.hpp"
#include "runtime/file_broker/ledger.hpp"
#include "runtime/persistence/pattern_search.hpp"

namespace streamfile::detail {
namespace {

/// Each commit sets the delivery limit some way ahead of the reader. That lead is `lead_factor`
/// times the number of records read since the last commit, kept between `min_lead` and `max_lead`.
/// So a quick handler seldom waits for the limit to be raised, and a slow one leaves few suspects
/// after a crash.
constexpr Sequence lead_factor = 4;
constexpr Sequence min_lead = 8;
constexpr Sequence max_lead = 4096;
/// `fix_start` commits this many bytes of pins at a time.
constexpr std::size_t start_step_bytes = std::size_t{512} << 10;

}  // namespace

Result<void> Ledger::check(Handle& handle, std::string_view name, const Settings& settings) {
    if (is_pattern(settings.key) || settings.retries_in_order) {
        SF_TRY(require_format_2(*SF_TRY(handle.live())->current(),
                                settings.retries_in_order ? "retry_in_order" : "a pattern"));
    }
    const std::optional<StoredSubscription> stored = SF_TRY(StoredSubscription::find(handle, name));
    if (!stored) return {};
    if (stored->entry.key != settings.key) {
        return fail(
            ErrorCode::invalid_argument,
            "the file has a subscription of this name on key {}, not {}; choose another name",
            stored->entry.key, settings.key);
    }
    const KeyFilter filter = SF_TRY(filter_of(settings));
    // The subscription would never come back to a key that it newly leaves out.
    for (const std::string& key : filter.excluded) {
        if (!stored->filter.matches(key)) continue;
        const LoadedKey loaded = SF_TRY(stored->load_position(key));
        const Sequence needed =
            loaded.stored.pin != 0 ? loaded.stored.pin : loaded.position.settled.base();
        const KeyRange held = SF_TRY(handle.range(key));
        if (std::max(needed, held.floor) >= held.next) continue;
        return fail(ErrorCode::invalid_argument,
                    "it has unsettled messages or waiting retries in key {}, which it would no "
                    "longer read as its dead-letter key or retry key; choose another key",
                    key);
    }
    return {};
}

Result<void> Ledger::take_ownership(const Status& status) {
    SF_TRY(load(status));
    SF_TRY(commit());
    return fix_start();
}

Result<void> Ledger::load(const Status& status) {
    Handle& handle = file_.handle();
    const std::string& name = status.name();
    SF_TRY(handle.refresh());
    stored_value_ = SF_TRY(handle.entry(subscription_entry_name(name)));
    SF_TRY(check(handle, name, settings_));
    const std::uint64_t lost_entries = handle.lost_entries();
    const KeyFilter filter = SF_TRY(filter_of(settings_));
    SubscriptionEntry& entry = subscription_.entry;
    if (stored_value_) {
        subscription_ = SF_TRY(StoredSubscription::decode(handle, name, *stored_value_));
    } else {
        subscription_ = {
            &handle, name, {SubscriptionId{SF_TRY(file_.random())}, settings_.key}, {}};
        if (is_pattern(settings_.key)) {
            entry.pattern = {settings_.start};
        } else {
            const Place start = SF_TRY(handle.resolve(settings_.key, settings_.start));
            entry.position.settled = RangeSet{std::min(start.next, max_number)};
            entry.position.start_time = start_time_of(start);
        }
    }
    if (std::exchange(entry.lost_entries, lost_entries) < lost_entries) {
        const std::string message = fmt::format(
            "damage to {} has taken changes to positions or waiting retries, perhaps its own, so "
            "messages may come twice or not again",
            handle.path().string());
        if (!settings_.skip_damage) {
            return fail(ErrorCode::damaged, "{}; skip_damage() would go on", message);
        }
        status.log(LogLevel::warning, message);
    }
    id_ = entry.id;
    urgency_ = Urgency::soon;
    if (entry.pattern) {
        follows_crash_ = std::exchange(entry.pattern->is_running, true);
        // The search has passed over the keys that were excluded.
        if (subscription_.filter.excluded != filter.excluded) entry.pattern->place = {};
        place_ = entry.pattern->place;
        committed_delivery_limit_ = max_number;
        open_.set(entry_name(Space::pattern, name), encode_key_filter(filter));
    } else {
        OpenKey& key = *SF_TRY(keys_.open(settings_.key));
        follows_crash_ = entry.position.delivery_limit > 0;
        key.standing.suspect_until = key.standing.position.delivery_limit;
        cursor_ = stored_cursor_ = key.standing.position.settled.base();
        keys_.erase_settled_waits(open_, key, 0, max_number);
    }
    subscription_.filter = filter;
    return retries_.load(subscription_);
}

Result<void> Ledger::fix_start() {
    std::optional<PatternPosition>& pattern = subscription_.entry.pattern;
    const Position::Kind kind = pattern ? pattern->start.kind() : Position::Kind::beginning;
    if (!pattern || kind == Position::Kind::beginning || kind == Position::Kind::time) return {};
    const auto commit_step = [&]() SF_UNCHECKED {
        urgency_ = Urgency::soon;
        return commit();
    };
    const WalkPlace end = BlockWalk{SF_TRY(file_.handle().live()), {}}.end();
    // If an earlier owner has died in here, records may have come since it stored some of the pins.
    const bool is_first = !SF_TRY(file_.handle().has_entries(pattern_pin_name(subscription_.name)));
    SF_TRY(for_each_key(
        file_.handle(), subscription_.filter,
        [&](std::string_view key, KeyRange held) SF_UNCHECKED -> Result<void> {
            if (!is_first &&
                SF_TRY(file_.handle().entry(pattern_pin_name(subscription_.name, key)))) {
                return {};
            }
            StoredKey stored;
            const RangeSet settled{
                std::clamp(place_of(pattern->start, held).next, held.floor, held.next)};
            subscription_.store_position(open_, key, {.settled = settled}, std::nullopt, stored);
            return open_.size_bytes() < start_step_bytes ? Result<void>{} : commit_step();
        }));
    pattern->start = Position::beginning();
    if (kind == Position::Kind::end && is_first) place_ = end;
    return commit_step();
}

void Ledger::store_key(Commit& commit, std::string_view key, Standing& standing,
                       StoredKey& stored) {
    KeyPosition& position = standing.position;
    const Sequence base = position.settled.base();
    if (!subscription_.entry.pattern && closed_) {
        position.delivery_limit = base < standing.suspect_until ? standing.suspect_until : 0;
    } else if (!subscription_.entry.pattern && !standing.seeking) {
        const Sequence cursor = cursor_.load(std::memory_order_relaxed);
        const Sequence read = cursor - std::min(cursor, std::exchange(stored_cursor_, cursor));
        position.delivery_limit = std::max(
            position.delivery_limit, cursor + std::clamp(lead_factor * read, min_lead, max_lead));
    }
    if (position.spent.end() <= base && !standing.seeking) position.spent = {};
    subscription_.store_position(commit, key, position, retries_.oldest(key), stored);
}

void Ledger::store_entry(Commit& commit) {
    const std::string name = subscription_entry_name(subscription_.name);
    commit.require(name, stored_value_);
    stored_value_ = encode(subscription_.entry);
    commit.set(name, *stored_value_);
}

void Ledger::seal() {
    SF_ASSERT(urgency_ != Urgency::none && !is_half_changed_ && !is_trying_);
    is_half_changed_ = true;
    SubscriptionEntry& entry = subscription_.entry;
    ++entry.serial;
    if (entry.pattern) {
        entry.pattern->place = place_;
    } else {
        keys_.change(*keys_.find(entry.key));
    }
    retries_.write_changes(open_, entry);
    std::vector<OpenKey*> keys = keys_.take_changed();
    for (OpenKey* key : keys) {
        store_key(open_, key->name, key->standing, key->stored);
        key->stored_by = entry.serial;
    }
    store_entry(open_);
    // Only a ledger that appends records needs the memory of an earlier commit.
    Commit next =
        open_.record_count() > 0 ? file_.take_spare_commit() : Commit{Purpose::settlement};
    sealed_.push_back({std::exchange(open_, std::move(next)), entry.serial,
                       entry.pattern ? max_number : entry.position.delivery_limit,
                       std::move(keys)});
    urgency_ = Urgency::none;
    open_changes_ = 0;
    is_half_changed_ = false;
}

Result<void> Ledger::commit() {
    const Lock turn{file_.commit_mutex()};
    SF_TRY(oldest_group());
    const Lock lock{mutex_};
    return commit_sealed();
}

Result<const Commit*> Ledger::oldest_group() {
    const Lock lock{mutex_};
    if (is_half_changed_) return fail(ErrorCode::closed, "memory ran out during a settlement");
    if (urgency_ != Urgency::none) seal();
    return sealed_.empty() ? nullptr : &sealed_.front().commit;
}

void Ledger::note_committed() {
    const Lock lock{mutex_};
    drop_oldest_group();
    if (!sealed_.empty()) on_change_(Urgency::now);
}

Result<void> Ledger::commit_sealed() {
    while (!sealed_.empty()) {
        const Commit& commit = sealed_.front().commit;
        {
            const Unlock unlock{mutex_};
            SF_TRY(file_.commit_settlements(commit));
        }
        drop_oldest_group();
    }
    return {};
}

void Ledger::drop_oldest_group() {
    Group& group = sealed_.front();
    committed_serial_ = group.serial;
    committed_delivery_limit_ = group.delivery_limit;
    for (OpenKey* key : group.keys) keys_.close_if_done(*key, committed_serial_);
    if (group.commit.record_count() > 0) file_.keep_spare_commit(std::move(group.commit));
    sealed_.pop_front();
    if (sealed_.empty()) is_full_ = false;
}

Result<bool> Ledger::try_commit(Deliveries deliveries, std::span<const Seek> seeks,
                                Commit& commit) {
    const Lock turn{file_.commit_mutex()};
    const Lock lock{mutex_};
    for (const Delivery* delivery : deliveries) add_records(*delivery, commit);
    if (closed_ || is_half_changed_) return fail(ErrorCode::closed, "the subscription has stopped");
    if (urgency_ != Urgency::none) seal();

    std::map<std::string_view, std::pair<Standing, StoredKey>> tried;
    std::vector<RetrySchedule::Cell> cells;
    for (const Delivery* delivery : deliveries) {
        const OpenKey& key = *keys_.find(delivery->record.key);
        const Sequence sequence = delivery->record.sequence;
        Standing& standing =
            tried.try_emplace(key.name, key.standing, key.stored).first->second.first;
        if (delivery->tag != 0) {
            standing.clear_charges(sequence);
            cells.push_back(RetrySchedule::Cell{delivery->tag - 1});
            continue;
        }
        standing.settle(sequence);
        if (key.waits.contains(sequence)) keys_.add_wait_erasure(commit, key, sequence);
    }
    for (const Seek& seek : seeks) {
        Standing& standing = tried.at(seek.key).first;
        standing.seek(seek);
        const OpenKey& key = *keys_.find(seek.key);
        for (const auto& [sequence, wait] : key.waits) {
            if (standing.position.settled.contains(sequence)) {
                keys_.add_wait_erasure(commit, key, sequence);
            }
        }
    }
    SubscriptionEntry entry = subscription_.entry;
    std::optional<std::string> value = stored_value_;
    ++subscription_.entry.serial;
    retries_.write_without(cells, commit, entry);
    for (auto& [name, key] : tried) store_key(commit, name, key.first, key.second);
    store_entry(commit);
    std::swap(entry, subscription_.entry);
    std::swap(value, stored_value_);

    is_trying_ = true;
    const OnExit end_try{[this]() SF_UNCHECKED {
        is_trying_ = false;
        try_ended_.notify_all();
    }};
    SF_TRY(commit_sealed());
    {
        const Unlock unlock{mutex_};
        if (!SF_TRY(file_.handle().try_commit(commit))) return false;
    }
    // Other messages may have been settled meanwhile, so the copies cannot simply replace the
    // originals.
    const bool was_half_changed = std::exchange(is_half_changed_, true);
    if (entry.pattern && subscription_.entry.pattern) entry.pattern = subscription_.entry.pattern;
    subscription_.entry = std::move(entry);
    stored_value_ = std::move(value);
    committed_serial_ = subscription_.entry.serial;
    const std::size_t open_bytes = open_.size_bytes();
    for (const Delivery* delivery : deliveries) {
        note_settled(*delivery, *keys_.find(delivery->record.key), open_);
    }
    for (const Seek& seek : seeks) apply(seek);
    if (!cells.empty() || open_.size_bytes() != open_bytes) changed(Urgency::soon);
    for (auto& [name, copies] : tried) {
        OpenKey& key = *keys_.find(name);
        key.stored = std::move(copies.second);
        if (!subscription_.entry.pattern && !key.standing.seeking) {
            committed_delivery_limit_ = key.standing.position.delivery_limit =
                copies.first.position.delivery_limit;
        }
        keys_.close_if_done(key, committed_serial_);
    }
    is_half_changed_ = was_half_changed;
    return true;
}

Result<bool> Ledger::is_owner() {
    const Lock turn{file_.commit_mutex()};
    const auto value = SF_TRY(file_.handle().entry(subscription_entry_name(stored().name)));
    const std::optional<SubscriptionEntry> entry = decode_subscription(value.value_or(""));
    const Lock lock{mutex_};
    return entry && entry->id == id_ && entry->serial == committed_serial_;
}

}  // namespace streamfile::detail
