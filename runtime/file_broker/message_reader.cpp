#include "runtime/file_broker/message_reader.hpp"

#include "runtime/delivery/retry_headers.hpp"
#include "runtime/file_broker/loss.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile::detail {

using Reading = Source::Reading;

MessageReader::MessageReader(SharedFile& file, Ownership& owner)
    : file_(file),
      owner_(owner),
      can_park_(file.handle().format() != Format::one),
      reader_(file.store(), owner.settings().visibility) {}

void MessageReader::start(std::string_view key, Ledger::Stretch stretch) {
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
    kept_.reset();
}

bool MessageReader::next_of_block(Record& record) {
    while (decoder_.remaining() > 0 && decoder_.next(record)) {
        if (record.sequence == cursor()) return true;
    }
    decoder_.close();
    return false;
}

Reading MessageReader::next(Delivery& delivery) {
    Ledger& ledger = owner_.ledger();
    Sequence& cursor = stretch_.first;
    while (true) {
        if (cursor < std::min(stretch_.plain_from, stretch_.end)) [[unlikely]]
            cursor = ledger.next_unsettled(key_, cursor);
        if (cursor >= stretch_.end) return Reading::none;
        Record& record = delivery.record;
        if (decoder_.remaining() > 0 ? !next_of_block(record)
                                     : !reader_.next_if_plain(cursor, record)) {
            const Result<std::optional<Record>> read = reader_.next(cursor);
            if (!read && note_failure(read.error())) continue;
            if (!read) return Reading::stopped;
            if (!*read && stretch_.end == max_number) return Reading::none;
            record = read->value_or(Record{});
        }
        if (record.sequence != cursor) [[unlikely]] {
            owner_.status().fail({ErrorCode::outcome_unknown,
                                  fmt::format("record {} of {} has gone from the file, as after "
                                              "a failed sync; start the app again",
                                              cursor, key_)});
            return Reading::stopped;
        }
        if (!describe(delivery)) {
            ledger.skip(key_, cursor, cursor + 1);
            ++cursor;
        } else if (ledger.admits(cursor) || (owner_.commit() && ledger.admits(cursor))) {
            ++cursor;
            return Reading::message;
        } else {
            decoder_.close();
            return Reading::stopped;
        }
    }
}

bool MessageReader::note_failure(const Error& error) {
    const Loss loss = reader_.loss();
    const Sequence end =
        loss.key.empty() ? cursor() : std::clamp(loss.last + 1, cursor(), this->end());
    if (!skip_loss_or_fail(error, end - cursor(), owner_.settings(), file_, owner_.status())) {
        return false;
    }
    if (end > cursor()) owner_.ledger().skip(key_, cursor(), end);
    skip_to(end);
    return true;
}

Reading MessageReader::read_again(RetrySchedule::Due due, Delivery& delivery) {
    start(due.key, {});
    kept_ = std::exchange(due.record, std::nullopt);
    const Result<Record> record = kept_ ? kept_->view() : reader_.read(key_, due.retry.sequence);
    if (record) {
        delivery.record = *record;
        describe(delivery, due.retry.attempts);
        delivery.tag = Ledger::tag_of(due);
        delivery.can_be_parked = false;
        return Reading::message;
    }
    if (!skip_loss_or_fail(record.error(), 1, owner_.settings(), file_, owner_.status())) {
        return Reading::stopped;
    }
    owner_.ledger().fire(due, nullptr);
    return Reading::none;
}

inline bool MessageReader::describe(Delivery& delivery, std::optional<std::uint32_t> attempts) {
    const Record& record = delivery.record;
    delivery.attempt = 1;
    delivery.tag = 0;
    delivery.is_suspect = delivery.exhausted = false;
    delivery.due = {};
    delivery.can_be_parked = can_park_;
    const bool has_history =
        record.sequence < stretch_.plain_from || attempts || owner_.suspects().are_left();
    if (!has_history && record.extension.empty()) [[likely]]
        return true;
    return describe_past(delivery, attempts, has_history);
}

bool MessageReader::describe_past(Delivery& delivery, std::optional<std::uint32_t> attempts,
                                  bool has_history) {
    Record& record = delivery.record;
    Ledger::History history;
    if (has_history) {
        history = owner_.ledger().look_up(record);
        if (stretch_.plain_from == max_number && !history.is_early)
            stretch_.plain_from = history.plain_from;
    }
    const std::optional<Lineage> lineage = lineage_of(record);
    if (lineage && lineage->kind != Lineage::Kind::dead_letter) {
        delivery.attempt = saturating_add(lineage->attempts, 1);
    }
    // A retry copy that is addressed to this subscription is delivered unless it is spent, even if
    // it is before the start time.
    const bool is_wanted = lineage && lineage->kind == Lineage::Kind::addressed_copy
                               ? lineage->sender == owner_.ledger().id() && !history.is_spent
                               : !history.is_early;
    if (!is_wanted && !attempts) return false;

    const std::uint32_t own_attempt = delivery.attempt;
    if (history.wait && !attempts) {
        attempts = history.wait->attempts;
        delivery.due = history.wait->due;
    }
    if (attempts) delivery.attempt = saturating_add(*attempts, 1);
    delivery.attempt = saturating_add(delivery.attempt, history.charges);
    delivery.is_suspect = history.charges > 0 ||
                          (has_history && owner_.suspects().contains(record, history.is_in_window));
    if (history.charges > 0 &&
        delivery.attempt > owner_.settings().policy.max_attempts.value_or(delivery.attempt)) {
        --delivery.attempt;
        delivery.exhausted = true;
    } else if (delivery.attempt != own_attempt) {
        headers_ = copy_headers(record.headers, delivery.attempt - 1);
        record.headers = headers_;
    }
    return true;
}

}  // namespace streamfile::detail
