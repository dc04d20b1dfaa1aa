#include "runtime/file_broker/ledger.hpp"

#include "format/errors/on_exit.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"

namespace streamfile::detail {
namespace {

using Action = Settlement::Action;

/// A ledger gathers changes in a group, which becomes one commit. It starts a new group when the
/// current one would grow beyond this size.
constexpr std::size_t group_bytes = std::size_t{4} << 20;

/// Each commit sets the delivery limit some way ahead of the reader. That lead is `lead_factor`
/// times the number of records read since the last commit, kept between `min_lead` and `max_lead`.
/// So a quick handler seldom waits for the limit to be raised, and a slow one leaves few suspects
/// after a crash.
constexpr Sequence lead_factor = 4;
constexpr Sequence min_lead = 8;
constexpr Sequence max_lead = 4096;

}  // namespace

Ledger::Ledger(SharedFile& file, const Settings& settings, std::string_view name)
    : file_(file),
      settings_(settings),
      sender_{{}, name},
      entry_name_(subscription_entry_name(name)),
      retries_(file) {}

Result<std::unique_ptr<Ledger>> Ledger::take_ownership(SharedFile& file, const Settings& settings,
                                                       const Status& status) {
    auto ledger = std::make_unique<Ledger>(file, settings, status.name());
    SF_TRY(ledger->load(status));
    {
        const Lock lock{ledger->mutex_};
        ledger->changed(Urgency::soon);
    }
    SF_TRY(ledger->commit());
    return ledger;
}

Result<std::optional<SubscriptionEntry>> Ledger::stored(const std::optional<std::string>& value,
                                                        const Settings& settings) {
    if (!value) return std::nullopt;
    std::optional<SubscriptionEntry> entry = decode_subscription(*value);
    if (!entry) {
        return fail(ErrorCode::damaged, "its position is malformed, or from a newer streamfile");
    }
    if (entry->key != settings.key) {
        return fail(
            ErrorCode::invalid_argument,
            "the file has a subscription of this name on key {}, not {}; choose another name",
            entry->key, settings.key);
    }
    return entry;
}

Result<void> Ledger::load(const Status& status) {
    Handle& handle = file_.handle();
    SF_TRY(handle.refresh());
    stored_.value = SF_TRY(handle.entry(entry_name_));
    const std::uint64_t lost_entries = handle.lost_entries();
    if (auto entry = SF_TRY(stored(stored_.value, settings_))) {
        standing_.entry = *std::move(entry);
        standing_.start_time = SF_TRY(load_start_time(handle, sender_.name, standing_.entry));
    } else {
        standing_.entry.id = SubscriptionId{SF_TRY(file_.random())};
        standing_.entry.key = settings_.key;
        const Place start = SF_TRY(handle.resolve(settings_.key, settings_.start));
        standing_.entry.settled = RangeSet{std::min(start.next, max_number)};
        standing_.start_time = start_time_of(start);
    }
    stored_.has_start_time = SF_TRY(handle.entry(start_time_entry_name(sender_.name))).has_value();
    if (std::exchange(standing_.entry.lost_entries, lost_entries) < lost_entries) {
        const std::string message = fmt::format(
            "damage to {} has taken changes to positions or waiting retries, perhaps its own, so "
            "messages may come twice or not again",
            handle.path().string());
        if (!settings_.skip_damage) {
            return fail(ErrorCode::damaged, "{}; skip_damage() would go on", message);
        }
        status.log(LogLevel::warning, message);
    }
    sender_.id = standing_.entry.id;
    standing_.suspect_until = standing_.entry.delivery_limit =
        std::min(standing_.entry.delivery_limit, SF_TRY(handle.range(standing_.entry.key)).next);
    cursor_ = stored_.cursor = standing_.entry.settled.base();
    return retries_.load(standing_.entry.id);
}

Result<Ledger::Bookmark> Ledger::resume() {
    const Sequence end = SF_TRY(file_.handle().range(settings_.key)).next;
    const Lock lock{mutex_};
    standing_.seeking.reset();
    // After a seek past the end of the key, `spent` may cover sequences that do not exist yet.
    // Remove those, or retry copies that get these sequences later would not be delivered.
    standing_.entry.spent.remove_from(end);
    cursor_ = stored_.cursor = standing_.entry.settled.base();
    return Bookmark{standing_.entry.settled, standing_.entry.spent, standing_.start_time};
}

Sequence Ledger::suspect_until() const {
    const Lock lock{mutex_};
    return standing_.suspect_until;
}

void Ledger::ask_for_delivery_limit() {
    const Lock lock{mutex_};
    changed(Urgency::soon);
}

std::uint32_t Ledger::charges(Sequence sequence) const {
    const Lock lock{mutex_};
    const auto found = standing_.entry.charges.find(sequence);
    if (found == standing_.entry.charges.end()) return 0;
    return found->second - (standing_.charged_by_this_owner.contains(sequence) ? 1 : 0);
}

void Ledger::charge(Sequence sequence) {
    const Lock lock{mutex_};
    if (closed_ || !standing_.charged_by_this_owner.insert(sequence).second) return;
    ++standing_.entry.charges[sequence];
    changed(Urgency::soon);
}

void Ledger::skip(Sequence first, Sequence end) {
    const Lock lock{mutex_};
    if (closed_ || standing_.seeking) return;
    standing_.entry.settled.add(first, end);
    standing_.entry.charges.erase(standing_.entry.charges.lower_bound(first),
                                  standing_.entry.charges.lower_bound(end));
    changed(Urgency::soon);
}

void Ledger::reach_start_time() {
    const Lock lock{mutex_};
    if (closed_ || standing_.seeking) return;
    standing_.start_time.reset();
    changed(Urgency::soon);
}

bool Ledger::settle(Deliveries deliveries, const std::optional<Seek>& seek) {
    std::size_t incoming_bytes = 0;
    for (const Delivery* delivery : deliveries) {
        if (const Commit* published = delivery->published()) {
            incoming_bytes += published->size_bytes();
        } else if (!delivery->settlement.keeps_published) {
            incoming_bytes += size_bytes(delivery->record);
        }
    }
    const Lock lock{mutex_};
    if (incoming_bytes > 0 && !closed_) make_room(incoming_bytes);
    if (closed_ || is_half_changed_) return false;
    is_half_changed_ = true;
    for (const Delivery* delivery : deliveries) apply(*delivery);
    if (seek) standing_.seek(*seek);
    is_half_changed_ = false;
    // Commit at once if the settlements append records, which readers may be waiting for, or
    // include a retry or a seek. Only plain acks can wait to share a commit with later ones.
    changed(incoming_bytes > 0 || seek ? Urgency::now : Urgency::soon);
    return true;
}

void Ledger::apply(const Delivery& delivery) {
    const Record& record = delivery.record;
    const Settlement& settlement = delivery.settlement;
    if (!settlement.settles()) return standing_.refund(record.sequence);

    if (const Commit* published = delivery.published()) open_.append(*published);
    if (settlement.action == Action::dead_letter) {
        SF_ASSERT(settings_.policy.dead_letter_key);
        add_dead_letter(open_, sender_, settings_.policy.dead_letter_key.value_or(""), delivery);
    } else if (settlement.action == Action::retry && settlement.delay.count() > 0) {
        retries_.add(record, delivery.attempt, settlement.delay);
    } else if (settlement.action == Action::retry) {
        add_copy(open_, sender_, copy_key(), record, delivery.attempt);
    }
    standing_.settle(record.sequence);
}

std::optional<RetrySchedule::Due> Ledger::pop_due(Instant now) {
    const Lock lock{mutex_};
    return retries_.pop_due(now);
}

void Ledger::fire(const RetrySchedule::Due& due, const Record* record) {
    const Lock lock{mutex_};
    if (record != nullptr) make_room(size_bytes(*record));
    if (is_half_changed_) return;
    is_half_changed_ = true;
    if (record != nullptr) add_copy(open_, sender_, copy_key(), *record, due.attempts);
    retries_.erase(due.cell);
    is_half_changed_ = false;
    changed(Urgency::now);
}

Instant Ledger::next_deadline() const {
    const Lock lock{mutex_};
    return retries_.next_deadline();
}

std::string_view Ledger::copy_key() const {
    return settings_.out_retry_key ? *settings_.out_retry_key : settings_.key;
}

void Ledger::make_room(std::size_t incoming_bytes) {
    if (open_.size_bytes() + incoming_bytes <= group_bytes) return;
    while (is_trying_) try_ended_.wait(mutex_);
    if (is_half_changed_) return;
    if (urgency_ != Urgency::none) seal();
    is_full_ = true;
}

void Ledger::changed(Urgency urgency) {
    if (urgency <= urgency_) [[likely]]
        return;
    urgency_ = urgency;
    file_.committer_wakeup()->notify();
}

Ledger::Urgency Ledger::urgency() const {
    const Lock lock{mutex_};
    return sealed_.empty() ? urgency_ : Urgency::now;
}

void Ledger::store(Standing& standing, Stored& stored, Commit& commit) const {
    SubscriptionEntry& entry = standing.entry;
    const Sequence base = entry.settled.base();
    if (closed_) {
        entry.delivery_limit = base < standing.suspect_until ? standing.suspect_until : 0;
    } else if (!standing.seeking) {
        const Sequence cursor = cursor_.load(std::memory_order_relaxed);
        const Sequence read = cursor - std::min(cursor, std::exchange(stored.cursor, cursor));
        entry.delivery_limit = std::max(
            entry.delivery_limit, cursor + std::clamp(lead_factor * read, min_lead, max_lead));
    }
    if (entry.spent.end() <= base && !standing.seeking) entry.spent = {};
    ++entry.serial;

    commit.require(entry_name_, stored.value);
    stored.value = encode(entry);
    commit.set(entry_name_, *stored.value);
    if (standing.start_time) {
        commit.set(start_time_entry_name(sender_.name), encode(*standing.start_time, entry));
    } else if (stored.has_start_time) {
        commit.erase(start_time_entry_name(sender_.name));
    }
    stored.has_start_time = standing.start_time.has_value();
    const Sequence pin = std::min(base, retries_.oldest().value_or(base));
    if (pin != std::exchange(stored.pin, pin)) {
        commit.set(pin_name(entry.key, sender_.name), encode_numbers({pin}));
    }
}

void Ledger::seal() {
    SF_ASSERT(urgency_ != Urgency::none && !is_half_changed_ && !is_trying_);
    is_half_changed_ = true;
    retries_.write_changes(open_, standing_.entry.id);
    store(standing_, stored_, open_);
    sealed_.push_back({std::exchange(open_, std::exchange(spare_, Commit{Purpose::settlement})),
                       standing_.entry.delivery_limit});
    urgency_ = Urgency::none;
    is_half_changed_ = false;
}

Result<void> Ledger::commit() {
    const Lock turn{commit_mutex_};
    const Lock lock{mutex_};
    if (is_half_changed_) return fail(ErrorCode::closed, "memory ran out during a settlement");
    if (urgency_ != Urgency::none) seal();
    return commit_sealed();
}

Result<void> Ledger::commit_sealed() {
    while (!sealed_.empty()) {
        Group& group = sealed_.front();
        {
            const Unlock unlock{mutex_};
            // The commit need not be durable. If a power cut loses it, the messages that it settles
            // are simply delivered again. The records that it appends are lost too, but no
            // subscription will have seen them unless its `visibility` is `written`.
            SF_TRY(file_.handle().commit(group.commit, Durability::written));
            committed_delivery_limit_ = group.delivery_limit;
            group.commit.clear();
        }
        SF_ASSERT(&group == &sealed_.front());
        spare_ = std::move(group.commit);
        sealed_.pop_front();
    }
    is_full_ = false;
    return {};
}

Result<bool> Ledger::try_commit(Deliveries deliveries, std::optional<Seek> seek, Commit& commit) {
    for (const Delivery* delivery : deliveries) {
        if (const Commit* published = delivery->published()) commit.append(*published);
    }
    const auto settle_in = [&](Standing& standing) {
        for (const Delivery* delivery : deliveries) standing.settle(delivery->record.sequence);
        if (seek) standing.seek(*seek);
    };
    const Lock turn{commit_mutex_};
    const Lock lock{mutex_};
    if (closed_ || is_half_changed_) return fail(ErrorCode::closed, "the subscription has stopped");
    if (urgency_ != Urgency::none) seal();
    Standing tried = standing_;
    Stored stored = stored_;
    settle_in(tried);
    store(tried, stored, commit);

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
    // Other messages may have been settled meanwhile, so the copy cannot simply replace the
    // original.
    const bool was_half_changed = std::exchange(is_half_changed_, true);
    settle_in(standing_);
    SubscriptionEntry& entry = standing_.entry;
    entry.serial = tried.entry.serial;
    if (!standing_.seeking) entry.delivery_limit = tried.entry.delivery_limit;
    if (entry.spent.end() <= entry.settled.base() && !standing_.seeking) entry.spent = {};
    committed_delivery_limit_ = tried.entry.delivery_limit;
    stored_ = std::move(stored);
    is_half_changed_ = was_half_changed;
    return true;
}

Result<bool> Ledger::is_owner() {
    const Lock turn{commit_mutex_};
    const std::optional<std::string> value = SF_TRY(file_.handle().entry(entry_name_));
    const std::optional<SubscriptionEntry> entry = decode_subscription(value.value_or(""));
    const Lock lock{mutex_};
    // Each sealed group has raised the serial by one.
    return entry && entry->id == sender_.id &&
           entry->serial + sealed_.size() == standing_.entry.serial;
}

void Ledger::close() {
    const Lock lock{mutex_};
    closed_ = true;
    while (!standing_.charged_by_this_owner.empty())
        standing_.refund(*standing_.charged_by_this_owner.begin());
    changed(Urgency::now);
}

Lag Ledger::lag() const {
    // Statistics have no way to report an error. The subscription meets the same one when it reads.
    const KeyRange range = file_.handle().range(settings_.key).value_or(KeyRange{});
    const Lock lock{mutex_};
    return {standing_.entry.settled.count_missing(range.floor, range.next), retries_.size()};
}

std::optional<Sequence> Ledger::idle_position() const {
    const Lock lock{mutex_};
    if (urgency_ != Urgency::none || !sealed_.empty() || retries_.size() > 0 || standing_.seeking) {
        return std::nullopt;
    }
    return standing_.entry.settled.base();
}

}  // namespace streamfile::detail
