#include "runtime/file_broker/sources/sole_source.hpp"

namespace streamfile::detail {

SoleSource::SoleSource(Parts parts) : DurableSource(std::move(parts)), fresh_(file(), owner()) {}

Result<void> SoleSource::start_over(const StoredSubscription& stored) {
    woken_.reset();
    fresh_.start({}, {});
    fresh_.leave_woken_after(stored.entry.serial);
    is_behind_ = settings().lane_ordering() != Ordering::none && ledger().waiting_count() > 0;
    if (!stored.entry.pattern) return open(stored.entry.key, max_number);
    if (is_behind_) end_at_start_ = BlockWalk{SF_TRY(file().handle().live()), {}}.end();
    if (std::exchange(moves_, stored.entry.moves) == stored.entry.moves && search_) {
        search_->restart_rows();
    } else {
        search_ = std::make_unique<PatternSearch>(SF_TRY(file().handle().live()), stored);
    }
    return {};
}

void SoleSource::free_buffers() {
    fresh_.rest();
    again_.reset();
}

bool SoleSource::next(Delivery& delivery) {
    Reading reading = Reading::none;
    while (reading == Reading::none) {
        if (!is_ready()) return false;
        was_last_woken_ = woken_ || (ledger().has_woken() && !is_behind());
        if (was_last_woken_) [[unlikely]] {
            reading = next_woken(delivery);
            continue;
        }
        reading = fresh_.next(delivery);
        if (reading != Reading::none) [[likely]]
            break;
        const Reading found = find_stretch();
        if (found == Reading::stopped) return false;
        if (found == Reading::message || std::exchange(is_behind_, false)) continue;
        owner().suspects().note_end_of_reading();
        note_end();
        return false;
    }
    owner().set_read_to_the_end(false);
    return reading == Reading::message;
}

bool SoleSource::is_behind() {
    if (!search_) is_behind_ &= fresh_.cursor() < fresh_waits_end_;
    return is_behind_;
}

std::pair<Source::Reading, Sequence> SoleSource::read_again(std::string_view key,
                                                            Sequences sequences,
                                                            Delivery& delivery) {
    if (!again_) again_ = std::make_unique<MessageReader>(file(), owner());
    again_->start(key, {sequences.first, sequences.end, max_number - 1});
    const Reading reading = again_->next(delivery);
    return {reading, again_->cursor()};
}

Source::Reading SoleSource::next_woken(Delivery& delivery) {
    if (!woken_) woken_ = ledger().take_woken();
    if (!woken_) return Reading::none;
    Sequences& left = woken_->sequences;
    const auto [reading, cursor] = read_again(woken_->key, left, delivery);
    left.first = cursor;
    if (left.first >= left.end) woken_.reset();
    return reading;
}

Source::Reading SoleSource::find_stretch() {
    if (!search_) return Reading::none;
    skip_quiet_frames(*search_);
    const Result<std::optional<PatternSearch::Found>> next = search_->next();
    if (!next) return goes_on_after(next.error()) ? Reading::message : Reading::stopped;
    const std::optional<PatternSearch::Found>& found = *next;
    if (found) {
        const Result<void> opened = open(found->key, found->end);
        if (!opened && !goes_on_after(opened.error())) return Reading::stopped;
        if (opened && found->is_block) fresh_.use_block(search_->walk());
        const WalkPlace place = search_->place();
        is_behind_ &= !found->is_block || place.salt != end_at_start_.salt ||
                      place.frame <= end_at_start_.frame;
    }
    ledger().set_place(search_->place(), !found);
    return found ? Reading::message : Reading::none;
}

Result<void> SoleSource::open(std::string_view name, Sequence end) {
    return ledger().inspect([&](SubscriptionEdit& edit) -> Result<void> {
        const SubscriptionEdit::Key& key = *SF_TRY(edit.key(name));
        const Sequence base = key.position.settled.base();
        const Sequence limit = key.position.delivery_limit;
        MessageReader::Stretch stretch{base, end == 0 ? limit : end,
                                       MessageReader::plain_from(key, ledger().suspect_until())};
        if (search_ && end > 0) stretch.first = std::max(base, limit);
        // Retention holds all of a key in which the subscription has no pin.
        if (search_ && (end > std::max(base, limit) || key.stored.pin == 0)) {
            SF_TRY(ledger().note_reading(edit, name, Journal::Found{end}));
        }
        fresh_.start(name, stretch);
        fresh_waits_end_ = key.waits.end;
        return {};
    });
}

Source::Reading SoleSource::read_parked(std::string_view key, Sequences& sequences,
                                        Delivery& delivery) {
    const bool can_read =
        is_ready() && (!ledger().has_uncommitted_wait_in_order() || owner().commit());
    const auto [reading, cursor] = can_read ? read_again(key, sequences, delivery)
                                            : std::pair{Reading::stopped, sequences.first};
    if (reading == Reading::stopped) sequences.end = std::min(cursor, sequences.end);
    return reading;
}

Sequence SoleSource::pass_over_key(const Delivery& delivery) {
    // A key that is read by name is its subscription's only lane, and has no end to skip to. And a
    // message that is woken among parked sequences would be read twice.
    if (!search_ || was_last_woken_ || fresh_.cursor() < fresh_waits_end_) {
        return delivery.record.sequence + 1;
    }
    SF_ASSERT(delivery.record.sequence + 1 == fresh_.cursor());
    fresh_.skip_to(fresh_.end());
    return fresh_.end();
}

bool SoleSource::may_deliver(const Delivery& delivery) {
    if (delivery.tag != MessageReader::has_waited) return true;
    // An operator may have cancelled it. After an error it is delivered, and its settlement meets
    // the same one.
    const Record& record = delivery.record;
    return ledger()
        .inspect([&](SubscriptionEdit& edit) -> Result<bool> {
            return !SF_TRY(edit.key(record.key))->position.settled.contains(record.sequence);
        })
        .value_or(true);
}

}  // namespace streamfile::detail
