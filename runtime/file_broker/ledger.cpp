#include "runtime/file_broker/ledger.hpp"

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
    sealed_value_ = SF_TRY(handle.entry(entry_name_));
    const std::uint64_t lost_entries = handle.lost_entries();
    if (auto entry = SF_TRY(stored(sealed_value_, settings_))) {
        entry_ = *std::move(entry);
        start_time_ = SF_TRY(load_start_time(handle, sender_.name, entry_));
    } else {
        entry_.id = SubscriptionId{SF_TRY(file_.random())};
        entry_.key = settings_.key;
        const Place start = SF_TRY(handle.resolve(settings_.key, settings_.start));
        entry_.settled = RangeSet{std::min(start.next, max_number)};
        start_time_ = start_time_of(start);
    }
    has_sealed_start_time_ = SF_TRY(handle.entry(start_time_entry_name(sender_.name))).has_value();
    if (std::exchange(entry_.lost_entries, lost_entries) < lost_entries) {
        const std::string message = fmt::format(
            "damage to {} has taken changes to positions or waiting retries, perhaps its own, so "
            "messages may come twice or not again",
            handle.path().string());
        if (!settings_.skip_damage) {
            return fail(ErrorCode::damaged, "{}; skip_damage() would go on", message);
        }
        status.log(LogLevel::warning, message);
    }
    sender_.id = entry_.id;
    suspect_until_ = entry_.delivery_limit =
        std::min(entry_.delivery_limit, SF_TRY(handle.range(entry_.key)).next);
    cursor_ = sealed_cursor_ = entry_.settled.base();
    return retries_.load(entry_.id);
}

Result<Ledger::Bookmark> Ledger::resume() {
    const Sequence end = SF_TRY(file_.handle().range(settings_.key)).next;
    const Lock lock{mutex_};
    seeking_.reset();
    // After a seek past the end of the key, `spent` may cover sequences that do not exist yet.
    // Remove those, or retry copies that get these sequences later would not be delivered.
    entry_.spent.remove_from(end);
    cursor_ = sealed_cursor_ = entry_.settled.base();
    return Bookmark{entry_.settled, entry_.spent, start_time_};
}

Sequence Ledger::suspect_until() const {
    const Lock lock{mutex_};
    return suspect_until_;
}

void Ledger::ask_for_delivery_limit() {
    const Lock lock{mutex_};
    changed(Urgency::soon);
}

std::uint32_t Ledger::charges(Sequence sequence) const {
    const Lock lock{mutex_};
    const auto found = entry_.charges.find(sequence);
    if (found == entry_.charges.end()) return 0;
    return found->second - (charged_by_this_owner_.contains(sequence) ? 1 : 0);
}

void Ledger::charge(Sequence sequence) {
    const Lock lock{mutex_};
    if (closed_ || !charged_by_this_owner_.insert(sequence).second) return;
    ++entry_.charges[sequence];
    changed(Urgency::soon);
}

void Ledger::refund(Sequence sequence) {
    if (charged_by_this_owner_.erase(sequence) == 0) return;
    if (--entry_.charges[sequence] == 0) entry_.charges.erase(sequence);
}

void Ledger::skip(Sequence first, Sequence end) {
    const Lock lock{mutex_};
    if (closed_ || seeking_) return;
    entry_.settled.add(first, end);
    entry_.charges.erase(entry_.charges.lower_bound(first), entry_.charges.lower_bound(end));
    changed(Urgency::soon);
}

void Ledger::reach_start_time() {
    const Lock lock{mutex_};
    if (closed_ || seeking_) return;
    start_time_.reset();
    changed(Urgency::soon);
}

bool Ledger::settle(Deliveries deliveries, std::optional<Seek> seek) {
    std::size_t incoming_bytes = 0;
    for (const Delivery* delivery : deliveries) {
        if (const Commit* published = delivery->published()) {
            incoming_bytes += published->size_bytes();
        } else if (!delivery->settlement.keeps_published) {
            incoming_bytes += size_bytes(delivery->record);
        }
    }
    const Lock lock{mutex_};
    if (closed_ || is_half_changed_) return false;
    if (incoming_bytes > 0) make_room(incoming_bytes);
    is_half_changed_ = true;
    for (const Delivery* delivery : deliveries) apply(*delivery);
    if (seek) apply_seek(*seek);
    is_half_changed_ = false;
    // Commit at once if the settlements append records, which readers may be waiting for, or
    // include a retry or a seek. Only plain acks can wait to share a commit with later ones.
    changed(incoming_bytes > 0 || seek ? Urgency::now : Urgency::soon);
    return true;
}

