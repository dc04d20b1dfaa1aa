#include "runtime/file_broker/sources/replay_source.hpp"

#include "format/errors/try.hpp"
#include "format/file/delay.hpp"
#include "runtime/delivery/retry_headers.hpp"
#include "runtime/file_broker/file/copies.hpp"
#include "runtime/file_broker/file/loss.hpp"
#include "runtime/persistence/lag.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile::detail {

using Action = Settlement::Action;

ReplaySource::ReplaySource(std::shared_ptr<SharedFile> file, Settings settings,
                           std::shared_ptr<Status> status)
    : file_(std::move(file)),
      settings_(std::move(settings)),
      status_(std::move(status)),
      rereader_(file_->store()),
      retries_(*file_) {}

Result<void> ReplaySource::start() {
    if (settings_.policy.dead_letter_key) SF_TRY(file_->handle().writer());
    Handle& handle = file_->handle();
    if (is_pattern(settings_.key)) {
        SF_TRY(handle.refresh());
        SF_TRY(for_each_key(handle, SF_TRY(filter_of(settings_)),
                            [&](std::string_view key, KeyRange held) -> Result<void> {
                                held.floor = SF_TRY(handle.resolve(key, settings_.start)).next;
                                if (held.floor >= held.next) return {};
                                keys_.emplace_back(key, held);
                                later_records_ += held.next - held.floor;
                                return {};
                            }));
        std::ranges::reverse(keys_);
        cursor_ = 1;
    } else {
        key_ = settings_.key;
        reader_ = SF_TRY(file_->store().read(key_, Position::end(), {settings_.visibility}));
        SF_TRY(move_to(settings_.start));
        end_ = SF_TRY(handle.range(key_)).next;
    }
    status_->run();
    return {};
}

Result<void> ReplaySource::close() {
    closed_ = true;
    return {};
}

bool ReplaySource::next_key() {
    if (keys_.empty()) return false;
    const KeyRange left = keys_.back().second;
    key_ = std::move(keys_.back().first);
    keys_.pop_back();
    Result<Reader> reader =
        file_->store().read(key_, Position::sequence(left.floor), {settings_.visibility});
    if (!reader) {
        status_->fail(reader.error());
        return false;
    }
    reader_ = *std::move(reader);
    later_records_ -= left.next - left.floor;
    cursor_ = left.floor;
    end_ = left.next;
    return true;
}

Result<void> ReplaySource::move_to(Position position) {
    const Place place = SF_TRY(file_->handle().resolve(key_, position));
    cursor_ = place.next;
    return reader_->seek(place.seeks_time() ? position : Position::sequence(place.next));
}

bool ReplaySource::next(Delivery& delivery) {
    if (status_->is_over()) return false;
    if ((has_retried_ && next_retry(delivery)) || next_record(delivery)) {
        ++unsettled_;
        return true;
    }
    end_if_done();
    return false;
}

bool ReplaySource::next_retry(Delivery& delivery) {
    while (true) {
        {
            const Lock lock{mutex_};
            due_ = retries_.pop_due(file_->clock().now());
        }
        if (!due_) return false;
        const Result<Record> record = due_->record
                                          ? due_->record->view()
                                          : rereader_.read(due_->retry.key, due_->retry.sequence);
        if (record) {
            retry_headers_ = copy_headers(record->headers, due_->retry.attempts);
            delivery.record = *record;
            delivery.record.headers = retry_headers_;
            delivery.attempt = saturating_add(due_->retry.attempts, 1);
            // The tag 0 means a record that came straight from the reader.
            delivery.tag = due_->number;
            return true;
        }
        if (!skip_loss_or_fail(record.error(), 1, settings_, *file_, *status_)) return false;
        const Lock lock{mutex_};
        retries_.erase(due_->number);
    }
}

bool ReplaySource::next_record(Delivery& delivery) {
    // Call `reader_->next()` once more after the last record, because only that call reports damage
    // at the end of the key.
    while ((cursor_ <= end_ || next_key()) && !status_->is_over()) {
        const Result<std::optional<Record>> record = reader_->next();
        if (!record) {
            skip_loss_or_fail(record.error(), lost_record_count(reader_->loss()), settings_, *file_,
                              *status_);
            continue;
        }
        if (!*record || (*record)->sequence >= end_) {
            cursor_ = end_ + 1;
            continue;
        }
        cursor_.store((*record)->sequence + 1, std::memory_order_relaxed);
        const auto lineage = lineage_of(**record);
        if (lineage && lineage->kind == Lineage::Kind::addressed_copy) continue;
        if (const std::optional<Delay> delay = delay_of(**record)) {
            if (const auto left = delay->left(**record, file_->clock().wall()); left.count() > 0) {
                const Lock lock{mutex_};
                retries_.add(**record, 0, left);
                has_retried_ = true;
                continue;
            }
        }
        delivery.record = **record;
        delivery.attempt = lineage && lineage->kind == Lineage::Kind::open_copy
                               ? saturating_add(lineage->attempts, 1)
                               : 1;
        delivery.tag = 0;
        return true;
    }
    return false;
}

