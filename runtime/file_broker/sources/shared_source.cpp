#include "runtime/file_broker/sources/shared_source.hpp"

#include "runtime/file_broker/members/shared_rate.hpp"

namespace streamfile::detail {
namespace {

/// A claim is meant to keep the handlers busy for at least this long. What is unread after
/// `claim_overrun` times its time is given back. It is at most `claim_growth` times as large as the
/// last.
constexpr std::chrono::nanoseconds shortest_claim_time = std::chrono::milliseconds{5};
constexpr int claim_overrun = 4;
constexpr std::size_t claim_growth = 4;
/// The most messages of a claim: in one key with no order, otherwise, and in one lane.
constexpr std::size_t most_in_one_run = 65'536;
constexpr std::size_t most_scattered = 2048;
constexpr std::size_t most_of_lane = 256;
/// The search is taken further by at least this many messages, and at most the second figure.
constexpr std::size_t least_search_step = 16;
constexpr std::size_t most_search_step = 16'384;

}  // namespace

SharedSource::SharedSource(Parts parts)
    : DurableSource(std::move(parts)), reader_(file(), owner()) {}

Result<void> SharedSource::start_over(const StoredSubscription& /*stored*/) {
    owner().unread_claim().set({}, {});
    reader_.start({}, {});
    search_.reset();
    return owner().check_own_lock();
}

bool SharedSource::next(Delivery& delivery) {
    while (is_ready()) {
        const Sequence first = reader_.cursor();
        Reading reading = reader_.next(delivery);
        read_since_claim_ += reader_.cursor() - first;
        if (reading == Reading::message) [[likely]] {
            delivery.tag = static_cast<std::uint64_t>(lane_);
            return true;
        }
        if (reading == Reading::stopped) break;
        if (const std::optional<UnreadClaim::Run> run = owner().unread_claim().start_next_run()) {
            reader_.start(run->key, {run->sequences.first, run->sequences.end, run->plain_from});
            lane_ = run->lane;
            continue;
        }
        reading = claim();
        if (reading == Reading::message) continue;
        if (reading == Reading::none) note_end();
        break;
    }
    return false;
}

std::chrono::nanoseconds SharedSource::claim_time() const {
    return std::max(shortest_claim_time, file().member_pace());
}

Candidates::Limits SharedSource::next_limits(Instant now) const {
    const std::size_t batch = settings().batch_size.value_or(1);
    const bool is_one_run =
        !is_pattern(settings().key) && settings().lane_ordering() == Ordering::none;
    const std::size_t most = std::min(claim_growth * std::max(read_since_claim_, batch),
                                      is_one_run ? most_in_one_run : most_scattered);
    const double share =
        std::chrono::duration<double>{claim_time()} /
        std::max<std::chrono::nanoseconds>(now - claimed_at_, std::chrono::nanoseconds{1});
    const auto fitting = static_cast<std::size_t>(
        std::min(share * static_cast<double>(read_since_claim_), static_cast<double>(most)));
    // A member cannot park messages, so lanes whose handlers hang must not fill all slots.
    const std::size_t of_lane =
        std::min(most_of_lane, settings().max_in_flight() / 2 / settings().workers);
    return {std::max(fitting, batch), std::max(of_lane, batch)};
}

Source::Reading SharedSource::claim() {
    owner().set_read_to_the_end(false);
    deadline_ = Instant::max();
    const Candidates::Limits limits = next_limits(file().clock().now());
    for (std::size_t step = least_search_step + 2 * limits.messages;;
         step = std::min(2 * step, most_search_step)) {
        if (!owner().note_commit(ledger().catch_up())) break;
        if (ledger().is_void() || ledger().is_paused() || owner().status().is_halted()) break;
        if (!search_ || search_->is_outdated()) {
            auto started = MemberSearch::start(file(), settings(), ledger());
            if (!started) owner().note_commit(tl::unexpected(started.error()));
            if (!started) break;
            search_ = *std::move(started);
        }
        bool may_find_more = true;
        if (was_short_ || search_->candidates().run_count() <= limits.messages) {
            if (PatternSearch* walk = search_->pattern_search()) skip_quiet_frames(*walk);
            const Result<bool> found = search_->find_more(step);
            if (!found && !goes_on_after(found.error())) break;
            may_find_more = found.value_or(true);
        }

        std::list<UnreadClaim::Run> runs;
        const Result<void> committed =
            ledger().commit([&](SubscriptionEdit& edit, Commit&) -> Result<void> {
                runs = SF_TRY(choose(edit, limits));
                return {};
            });
        if (!owner().note_commit(committed)) break;
        owner().member_watch().note_committed(owner().status());
        if (!runs.empty()) {
            claimed_at_ = file().clock().now();
            read_since_claim_ = 0;
            owner().note_claim(std::move(runs), claimed_at_, claim_overrun * claim_time());
            return Reading::message;
        }
        if (!may_find_more && !search_->is_outdated()) return Reading::none;
    }
    deadline_ = Instant::max();
    return Reading::stopped;
}

Result<std::list<UnreadClaim::Run>> SharedSource::choose(SubscriptionEdit& edit,
                                                         Candidates::Limits limits) {
    std::list<UnreadClaim::Run> runs;
    was_short_ = true;
    SF_TRY(owner().member_watch().evict(edit, false));
    if (ledger().is_void() || edit.entry().is_paused || !SF_TRY(search_->take_in_woken(edit))) {
        return runs;
    }
    std::vector<KeyRun> chosen = SF_TRY(search_->candidates().choose(edit, limits));
    const WaitTime due = search_->candidates().next_due();
    deadline_ =
        std::min(owner().member_watch().next_look(),
                 due == latest_wait_time ? Instant::max() : edit.waiting().clock().instant_of(due));
    if (chosen.empty()) return runs;

    WorkClaim& own = owner().join(*SF_TRY(edit.claims()));
    if (has_waiting_lanes_) {
        const Lock lock{mutex_};
        std::erase_if(waiting_lanes_,
                      [&](const auto& lane) { return !own.has_lane(lane.first, lane.second); });
        has_waiting_lanes_ = !waiting_lanes_.empty();
    }
    std::size_t count = 0;
    for (KeyRun& run : chosen) {
        own.add(run);
        count += run.sequences.end - run.sequences.first;
        const Sequence plain_from = MessageReader::plain_from(*SF_TRY(edit.key(run.key)), 0);
        runs.push_back({std::move(run), plain_from});
    }
    was_short_ = count < limits.messages;
    return runs;
}

bool SharedSource::settle(Deliveries deliveries) {
    for (Delivery* delivery : deliveries) {
        const Settlement& settlement = delivery->settlement;
        if (!settlement.stays_in_lane || settlement.action != Settlement::Action::retry) continue;
        // The lane is ready again at once, and `may_deliver` then refuses its messages.
        delivery->due = {};
        const Lock lock{mutex_};
        waiting_lanes_.emplace(delivery->record.key, static_cast<LaneId>(delivery->tag));
        has_waiting_lanes_ = true;
    }
    return DurableSource::settle(deliveries);
}

bool SharedSource::may_deliver(const Delivery& delivery) {
    if (!has_waiting_lanes_) return true;
    const Lock lock{mutex_};
    return !waiting_lanes_.contains(
        {std::string{delivery.record.key}, static_cast<LaneId>(delivery.tag)});
}

void SharedSource::note_failure() {
    // The app may go on for long with its other subscriptions, so leave the claim to the others
    // now.
    if (const Result<void> closed = owner().close(); !closed) {
        owner().status().log(LogLevel::warning, closed.error().message);
    }
    release();
}

Instant SharedSource::deadline() const {
    const bool is_reading =
        owner().status().state() == SubscriptionState::running && !ledger().is_paused();
    return is_reading ? deadline_.load() : Instant::max();
}

std::unique_ptr<RateGate> SharedSource::shared_rate_gate() {
    return std::make_unique<SharedRate>(file(), owner().status(),
                                        settings().rate_limit.value_or(RateLimit{}));
}

}  // namespace streamfile::detail
