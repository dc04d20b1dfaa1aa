#include "runtime/file_broker/durable_source.hpp"

#include "format/errors/try.hpp"
#include "format/text/time_text.hpp"
#include "runtime/file_broker/loss.hpp"

namespace streamfile::detail {
namespace {

/// With more subscriptions than this on a file, one that has caught up frees its buffers.
constexpr std::size_t subscriptions_with_buffers = 32;
/// A count of the lag that took longer than `quick_count` is used for this many times as long.
constexpr std::chrono::milliseconds quick_count{20};
constexpr int lag_reuse_factor = 10;

}  // namespace

DurableSource::DurableSource(std::shared_ptr<SharedFile> file, std::shared_ptr<Ownership> owner,
                             std::shared_ptr<ChangeFeed> feed,
                             std::shared_ptr<ChangeFeed::Follower> follower)
    : file_(std::move(file)),
      owner_(std::move(owner)),
      feed_(std::move(feed)),
      follower_(std::move(follower)),
      settings_(owner_->settings()),
      status_(owner_->status()),
      fresh_(*file_, *owner_),
      again_(*file_, *owner_) {}

bool DurableSource::is_ready() {
    if (status_.state() != SubscriptionState::running) return false;
    if (!must_start_over_ && !owner_->ledger().is_full()) [[likely]]
        return true;
    if (!owner_->commit()) return false;
    if (std::exchange(must_start_over_, false)) start_over();
    return true;
}

void DurableSource::start_over() {
    fresh_.start({}, {});
    reopened_ = owner_->ledger().resume();
    std::ranges::reverse(reopened_);
    const StoredSubscription stored = owner_->ledger().stored();
    if (stored.entry.pattern && !search_) {
        if (const auto live = file_->handle().live()) {
            search_ = std::make_unique<PatternSearch>(*live, stored);
        } else {
            status_.fail(live.error());
        }
    }
    if (const std::optional<Timestamp> time = owner_->ledger().start_time();
        time > file_->clock().wall()) {
        std::string message = "passing over all records until one has the time ";
        append_timestamp(message, *time);
        status_.log(LogLevel::info, message);
    }
}

bool DurableSource::next(Delivery& delivery) {
    Reading reading = Reading::none;
    while (reading == Reading::none && owner_->has_uncopied() && is_ready()) {
        std::optional<RetrySchedule::Due> due = owner_->take_uncopied();
        if (due) reading = again_.read_again(*std::move(due), delivery);
    }
    while (reading == Reading::none) {
        if (!is_ready()) return false;
        reading = fresh_.next(delivery);
        if (reading != Reading::none) [[likely]]
            break;
        const Reading found = find_stretch();
        if (found == Reading::stopped) return false;
        if (found == Reading::message) continue;
        owner_->suspects().note_end_of_reading();
        owner_->set_read_to_the_end(true);
        file_->note_progress();
        return false;
    }
    owner_->set_read_to_the_end(false);
    return reading == Reading::message;
}

Source::Reading DurableSource::find_stretch() {
    if (!reopened_.empty()) {
        const std::string key = std::move(reopened_.back());
        reopened_.pop_back();
        return search_ ? open(key, 0, search_->place()) : open(key, max_number, {});
    }
    if (!search_) return Reading::none;
    if (std::exchange(has_rested_, false)) {
        const ChangeFeed::Quiet quiet = feed_->take_quiet(*follower_);
        search_->skip(quiet.from, quiet.to);
    }
    const Result<std::optional<PatternSearch::Found>> next = search_->next();
    if (!next) {
        const bool goes_on = skip_loss_or_fail(next.error(), 0, settings_, *file_, status_);
        return goes_on ? Reading::message : Reading::stopped;
    }
    const std::optional<PatternSearch::Found>& found = *next;
    if (!found) {
        owner_->ledger().set_place(search_->place());
        return Reading::none;
    }
    const Reading opened = open(found->key, found->end, search_->place());
    if (opened == Reading::message && found->is_block) fresh_.use_block(search_->walk());
    return opened;
}

Source::Reading DurableSource::open(std::string_view key, Sequence end, WalkPlace place) {
    const Result<Ledger::Stretch> stretch = owner_->ledger().open(key, end, place);
    fresh_.start(key, stretch.value_or(Ledger::Stretch{}));
    const bool goes_on =
        stretch || skip_loss_or_fail(stretch.error(), 0, settings_, *file_, status_);
    return goes_on ? Reading::message : Reading::stopped;
}

Source::Reading DurableSource::read_parked(std::string_view key, Sequences sequences,
                                           Delivery& delivery) {
    if (!is_ready()) return Reading::stopped;
    again_.start(key, {sequences.first, sequences.end, max_number - 1});
    return again_.next(delivery);
}

Sequence DurableSource::pass_over_key(const Delivery& delivery) {
    // A key that is read by name is its subscription's only lane, and has no end to skip to.
    if (!search_) return delivery.record.sequence + 1;
    SF_ASSERT(delivery.record.sequence + 1 == fresh_.cursor());
    fresh_.skip_to(fresh_.end());
    return fresh_.end();
}

void DurableSource::rest() {
    has_rested_ = true;
    if (feed_->follower_count() > subscriptions_with_buffers) {
        fresh_.rest();
        again_.rest();
    }
    feed_->rest(*follower_);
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
        seeks.push_back({record.key, record.sequence, SF_TRY(resolved)});
    }
    return seeks;
}

