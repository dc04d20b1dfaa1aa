#include "runtime/file_broker/sources/durable_source.hpp"

#include "format/errors/try.hpp"
#include "format/text/time_text.hpp"
#include "runtime/file_broker/file/copies.hpp"
#include "runtime/file_broker/file/loss.hpp"
#include "runtime/persistence/lag.hpp"

namespace streamfile::detail {
namespace {

/// With more subscriptions than this on a file, one that has caught up frees its buffers.
constexpr std::size_t subscriptions_with_buffers = 32;
/// A count of the lag that took longer than `quick_count` is used for this many times as long.
constexpr std::chrono::milliseconds quick_count{20};
constexpr int lag_reuse_factor = 10;

void log_start_time(const StoredSubscription& stored, Timestamp now, const Status& status) {
    std::optional<Timestamp> time;
    if (const std::optional<PatternPosition>& pattern = stored.entry.pattern) {
        if (pattern->start.kind() == Position::Kind::time) time = pattern->start.timestamp();
    } else if (const auto loaded = stored.load_position(stored.entry.key)) {
        // The reader has just loaded the same position, and has reported any error.
        if (const std::optional<StartTime> start = loaded->position.start_time) time = start->time;
    }
    if (time <= now) return;
    std::string message = "passing over all records until one has the time ";
    append_timestamp(message, time.value_or(now));
    status.log(LogLevel::info, message);
}

}  // namespace

DurableSource::DurableSource(Parts parts)
    : file_(std::move(parts.file)),
      owner_(std::move(parts.owner)),
      feed_(std::move(parts.feed)),
      follower_(std::move(parts.follower)),
      settings_(owner_->settings()),
      status_(owner_->status()) {}

bool DurableSource::get_ready() {
    // The dispatcher has yet to abandon what was read.
    if (ledger().is_void() && !must_start_over_) return false;
    if (!must_start_over_) return owner_->commit() && !ledger().is_void();
    if (owner_->is_broken()) return false;
    const Result<StoredSubscription> stored = ledger().start_over();
    if (!owner_->note_commit(stored.map([](const StoredSubscription&) {}))) return false;
    must_start_over_ = false;
    if (const Result<void> started = start_over(*stored); !started) {
        status_.fail(file_->classify(started.error()));
        return false;
    }
    log_start_time(*stored, file_->clock().wall(), status_);
    return !ledger().is_paused();
}

void DurableSource::note_end() {
    owner_->set_read_to_the_end(true);
    file_->note_progress();
}

bool DurableSource::goes_on_after(const Error& error) {
    return skip_loss_or_fail(error, 0, settings_, *file_, status_);
}

void DurableSource::skip_quiet_frames(PatternSearch& search) {
    if (!std::exchange(has_rested_, false)) return;
    const ChangeFeed::Quiet quiet = feed_->take_quiet(*follower_);
    search.skip(quiet.from, quiet.to);
}

void DurableSource::rest() {
    has_rested_ = true;
    if (feed_->follower_count() > subscriptions_with_buffers) free_buffers();
    feed_->rest(*follower_);
}

Source::Controls DurableSource::heed_controls(bool has_waited) {
    if (has_waited) must_look_for_news_ = true;
    if (!owner_->is_owner()) return {};
    Ledger& ledger = owner_->ledger();
    if (ledger.take_fresh_start() || must_look_for_news_.load(std::memory_order_relaxed))
        [[unlikely]] {
        must_look_for_news_ = false;
        if (const Result<void> looked = look_for_news(); !looked) {
            must_look_for_news_ = true;
            owner_->note_commit(looked);
        }
    }
    return {ledger.is_paused(), ledger.is_void(), ledger.take_wait_edits()};
}

Result<void> DurableSource::look_for_news() {
    Handle& handle = file_->handle();
    if (owner_->is_broken()) return {};
    SF_TRY(handle.refresh());
    const std::optional<std::string> value = SF_TRY(handle.entry(notice_name));
    const std::uint64_t notice = value ? checksum(*value) : 0;
    if (notice == notice_) return {};
    SF_TRY(ledger().catch_up());
    notice_ = notice;
    status_.set_paused_by_operator(ledger().is_paused());
    return {};
}

void DurableSource::note_call(Deliveries deliveries) {
    for (Delivery* delivery : deliveries)
        owner_->suspects().mark(*delivery, settings_.has_lone_worker());
}

Result<std::vector<Ledger::Seek>> DurableSource::resolve_seeks(Deliveries deliveries) {
    std::vector<Ledger::Seek> seeks;
    for (const Delivery* delivery : deliveries) {
        const Position* position = delivery->seek();
        if (position == nullptr) continue;
        const Record& record = delivery->record;
        const Result<Place> resolved = file_->handle().resolve(record.key, *position);
        if (!resolved) status_.fail(resolved.error());
        // Of several seeks in one key, the last one counts.
        std::erase_if(seeks, [&](const Ledger::Seek& seek) { return seek.key == record.key; });
        seeks.push_back({record.key, {record.sequence, SF_TRY(resolved)}});
    }
    return seeks;
}

void DurableSource::delay_copies_without_room(Deliveries deliveries) {
    std::optional<std::size_t> bytes;
    for (Delivery* delivery : deliveries) {
        Settlement& settlement = delivery->settlement;
        if (settlement.action != Settlement::Action::retry || settlement.stays_in_lane ||
            settlement.delay.count() > 0) {
            continue;
        }
        const Record& record = delivery->record;
        if (!bytes) bytes = ledger().uncommitted().bytes;
        if (has_room_for_copy(file_->handle(), copy_key(settings_, record), record, *bytes)) {
            *bytes += size_bytes(record);
        } else {
            settlement.delay = std::chrono::nanoseconds{1};
        }
    }
}

bool DurableSource::settle(Deliveries deliveries) {
    if (owner_->is_broken()) return false;
    if (owner_->awaits_rerun()) [[unlikely]]
        owner_->awaits_rerun() = false;
    bool is_plain = true;
    for (Delivery* delivery : deliveries) {
        owner_->suspects().unmark(*delivery);
        is_plain &= delivery->settlement.keeps_published && delivery->seek() == nullptr;
    }
    if (is_plain) [[likely]]
        return note_taken(deliveries, ledger().settle(deliveries, {}));
    delay_copies_without_room(deliveries);
    const Result<std::vector<Ledger::Seek>> seeks = resolve_seeks(deliveries);
    return seeks && note_taken(deliveries, ledger().settle(deliveries, *seeks));
}

inline bool DurableSource::note_taken(Deliveries deliveries, Ledger::Taken taken) const {
    if (taken != Ledger::Taken::as_void) [[likely]]
        return taken == Ledger::Taken::yes;
    for (Delivery* delivery : deliveries) {
        if (delivery->settlement.settles()) {
            delivery->refusal = {ErrorCode::conflict,
                                 settings_.is_shared
                                     ? "the subscription was moved, or another process has taken "
                                       "the message over"
                                     : "the subscription was moved meanwhile"};
        }
        delivery->settlement = {Settlement::Action::abandon};
    }
    return true;
}

Result<bool> DurableSource::commit_with(Deliveries deliveries, Commit& commit) {
    if (owner_->is_broken()) return fail(ErrorCode::closed, "the subscription has stopped");
    const auto settle_in_commit = [&]() -> Result<bool> {
        const std::vector<Ledger::Seek> seeks = SF_TRY(resolve_seeks(deliveries));
        return note_taken(deliveries, SF_TRY(ledger().try_commit(deliveries, seeks, commit)));
    };
    Result<bool> committed =
        deliveries.empty() ? file_->handle().try_commit(commit) : settle_in_commit();
    if (committed) {
        if (owner_->awaits_rerun().exchange(false)) owner_->run();
        if (!*committed) return false;
        for (Delivery* delivery : deliveries) owner_->suspects().unmark(*delivery);
        file_->note_progress();
        return true;
    }
    // A conflict may also mean that another process has taken the subscription over.
    if (committed.error().code == ErrorCode::closed) return committed;
    if (is_fault_of_message(committed.error())) {
        const Result<void> caught_up = ledger().catch_up();
        if (caught_up) return committed;
        committed = tl::unexpected(caught_up.error());
    }
    owner_->awaits_rerun() = true;
    owner_->note_commit(tl::unexpected(committed.error()));
    return committed;
}

bool DurableSource::charge(const Delivery& suspect) {
    if (status_.state() != SubscriptionState::running) return false;
    const Record& record = suspect.record;
    owner_->ledger().set_charged(record.key, record.sequence, true);
    if (owner_->commit()) return true;
    owner_->ledger().set_charged(record.key, record.sequence, false);
    return false;
}

void DurableSource::note_lapse(std::string_view key, Sequence sequence) {
    owner_->ledger().set_charged(key, sequence, false);
    owner_->suspects().note_lapse();
    flush();
}

void DurableSource::flush() {
    if (status_.state() == SubscriptionState::running) owner_->commit();
}

Lag DurableSource::lag() const {
    // Statistics have no way to report an error. The subscription meets the same one when it reads.
    Handle& handle = file_->handle();
    (void)handle.refresh();
    const bool is_owner = owner_->is_owner();
    if (is_owner && !is_pattern(settings_.key) && !settings_.is_shared) {
        return {ledger().lag(handle.range(settings_.key).value_or(KeyRange{})).value_or(0),
                ledger().waiting_count()};
    }
    const Lock lock{lag_mutex_};
    const Instant start = file_->clock().now();
    if (start >= count_again_at_ || (is_owner && owner_->idle_mark().value_or(std::nullopt))) {
        counted_lag_ = stored_lag().value_or(Lag{});
        const Instant end = file_->clock().now();
        count_again_at_ = end - start < quick_count ? end : end + lag_reuse_factor * (end - start);
    }
    if (is_owner && !settings_.is_shared) counted_lag_.waiting_retries = ledger().waiting_count();
    return counted_lag_;
}

Result<Lag> DurableSource::stored_lag() const {
    const auto stored = SF_TRY(StoredSubscription::find(file_->handle(), status_.name()));
    if (!stored) return Lag{};
    return Lag{SF_TRY(count_lag(*stored)), SF_TRY(count_waiting(*stored))};
}

Result<void> DurableSource::close() {
    feed_->unfollow(*follower_);
    return owner_->close();
}

void DurableSource::release() {
    if (const Result<void> released = owner_->release(); !released) {
        status_.log(LogLevel::warning, "a standby may not take over: " + released.error().message);
    }
}

}  // namespace streamfile::detail
