#include "runtime/file_broker/sources/message_reader.hpp"

#include "format/file/delay.hpp"
#include "runtime/delivery/retry_headers.hpp"
#include "runtime/file_broker/file/loss.hpp"
#include "runtime/persistence/aside.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile::detail {

using Reading = Source::Reading;

Sequence MessageReader::plain_from(const SubscriptionEdit::Key& key, Sequence suspect_until) {
    const KeyPosition& position = key.position;
    if (position.start_time) return max_number;
    return std::max({position.settled.end(), position.spent.end(), suspect_until, key.waits.end,
                     position.charges.empty() ? 0 : position.charges.rbegin()->first + 1});
}

MessageReader::MessageReader(SharedFile& file, Ownership& owner)
    : file_(file),
      owner_(owner),
      claim_(owner.settings().is_shared ? &owner.unread_claim() : nullptr),
      can_park_(file.handle().format() != Format::one && claim_ == nullptr),
      reader_(file.store(), owner.settings().visibility) {}

void MessageReader::start(std::string_view key, Stretch stretch) {
    decoder_.close();
    key_ = key;
    reader_.set_key(key);
    stretch_ = stretch;
}

void MessageReader::use_block(BlockWalk& walk) {
    if (walk.block().ref.first > cursor() || cursor() >= end()) return;
    // After a failure the key's own reader is used, which meets the same one and reports it.
    if (!walk.open(decoder_, owner_.settings().visibility).value_or(false)) decoder_.close();
}

void MessageReader::rest() {
    reader_.rest();
    decoder_ = {};
    aside_.reset();
}

Reading MessageReader::next(Delivery& delivery) {
    Ledger& ledger = owner_.ledger();
    Sequence& cursor = stretch_.first;
    while (true) {
        if (cursor < std::min(stretch_.plain_from, stretch_.end) && !skip_settled()) [[unlikely]]
            return Reading::stopped;
        if (cursor >= stretch_.end) return Reading::none;
        Verdict verdict = Verdict::deliver;
        if (decoder_.remaining() > 0 ? !next_of_block(delivery.record)
                                     : !reader_.next_if_plain(cursor, delivery.record)) {
            verdict = read(delivery.record);
            if (verdict == Verdict::pass) continue;
            if (verdict == Verdict::stop) return Reading::stopped;
            if (delivery.record.sequence == 0 && stretch_.end == max_number) return Reading::none;
        }
        if (delivery.record.sequence != cursor) [[unlikely]] {
            stop_with({ErrorCode::outcome_unknown,
                       fmt::format("record {} of {} has gone from the file, as after a failed "
                                   "sync; start the app again",
                                   cursor, key_)});
            return Reading::stopped;
        }
        if (claim_ != nullptr && !claim_->take(cursor)) {
            stretch_.end = cursor;
            return Reading::none;
        }
        verdict = describe(delivery);
        if (verdict == Verdict::deliver &&
            (ledger.admits(cursor) || (owner_.commit() && ledger.admits(cursor)))) [[likely]] {
            ++cursor;
            return Reading::message;
        }
        if (verdict == Verdict::pass) ++cursor;
        // Millions of records in a row may be delayed.
        if (verdict != Verdict::pass || ledger.is_void() || owner_.status().is_halted() ||
            (ledger.is_full() && !owner_.commit())) {
            decoder_.close();
            return Reading::stopped;
        }
    }
}

bool MessageReader::skip_settled() {
    if (claim_ != nullptr) return true;
    const Result<Sequence> next =
        owner_.ledger().inspect([&](SubscriptionEdit& edit) -> Result<Sequence> {
            return SF_TRY(edit.key(key_))->position.settled.next_missing(cursor());
        });
    if (!next) stop_with(next.error());
    skip_to(next.value_or(cursor()));
    return next.has_value();
}

