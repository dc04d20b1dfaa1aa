#include "runtime/file_broker/ownership/ownership.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "runtime/file_broker/ledger/takeover.hpp"
#include "runtime/file_broker/ownership/committer.hpp"
#include "runtime/persistence/lag.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto shortest_pause = 10ms;
constexpr auto longest_pause = 1000ms;
/// The window of suspects holds at most this many messages beyond `max_in_flight`.
constexpr std::size_t window_margin = 4096;
/// A member renews its claim this often within its `timeout`, but not more often than the second
/// figure allows.
constexpr int renewals_per_timeout = 4;
constexpr auto shortest_renewal_interval = 25ms;

bool is_transient(const Error& error) {
    return error.code == ErrorCode::no_space || error.code == ErrorCode::timeout ||
           error.code == ErrorCode::io;
}

/// Makes a commit write even if nothing has changed.
Result<void> write_entry(SubscriptionEdit& edit, Commit& /*commit*/) {
    edit.mark_changed();
    return {};
}

}  // namespace

Ownership::Ownership(Parts parts)
    : Task({Role::upkeep}),
      file_(std::move(parts.file)),
      committer_(std::move(parts.committer)),
      locks_(std::move(parts.locks)),
      settings_(std::move(parts.settings)),
      status_(std::move(parts.status)),
      unread_claim_(settings_.is_shared ? std::make_unique<UnreadClaim>() : nullptr),
      waker_(*file_, settings_, *status_) {
    status_->also_notify(shared_wakeup());
}

Result<void> Ownership::start() {
    const Lock lock{lock_mutex_};
    has_lock_ = SF_TRY(try_lock());
    if (!has_lock_) {
        status_->log(LogLevel::info, "standing by: another app runs this subscription");
    } else if (const Result<void> owned = become_owner(); !owned) {
        note_commit(owned);
    }
    return {};
}

void Ownership::try_take_over() {
    const Lock lock{lock_mutex_};
    if (is_closed_ || !is_standby()) return;
    const Result<bool> locked = try_lock();
    if (!locked) return status_->fail(locked.error());
    if (!*locked) return;
    status_->log(LogLevel::info, "taking over");
    has_lock_ = true;
    wakeup().notify();
}

Result<bool> Ownership::try_lock() const {
    return locks_ ? locks_->try_lock(status_->name(), settings_.is_shared) : true;
}

Result<void> Ownership::become_owner() {
    SF_ASSERT(has_lock_ && !is_owner_);
    while (settings_.is_shared && !member_) {
        const MemberId member{SF_TRY(file_->random())};
        if (!locks_ || SF_TRY(locks_->try_lock(member_lock_name(status_->name(), member)))) {
            member_ = member;
        }
    }
    const auto on_urgency = [this](Ledger::Urgency urgency) {
        committer_->request(weak_from_this(), urgency);
    };
    const auto on_news = [this] {
        wakeup().notify();
        status_->wakeup()->notify();
    };
    ledger_ = std::make_unique<Ledger>(*file_, settings_, *status_, member_,
                                       Ledger::Hooks{on_urgency, on_news});
    member_watch_ = std::make_unique<MemberWatch>(*file_, member_, locks_ != nullptr);
    const bool follows_crash = SF_TRY(take_over(
        *ledger_, settings_, *status_, [&](SubscriptionEdit& edit, Commit&) -> Result<void> {
            SF_TRY(member_watch_->evict(edit, true));
            if (member_) join(*SF_TRY(edit.claims()));
            return {};
        }));
    member_watch_->note_committed(*status_);
    if (!member_) member_watch_.reset();
    const std::size_t in_flight = std::min(settings_.max_in_flight(), SIZE_MAX - window_margin);
    suspects_ = SF_TRY(Suspects::load(*file_, *ledger_, status_->name(),
                                      follows_crash && !member_ ? window_margin + in_flight : 0));
    owner_since_ = file_->clock().now();
    is_owner_ = true;
    status_->set_paused_by_operator(ledger_->is_paused());
    status_->run();
    return {};
}

Step Ownership::step(Instant now, std::size_t /*limit*/) {
    if (!has_lock_ || is_broken_) return {};
    Step step;
    if (!is_owner_ || status_->state() == SubscriptionState::paused) {
        if (!try_again(now)) return {0, try_again_at_};
        ++step.work;
    }
    status_->set_paused_by_operator(ledger_->is_paused());
    // A member's handlers may go on for a while after it was asked to stop.
    if (member_) step += {0, tend_claim(now)};
    if (status_->is_halted()) return step;
    if (has_clock_stepped_.exchange(false) && ledger_->waiting_count() > 0) {
        note_commit(ledger_->commit(write_entry));
    }
    return step += wake_due(now);
}

Step Ownership::wake_due(Instant now) {
    if (now < ledger_->next_deadline()) {
        waker_.rest();
        return {0, ledger_->next_deadline()};
    }
    const Result<std::size_t> ended = waker_.wake_due(*ledger_);
    if (!note_commit(ended.map([](std::size_t /*count*/) {}))) return {};
    file_->note_progress();
    return {*ended, ledger_->next_deadline()};
}

WorkClaim& Ownership::join(Claims& claims) const {
    WorkClaim& claim = claims.change(member_.value_or(MemberId{}));
    claim.patience =
        std::chrono::ceil<std::chrono::milliseconds>(settings_.stall_timeout.value_or(0ms));
    return claim;
}