void ReplaySource::end_if_done() {
    if (unsettled_ > 0 || status_->is_over()) return;
    std::size_t waiting = 0;
    {
        const Lock lock{mutex_};
        waiting = retries_.size();
        if (seek_ || retries_.next_deadline() <= file_->clock().now()) return;
    }
    if (waiting > 0) {
        if (settings_.replay == WaitingRetries::wait) return;
        status_->log(
            LogLevel::warning,
            fmt::format("ended with {} message(s) still waiting for a retry or a delay", waiting));
    }
    status_->end();
}

void ReplaySource::resume() {
    std::optional<Position> position;
    {
        const Lock lock{mutex_};
        position = std::exchange(seek_, std::nullopt);
    }
    if (!position) return;
    if (const Result<void> moved = move_to(*position); !moved) status_->fail(moved.error());
}

bool ReplaySource::settle(Deliveries deliveries) {
    if (closed_) return false;
    if (const Result<void> written = write_effects(deliveries); !written) {
        status_->fail(file_->classify(written.error()));
        return false;
    }
    note_settled(deliveries);
    return true;
}

Result<bool> ReplaySource::commit_with(Deliveries deliveries, Commit& commit) {
    if (closed_) return fail(ErrorCode::closed, "the replay has stopped");
    // Requirements are checked under the write lock, which a read-only handle cannot take.
    if (deliveries.empty() && file_->handle().options().read_only) return true;
    commit.set_purpose(Purpose::publish);
    for (const Delivery* delivery : deliveries) {
        if (const Commit* published = delivery->published()) commit.append(*published);
    }
    Result<bool> committed = file_->handle().try_commit(commit);
    if (committed.value_or(false)) note_settled(deliveries);
    if (!committed && !is_fault_of_message(committed.error())) {
        status_->fail(file_->classify(committed.error()));
    }
    return committed;
}

void ReplaySource::note_settled(Deliveries deliveries) {
    std::size_t settled = 0;
    for (const Delivery* delivery : deliveries) {
        const Settlement& settlement = delivery->settlement;
        if (settlement.stays_in_lane) continue;
        ++settled;
        if (delivery->tag == 0 && settlement.action != Action::retry && delivery->seek() == nullptr)
            continue;
        const Lock lock{mutex_};
        if (delivery->tag != 0) {
            if (settlement.settles()) {
                retries_.erase(delivery->tag);
            } else {
                retries_.put_back(delivery->tag);
            }
        }
        if (settlement.action == Action::retry) {
            retries_.add(delivery->record, delivery->spent_attempts(), settlement.delay);
            has_retried_ = true;
        }
        if (const Position* position = delivery->seek()) seek_ = *position;
    }
    SF_ASSERT(unsettled_ >= settled);
    unsettled_ -= settled;
    // The reader ends the replay, or may have a retry to wait for.
    if (cursor_ > end_) status_->wakeup()->notify();
}

Result<void> ReplaySource::check_effects(const CommitView& records) {
    return file_->handle().check_limits(records);
}

Result<void> ReplaySource::write_effects(Deliveries deliveries) {
    // `Purpose::publish` makes this commit subject to the limits on producers.
    // `Purpose::settlement` is exempt from them, since moving a pin lets retention free records,
    // but a replay has no pin. So a replay uses `Purpose::settlement` only for a commit with a dead
    // letter, which those limits must not refuse.
    Commit commit{Purpose::publish};
    for (const Delivery* delivery : deliveries) {
        if (const Commit* published = delivery->published()) commit.append(*published);
        if (delivery->settlement.action == Action::dead_letter) {
            SF_ASSERT(settings_.policy.dead_letter_key);
            commit.set_purpose(Purpose::settlement);
            add_dead_letter(commit, {{}, status_->name()},
                            settings_.policy.dead_letter_key.value_or(""), *delivery);
        }
    }
    if (commit.empty()) return {};
    const Result<Committed> committed = file_->handle().commit(commit, Durability::written);
    if (committed) return {};
    if (committed.error().code != ErrorCode::limit_exceeded || deliveries.size() == 1) {
        return tl::unexpected(committed.error());
    }
    // The batch as a whole exceeds a size limit. Each message's records have passed
    // `check_effects`, so commit them message by message.
    for (std::size_t index = 0; index < deliveries.size(); ++index) {
        SF_TRY(write_effects(deliveries.subspan(index, 1)));
    }
    return {};
}

Instant ReplaySource::deadline() const {
    const Lock lock{mutex_};
    return status_->is_over() ? Instant::max() : retries_.next_deadline();
}

Lag ReplaySource::lag() const {
    const Lock lock{mutex_};
    return {later_records_ + excess(end_.load(), cursor_.load()) + unsettled_, retries_.size()};
}

}  // namespace streamfile::detail