bool MessageReader::next_of_block(Record& record) {
    while (decoder_.remaining() > 0 && decoder_.next(record)) {
        if (record.sequence == cursor()) return true;
    }
    decoder_.close();
    return false;
}

MessageReader::Verdict MessageReader::read(Record& record) {
    const Result<std::optional<Record>> found = reader_.next(cursor());
    if (!found) return read_after_failure(found.error(), record);
    record = found->value_or(Record{});
    return Verdict::deliver;
}

MessageReader::Verdict MessageReader::read_after_failure(const Error& error, Record& record) {
    const Loss loss = reader_.loss();
    Sequence end = loss.key.empty() ? cursor() : std::clamp(loss.last + 1, cursor(), this->end());
    bool is_settled = false;
    aside_.reset();
    const auto look_aside = [&](SubscriptionEdit& edit) -> Result<void> {
        is_settled =
            claim_ == nullptr && SF_TRY(edit.key(key_))->position.settled.contains(cursor());
        if (is_settled) return {};
        SF_TRY(edit.scan_waits(key_, {cursor(), end}, [&](const Wait& wait) {
            if (wait.aside_bytes > 0) end = wait.sequence;
            return wait.aside_bytes == 0;
        }));
        if (end == cursor())
            aside_ =
                std::make_unique<OwnedRecord>(SF_TRY(read_aside(edit.subscription(), key_, end)));
        return {};
    };
    if (end > cursor()) {
        // Another process may just have moved the record aside.
        Ledger& ledger = owner_.ledger();
        const Result<void> looked =
            ledger.catch_up().and_then([&] { return ledger.inspect(look_aside); });
        if (!looked) return stop_with(looked.error());
    }
    if (is_settled) return skip_settled() ? Verdict::pass : Verdict::stop;
    if (aside_) {
        record = aside_->view();
        return Verdict::deliver;
    }
    if (!skip_loss_or_fail(error, end - cursor(), owner_.settings(), file_, owner_.status())) {
        return Verdict::stop;
    }
    if (end > cursor()) owner_.ledger().note(key_, Journal::Skipped{{cursor(), end}});
    skip_to(end);
    return Verdict::pass;
}

MessageReader::Verdict MessageReader::stop_with(const Error& error) {
    owner_.status().fail(file_.classify(error));
    return Verdict::stop;
}

inline MessageReader::Verdict MessageReader::describe(Delivery& delivery) {
    const Record& record = delivery.record;
    delivery.attempt = 1;
    delivery.tag = 0;
    delivery.is_suspect = delivery.exhausted = false;
    delivery.due = {};
    delivery.can_be_parked = can_park_;
    const bool has_history = record.sequence < stretch_.plain_from || owner_.suspects().are_left();
    if (!has_history && record.extension.empty()) [[likely]]
        return Verdict::deliver;
    return describe_past(delivery, has_history);
}

MessageReader::Verdict MessageReader::describe_past(Delivery& delivery, bool has_history) {
    Record& record = delivery.record;
    Ledger& ledger = owner_.ledger();
    History history;
    if (has_history) {
        const Result<History> found =
            ledger.inspect([&](SubscriptionEdit& edit) { return look_up(edit, record); });
        if (!found) return stop_with(found.error());
        history = *found;
    }
    if (history.is_passed) return Verdict::pass;
    const std::optional<Lineage> lineage = lineage_of(record);
    if (lineage && lineage->kind != Lineage::Kind::dead_letter) {
        delivery.attempt = saturating_add(lineage->attempts, 1);
    }
    const std::uint32_t own_attempt = delivery.attempt;
    // A retry copy that is addressed to this subscription is delivered unless it is spent, even if
    // it is before the start time.
    const bool is_wanted = lineage && lineage->kind == Lineage::Kind::addressed_copy
                               ? lineage->sender == ledger.id() && !history.is_spent
                               : !history.is_early;
    if (history.attempts) {
        delivery.attempt = saturating_add(*history.attempts, 1);
        delivery.due = history.due;
        delivery.tag = has_waited;
    } else if (!is_wanted) {
        ledger.note(key_, Journal::Skipped{{record.sequence, record.sequence + 1}});
        return Verdict::pass;
    } else if (delay(record)) {
        return Verdict::pass;
    }

    const std::uint32_t charges = history.charges.value_or(0);
    delivery.attempt = saturating_add(delivery.attempt, charges);
    delivery.is_suspect = history.charges ||
                          (has_history && owner_.suspects().contains(record, history.is_in_window));
    if (charges > 0 &&
        delivery.attempt > owner_.settings().policy.max_attempts.value_or(delivery.attempt)) {
        --delivery.attempt;
        delivery.exhausted = true;
    } else if (delivery.attempt != own_attempt) {
        headers_ = copy_headers(record.headers, delivery.attempt - 1);
        record.headers = headers_;
    }
    return Verdict::deliver;
}