void Ledger::apply(const Delivery& delivery) {
    const Record& record = delivery.record;
    const Settlement& settlement = delivery.settlement;
    if (!settlement.settles()) return refund(record.sequence);

    if (const Commit* published = delivery.published()) open_.append(*published);
    if (settlement.action == Action::dead_letter) {
        SF_ASSERT(settings_.policy.dead_letter_key);
        add_dead_letter(open_, sender_, settings_.policy.dead_letter_key.value_or(""), delivery);
    } else if (settlement.action == Action::retry && settlement.delay.count() > 0) {
        retries_.add(record, delivery.attempt, settlement.delay);
    } else if (settlement.action == Action::retry) {
        add_copy(open_, sender_, copy_key(), record, delivery.attempt);
    }
    if (seeking_) entry_.spent.add(record.sequence);
    if (!seeking_ || record.sequence < *seeking_) entry_.settled.add(record.sequence);
    if (!entry_.charges.empty()) {
        entry_.charges.erase(record.sequence);
        charged_by_this_owner_.erase(record.sequence);
    }
}

void Ledger::apply_seek(Seek seek) {
    const Sequence target = std::min(seek.to.next, max_number);
    start_time_ = start_time_of(seek.to);
    entry_.spent.add(entry_.settled);
    // If an earlier seek is still under way, this one replaces it. The earlier seek may have
    // removed sequences from `settled`, so restore them from `spent`, which includes everything
    // that was settled before that seek.
    if (seeking_) entry_.settled = entry_.spent;
    // Everything from the target on becomes unsettled. A forward seek also marks the records that
    // it jumps over as settled, starting at `seek.from`, the message that asked for it. Unsettled
    // records below both `seek.from` and the target stay unsettled, and are still delivered.
    entry_.settled.remove_from(target);
    entry_.settled.add(seek.from, target);
    entry_.delivery_limit = suspect_until_ = 0;
    entry_.charges.clear();
    charged_by_this_owner_.clear();
    seeking_ = target;
}

std::optional<RetrySchedule::Due> Ledger::pop_due(Instant now) {
    const Lock lock{mutex_};
    return retries_.pop_due(now);
}

void Ledger::fire(const RetrySchedule::Due& due, const Record* record) {
    const Lock lock{mutex_};
    if (is_half_changed_) return;
    if (record != nullptr) make_room(size_bytes(*record));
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

void Ledger::seal() {
    SF_ASSERT(urgency_ != Urgency::none && !is_half_changed_);
    is_half_changed_ = true;
    const Sequence base = entry_.settled.base();
    if (closed_) {
        entry_.delivery_limit = base < suspect_until_ ? suspect_until_ : 0;
    } else if (!seeking_) {
        const Sequence cursor = cursor_.load(std::memory_order_relaxed);
        const Sequence read = cursor - std::min(cursor, std::exchange(sealed_cursor_, cursor));
        entry_.delivery_limit = std::max(
            entry_.delivery_limit, cursor + std::clamp(lead_factor * read, min_lead, max_lead));
    }
    if (entry_.spent.end() <= base && !seeking_) entry_.spent = {};
    ++entry_.serial;

    open_.require(entry_name_, sealed_value_);
    sealed_value_ = encode(entry_);
    open_.set(entry_name_, *sealed_value_);
    if (start_time_) {
        open_.set(start_time_entry_name(sender_.name), encode(*start_time_, entry_));
    } else if (has_sealed_start_time_) {
        open_.erase(start_time_entry_name(sender_.name));
    }
    has_sealed_start_time_ = start_time_.has_value();
    retries_.write_changes(open_, entry_.id);
    const Sequence pin = std::min(base, retries_.oldest().value_or(base));
    if (pin != std::exchange(sealed_pin_, pin)) {
        open_.set(pin_name(entry_.key, sender_.name), encode_numbers({pin}));
    }
    sealed_.push_back({std::exchange(open_, std::exchange(spare_, Commit{Purpose::settlement})),
                       entry_.delivery_limit});
    urgency_ = Urgency::none;
    is_half_changed_ = false;
}

Result<void> Ledger::commit() {
    const Lock turn{commit_mutex_};
    const Lock lock{mutex_};
    if (is_half_changed_) return fail(ErrorCode::closed, "memory ran out during a settlement");
    if (urgency_ != Urgency::none) seal();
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

void Ledger::close() {
    const Lock lock{mutex_};
    closed_ = true;
    while (!charged_by_this_owner_.empty()) refund(*charged_by_this_owner_.begin());
    changed(Urgency::now);
}

Lag Ledger::lag() const {
    // Statistics have no way to report an error. The subscription meets the same one when it reads.
    const KeyRange range = file_.handle().range(settings_.key).value_or(KeyRange{});
    const Lock lock{mutex_};
    return {entry_.settled.count_missing(range.floor, range.next), retries_.size()};
}

std::optional<Sequence> Ledger::idle_position() const {
    const Lock lock{mutex_};
    if (urgency_ != Urgency::none || !sealed_.empty() || retries_.size() > 0 || seeking_) {
        return std::nullopt;
    }
    return entry_.settled.base();
}

}  // namespace streamfile::detail
