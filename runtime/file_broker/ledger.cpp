#include "runtime/file_broker/ledger.hpp"

#include "format/errors/try.hpp"
#include "runtime/file_broker/copies.hpp"

namespace streamfile::detail {
namespace {

using Action = Settlement::Action;

/// A ledger starts a new group when the current one would grow beyond this size.
constexpr std::size_t group_bytes = std::size_t{4} << 20;
/// Under a pattern, the reader commits after this many changes. That bounds the keys in memory, and
/// what a crash brings back. For one key, the delivery limit does so.
constexpr std::size_t group_changes = 4096;
/// The search for keys must have passed this many bytes for that alone to be worth a commit.
constexpr std::uint64_t noteworthy_walk_bytes = std::uint64_t{1} << 20;

}  // namespace

Ledger::Ledger(SharedFile& file, const Settings& settings, std::function<void(Urgency)> on_change)
    : file_(file),
      settings_(settings),
      on_change_(std::move(on_change)),
      keys_(file, subscription_),
      retries_(file) {}

StoredSubscription Ledger::stored() const {
    const Lock lock{mutex_};
    return subscription_;
}

Result<Ledger::Stretch> Ledger::open(std::string_view name, Sequence end, WalkPlace place) {
    const Lock lock{mutex_};
    OpenKey& key = *SF_TRY(keys_.open(name));
    KeyPosition& position = key.standing.position;
    const Sequence base = position.settled.base();
    if (!subscription_.entry.pattern) return Stretch{base, end, key.plain_from()};

    place_ = place;
    const Stretch stretch{std::max(base, key.handed_out), std::max(end, position.delivery_limit),
                          key.plain_from()};
    key.handed_out = stretch.end;
    // Retention holds all of a key in which the subscription has no pin.
    if ((stretch.end > std::max(base, position.delivery_limit) || key.stored.pin == 0) &&
        !closed_) {
        position.delivery_limit = stretch.end;
        keys_.change(key);
        changed(Urgency::soon);
    }
    keys_.close_if_done(key, committed_serial_);
    return stretch;
}

void Ledger::set_place(WalkPlace place) {
    const Lock lock{mutex_};
    place_ = place;
    const WalkPlace stored = subscription_.entry.pattern.value_or(PatternPosition{}).place;
    if (!closed_ &&
        (place.salt != stored.salt || place.frame > stored.frame + noteworthy_walk_bytes)) {
        changed(Urgency::soon);
    }
}

std::vector<std::string> Ledger::resume() {
    const Lock lock{mutex_};
    std::vector<std::string> names;
    for (auto& [name, key] : keys_.all()) {
        names.push_back(name);
        key.handed_out = 0;
        if (!std::exchange(key.standing.seeking, std::nullopt)) continue;
        KeyPosition& position = key.standing.position;
        // The reader is about to look up the same row, and reports it if that fails.
        const Sequence end = file_.handle().range(name).value_or(KeyRange{1, max_number}).next;
        keys_.fit(position, end);
        cursor_ = stored_cursor_ = position.settled.base();
        keys_.change(key);
        changed(Urgency::soon);
    }
    return names;
}

std::optional<Timestamp> Ledger::start_time() {
    const Lock lock{mutex_};
    if (const std::optional<PatternPosition>& pattern = subscription_.entry.pattern) {
        const bool is_time = pattern->start.kind() == Position::Kind::time;
        return is_time ? std::optional{pattern->start.timestamp()} : std::nullopt;
    }
    const std::optional<StartTime>& start = keys_.find(settings_.key)->standing.position.start_time;
    return start ? std::optional{start->time} : std::nullopt;
}

Ledger::History Ledger::look_up(const Record& record) {
    const Lock lock{mutex_};
    OpenKey* key = keys_.find(record.key);
    if (key == nullptr) return {};
    Standing& standing = key->standing;
    const Sequence sequence = record.sequence;
    History history{
        .is_spent = standing.position.spent.contains(sequence),
        .is_in_window = subscription_.entry.pattern || sequence < standing.suspect_until,
        .charges = standing.earlier_charges(sequence)};
    if (const auto wait = key->waits.find(sequence); wait != key->waits.end()) {
        history.wait = wait->second;
        history.is_in_window &= wait->second.is_inherited;
    }
    if (std::optional<StartTime>& start = standing.position.start_time;
        start && sequence >= start->first) {
        history.is_early = record.timestamp < start->time;
        if (!history.is_early && !closed_ && !standing.seeking) {
            start.reset();
            keys_.change(*key);
            changed(Urgency::soon);
        }
    }
    history.plain_from = key->plain_from();
    return history;
}

Sequence Ledger::next_unsettled(std::string_view name, Sequence sequence) {
    const Lock lock{mutex_};
    const OpenKey* key = keys_.find(name);
    return key == nullptr ? max_number : key->standing.position.settled.next_missing(sequence);
}

void Ledger::skip(std::string_view name, Sequence first, Sequence end) {
    const Lock lock{mutex_};
    OpenKey* key = keys_.find(name);
    if (closed_ || key == nullptr || key->standing.seeking) return;
    key->standing.skip(first, end);
    keys_.erase_settled_waits(open_, *key, first, end);
    keys_.change(*key);
    changed(Urgency::soon);
}

bool Ledger::ask_for_delivery_limit() {
    const Lock lock{mutex_};
    if (subscription_.entry.pattern) return true;
    changed(Urgency::soon);
    return false;
}

void Ledger::set_charged(std::string_view name, Sequence sequence, bool is_charged) {
    const Lock lock{mutex_};
    OpenKey* key = keys_.find(name);
    if (closed_ || key == nullptr) return;
    is_charged ? key->standing.charge(sequence) : key->standing.refund(sequence);
    keys_.change(*key);
    changed(Urgency::soon);
}

void Ledger::set_lapses(std::uint32_t lapses) {
    const Lock lock{mutex_};
    if (closed_) return;
    const std::string name = lapses_entry_name(subscription_.name);
    lapses > 0 ? open_.set(name, encode_numbers({lapses})) : open_.erase(name);
    changed(Urgency::soon);
}

bool Ledger::settle(Deliveries deliveries, std::span<const Seek> seeks) {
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
    for (const Seek& seek : seeks) apply(seek);
    is_half_changed_ = false;
    open_changes_ += deliveries.size() - 1;
    // Commit without delay if the settlements append records, which readers may be waiting for, or
    // include a retry or a seek. Only plain acks can wait to share a commit with later ones.
    changed(incoming_bytes > 0 || !seeks.empty() ? Urgency::now : Urgency::soon);
    return true;
}

void Ledger::apply(const Delivery& delivery) {
    const Settlement& settlement = delivery.settlement;
    const Sequence sequence = delivery.record.sequence;
    // A key stays open for as long as one of its messages is in flight.
    OpenKey* const found = keys_.find(delivery.record.key);
    SF_ASSERT(found != nullptr);
    OpenKey& key = *found;
    keys_.change(key);
    if (settlement.stays_in_lane || !settlement.settles()) [[unlikely]] {
        key.standing.refund(sequence);
        if (delivery.tag == 0 && settlement.action == Action::retry) add_retry(delivery, key);
        if (delivery.tag == 0 || settlement.stays_in_lane) return;
        retries_.put_back(RetrySchedule::Cell{delivery.tag - 1});
        --key.due_retries;
        return;
    }
    note_settled(delivery, key, open_);
    add_records(delivery, open_);
    if (settlement.action == Action::retry) add_retry(delivery, key);
}

void Ledger::add_records(const Delivery& delivery, Commit& commit) const {
    if (const Commit* published = delivery.published()) commit.append(*published);
    if (delivery.settlement.action != Action::dead_letter) return;
    SF_ASSERT(settings_.policy.dead_letter_key);
    add_dead_letter(commit, {id_, subscription_.name},
                    settings_.policy.dead_letter_key.value_or(""), delivery);
}

void Ledger::add_retry(const Delivery& delivery, OpenKey& key) {
    const Record& record = delivery.record;
    const Settlement& settlement = delivery.settlement;
    if (!settlement.stays_in_lane && settlement.delay.count() <= 0) {
        return add_copy(open_, {id_, subscription_.name}, copy_key(record), record,
                        delivery.attempt);
    }
    // Release 1.0 may fire a retry in a file of format 1, and would leave the error behind.
    const std::string error = file_.handle().format() == Format::one ? "" : error_of(delivery);
    if (!error.empty()) {
        open_.set(entry_name(EntryKind::error, id_, key.name, record.sequence), error);
    } else if (key.waits.contains(record.sequence)) {
        open_.erase(entry_name(EntryKind::error, id_, key.name, record.sequence));
    }
    if (settlement.stays_in_lane) {
        key.standing.clear_charges(record.sequence);
        keys_.set_wait(open_, key, record.sequence, delivery.attempt, settlement.delay);
    } else {
        retries_.add(record, delivery.attempt, settlement.delay, !error.empty());
    }
}

void Ledger::note_settled(const Delivery& delivery, OpenKey& key, Commit& commit) {
    const Sequence sequence = delivery.record.sequence;
    if (delivery.tag != 0) {
        // The original of a waiting retry is settled already, unless a seek has gone back over it.
        // Then it has a delivery of its own.
        key.standing.clear_charges(sequence);
        return erase_retry(RetrySchedule::Cell{delivery.tag - 1}, key, commit);
    }
    key.standing.settle(sequence);
    if (!key.waits.empty()) keys_.erase_settled_waits(commit, key, sequence, sequence + 1);
}

void Ledger::apply(const Seek& seek) {
    OpenKey& key = *keys_.find(seek.key);
    key.standing.seek(seek);
    if (!subscription_.entry.pattern) key.standing.position.delivery_limit = 0;
    keys_.erase_settled_waits(open_, key, 0, max_number);
}

void Ledger::erase_retry(RetrySchedule::Cell cell, OpenKey& key, Commit& commit) {
    const WaitingRetry retry = retries_.erase(cell);
    if (retry.has_error) commit.erase(entry_name(EntryKind::error, id_, key.name, retry.sequence));
    --key.due_retries;
    keys_.change(key);
}

Result<std::optional<RetrySchedule::Due>> Ledger::pop_due(Instant now) {
    const Lock lock{mutex_};
    std::optional<RetrySchedule::Due> due = closed_ ? std::nullopt : retries_.pop_due(now);
    if (!due) return std::nullopt;
    const Result<OpenKey*> key = keys_.open(due->key);
    if (!key) retries_.put_back(due->cell);
    ++SF_TRY(key)->due_retries;
    return due;
}

void Ledger::fire(const RetrySchedule::Due& due, const Record* record) {
    const Lock lock{mutex_};
    if (record != nullptr) make_room(size_bytes(*record));
    if (closed_ || is_half_changed_) return;
    is_half_changed_ = true;
    if (record != nullptr) {
        add_copy(open_, {id_, subscription_.name}, copy_key(*record), *record, due.retry.attempts);
    }
    erase_retry(due.cell, *keys_.find(due.key), open_);
    is_half_changed_ = false;
    changed(Urgency::now);
}

Instant Ledger::next_deadline() const {
    const Lock lock{mutex_};
    return retries_.next_deadline();
}

std::size_t Ledger::uncommitted_bytes() const {
    const Lock lock{mutex_};
    std::size_t bytes = open_.size_bytes();
    for (const Group& group : sealed_) bytes += group.commit.size_bytes();
    return bytes;
}

void Ledger::make_room(std::size_t incoming_bytes) {
    if (open_.size_bytes() + incoming_bytes <= group_bytes) return;
    while (is_trying_) try_ended_.wait(mutex_);
    if (is_half_changed_) return;
    if (urgency_ != Urgency::none) seal();
    is_full_ = true;
}

void Ledger::changed(Urgency urgency) {
    if (++open_changes_ >= group_changes && subscription_.entry.pattern) is_full_ = true;
    if (urgency <= urgency_) [[likely]]
        return;
    urgency_ = urgency;
    on_change_(urgency);
}

void Ledger::close(bool leaves_suspects) {
    const Lock lock{mutex_};
    if (std::exchange(closed_, true)) return;
    for (auto& [name, key] : keys_.all()) {
        Standing& standing = key.standing;
        if (!leaves_suspects) standing.suspect_until = 0;
        if (!standing.charged_by_this_owner.empty()) keys_.change(key);
        while (!standing.charged_by_this_owner.empty()) {
            standing.refund(*standing.charged_by_this_owner.begin());
        }
    }
    if (subscription_.entry.pattern) subscription_.entry.pattern->is_running = leaves_suspects;
    changed(Urgency::now);
}

std::uint64_t Ledger::waiting_retries() const {
    const Lock lock{mutex_};
    return retries_.size() + keys_.wait_count();
}

std::uint64_t Ledger::lag(KeyRange held) {
    const Lock lock{mutex_};
    return keys_.find(settings_.key)
        ->standing.position.settled.count_missing(held.floor, held.next);
}

std::optional<std::uint64_t> Ledger::idle_mark() {
    const Lock lock{mutex_};
    if (urgency_ != Urgency::none || !sealed_.empty() || retries_.size() > 0) return std::nullopt;
    if (subscription_.entry.pattern) {
        return keys_.empty() ? std::optional{committed_serial_} : std::nullopt;
    }
    const Standing& standing = keys_.find(settings_.key)->standing;
    return standing.seeking ? std::nullopt : std::optional{standing.position.settled.base()};
}

}  // namespace streamfile::detail