std::chrono::nanoseconds Ownership::renewal_interval() const {
    return std::max<std::chrono::nanoseconds>(
        settings_.stall_timeout.value_or(0ms) / renewals_per_timeout, shortest_renewal_interval);
}

void Ownership::note_claim(std::list<UnreadClaim::Run> runs, Instant now,
                           std::chrono::nanoseconds patience) {
    unread_claim_->set(std::move(runs), now + patience);
    if (settings_.stall_timeout) renew_at_ = now + renewal_interval();
    if (std::min(unread_claim_->deadline(), renew_at_.load()) < tend_at_.load()) wakeup().notify();
}

Instant Ownership::tend_claim(Instant now) {
    tend_at_ = Instant::max();
    unread_claim_->give_back_if_due(*ledger_, now);
    if (Instant due = renew_at_; due <= now) {
        bool has_messages = true;
        note_commit(ledger_->commit([&](SubscriptionEdit& edit, Commit&) -> Result<void> {
            Claims& claims = *SF_TRY(edit.claims());
            has_messages = claims.has_messages(member_.value_or(MemberId{}));
            if (has_messages) join(claims);
            return {};
        }));
        renew_at_.compare_exchange_strong(due,
                                          has_messages ? now + renewal_interval() : Instant::max());
    }
    const Instant next = std::min(unread_claim_->deadline(), renew_at_.load());
    tend_at_ = next;
    return next;
}

Result<void> Ownership::check_own_lock() const {
    if (!locks_ || !member_) return {};
    const LockProbe probe{file_->handle().location()};
    if (probe.is_held(member_lock_name(status_->name(), *member_)) != false) return {};
    return fail(ErrorCode::conflict,
                "the other processes take this one for dead, because the file's .lock was deleted "
                "while in use; start it again");
}

bool Ownership::try_again(Instant now) {
    if (now < try_again_at_) return false;
    const Lock lock{lock_mutex_};
    if (is_closed_) {
        try_again_at_ = Instant::max();
        return false;
    }
    if (!is_owner_) {
        note_commit(become_owner());
    } else if (now >= ledger_->next_deadline() && !status_->is_halted()) {
        wake_due(now);
    } else {
        note_commit(ledger_->commit(write_entry));
    }
    // This commit may succeed where the next one fails again, so only time resets the pause.
    if (now > try_again_at_ + longest_pause) pause_ = 0ms;
    pause_ = std::clamp(pause_ * 2, shortest_pause, longest_pause);
    try_again_at_ = now + pause_;
    return status_->state() == SubscriptionState::running;
}

void Ownership::run() {
    const bool was_paused = status_->state() == SubscriptionState::paused;
    status_->run();
    // The committer has dropped the requests that came during the pause.
    if (was_paused) committer_->request(weak_from_this(), Ledger::Urgency::now);
}

bool Ownership::note_commit(const Result<void>& committed) {
    if (committed) {
        if (!awaits_rerun_) run();
        return true;
    }
    const Error error = file_->classify(committed.error());
    if (is_transient(error) && !status_->is_over()) {
        status_->pause(error);
        return false;
    }
    if (!is_broken_.exchange(true)) status_->fail(error);
    return false;
}

Result<std::optional<std::uint64_t>> Ownership::idle_mark() const {
    if (!is_standby()) {
        const bool is_idle = status_->state() == SubscriptionState::running && has_read_to_the_end_;
        return is_idle ? ledger_->idle_mark() : std::nullopt;
    }
    // A standby has no ledger, so it goes by what the owner has stored.
    const auto stored = SF_TRY(StoredSubscription::find(file_->handle(), status_->name()));
    if (!stored || SF_TRY(count_waiting(*stored)) > 0) return std::nullopt;
    return stored->entry.pattern ? stored->entry.serial : stored->entry.position.settled.base();
}

Result<bool> Ownership::was_done_at(std::uint64_t mark) const {
    Handle& handle = file_->handle();
    if (!is_standby() && !has_read_to_the_end_) return false;
    if (!is_pattern(settings_.key)) return mark >= SF_TRY(handle.range(settings_.key)).next;
    const auto find = [&] { return StoredSubscription::find(handle, status_->name()); };
    const std::optional<StoredSubscription> stored = SF_TRY(find());
    if (!stored || stored->entry.serial != mark || SF_TRY(count_lag(*stored, 1)) > 0) return false;
    // The count may have seen later commits.
    const std::optional<StoredSubscription> later = SF_TRY(find());
    return later && later->entry.serial == mark;
}

Result<void> Ownership::close() {
    const Lock lock{lock_mutex_};
    if (std::exchange(is_closed_, true) || !is_owner_) return {};
    const bool leaves_suspects = suspects_->are_left();
    suspects_->close();
    ledger_->close(leaves_suspects);
    if (is_broken_) return {};
    const Result<void> committed = ledger_->commit();
    // Another app may take the subscription over from now on.
    is_broken_ = true;
    return committed.map_error([&](const Error& error) {
        return status_->named({file_->classify(error).code,
                               "its last messages will be delivered again: " + error.message});
    });
}

Result<void> Ownership::release() {
    const Lock lock{lock_mutex_};
    is_closed_ = true;
    if (!has_lock_.exchange(false) || !locks_) return {};
    if (member_) SF_TRY(locks_->unlock(member_lock_name(status_->name(), *member_)));
    return locks_->unlock(status_->name());
}

}  // namespace streamfile::detail