Result<MessageReader::History> MessageReader::look_up(SubscriptionEdit& edit,
                                                      const Record& record) {
    const SubscriptionEdit::Key& key = *SF_TRY(edit.key(key_));
    const KeyPosition& position = key.position;
    const Sequence sequence = record.sequence;
    const Sequence suspect_until = owner_.ledger().suspect_until();
    History history{.is_passed = claim_ == nullptr && position.settled.contains(sequence),
                    .is_early = SF_TRY(is_early(edit, position, record)),
                    .is_spent = position.spent.contains(sequence),
                    .is_in_window = edit.entry().pattern || sequence < suspect_until};
    if (const auto charged = position.charges.find(sequence); charged != position.charges.end()) {
        history.charges = charged->second;
    }
    const Wait wait = SF_TRY(edit.find_wait(key_, sequence)).value_or(Wait{});
    if (wait.kind == Wait::Kind::unsettled) {
        const WaitClock& clock = edit.waiting().clock();
        history.is_passed |= wait.woken_by > last_woken_by_;
        history.attempts = wait.attempts;
        if (wait.due > clock.now() && claim_ == nullptr) history.due = clock.instant_of(wait.due);
        history.is_in_window &= clock.instant_of(wait.due) < owner_.owner_since();
    }
    if (stretch_.plain_from == max_number) stretch_.plain_from = plain_from(key, suspect_until);
    return history;
}

Result<bool> MessageReader::is_early(SubscriptionEdit& edit, const KeyPosition& position,
                                     const Record& record) {
    const std::optional<StartTime> start = position.start_time;
    if (!start || record.sequence < start->first) return false;
    if (record.timestamp < start->time) {
        // Another member may have the first record that reaches the time.
        return claim_ == nullptr ||
               SF_TRY(edit.handle().resolve(key_, Position::time(start->time))).next >
                   record.sequence;
    }
    if (claim_ == nullptr || position.settled.next_missing(start->first) >= record.sequence) {
        SF_TRY(owner_.ledger().note_reading(edit, key_, Journal::Started{}));
    }
    return false;
}

bool MessageReader::delay(const Record& record) {
    const std::optional<Delay> asked = delay_of(record);
    if (!asked) return false;
    const std::chrono::nanoseconds left = asked->left(record, file_.clock().wall());
    if (left.count() == 0) return false;
    const Wait wait{.sequence = record.sequence,
                    .due = {},
                    .kind = Wait::Kind::original,
                    .reason = WaitReason::delay,
                    .deliver_at = std::chrono::ceil<std::chrono::milliseconds>(asked->deliver_at)};
    // The commit sets the timer, so it must not come after the time is up.
    const bool is_near = left < std::chrono::milliseconds{100};
    owner_.ledger().note(key_, Journal::Waiting{wait, after(file_.clock().now(), left)},
                         is_near ? Ledger::Urgency::now : Ledger::Urgency::soon);
    return true;
}

}  // namespace streamfile::detail