void DurableSource::delay_copies_without_room(Deliveries deliveries) {
    std::size_t bytes = 0;
    for (Delivery* delivery : deliveries) {
        Settlement& settlement = delivery->settlement;
        if (settlement.action != Settlement::Action::retry || settlement.stays_in_lane ||
            settlement.delay.count() > 0) {
            continue;
        }
        if (owner_->has_room_for_copy(delivery->record, bytes)) {
            bytes += size_bytes(delivery->record);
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
        return owner_->ledger().settle(deliveries, {});
    delay_copies_without_room(deliveries);
    const Result<std::vector<Ledger::Seek>> seeks = resolve_seeks(deliveries);
    const bool is_settled = seeks && owner_->ledger().settle(deliveries, *seeks);
    // A retry may now be due sooner than the timer is set for.
    owner_->wakeup().notify();
    return is_settled;
}

Result<bool> DurableSource::commit_with(Deliveries deliveries, Commit& commit) {
    if (owner_->is_broken()) return fail(ErrorCode::closed, "the subscription has stopped");
    Ledger& ledger = owner_->ledger();
    Result<bool> committed =
        deliveries.empty()
            ? file_->handle().try_commit(commit)
            : ledger.try_commit(deliveries, SF_TRY(resolve_seeks(deliveries)), commit);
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
        const Result<bool> is_owner = ledger.is_owner();
        if (is_owner.value_or(false)) return committed;
        if (!is_owner) committed = is_owner;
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
    if (is_owner && !is_pattern(settings_.key)) {
        Ledger& ledger = owner_->ledger();
        return {ledger.lag(handle.range(settings_.key).value_or(KeyRange{})),
                ledger.waiting_retries()};
    }
    const Lock lock{lag_mutex_};
    const Instant start = file_->clock().now();
    if (start >= count_again_at_ || (is_owner && owner_->idle_mark().value_or(std::nullopt))) {
        counted_lag_ = stored_lag().value_or(Lag{});
        const Instant end = file_->clock().now();
        count_again_at_ = end - start < quick_count ? end : end + lag_reuse_factor * (end - start);
    }
    if (is_owner) counted_lag_.waiting_retries = owner_->ledger().waiting_retries();
    return counted_lag_;
}

Result<Lag> DurableSource::stored_lag() const {
    const auto stored = SF_TRY(StoredSubscription::find(file_->handle(), status_.name()));
    if (!stored) return Lag{};
    return Lag{SF_TRY(count_lag(*stored)),
               owner_->is_owner() ? 0 : SF_TRY(stored->count_waiting())};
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
