#include "runtime/file_broker/ownership/supervisor.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// Returns those of `owners` for which `keeps` holds, and drops all others from the list.
template <class Keeps>
std::vector<std::shared_ptr<Ownership>> thin_out(std::vector<std::weak_ptr<Ownership>>& owners,
                                                 const Keeps& keeps) {
    std::vector<std::shared_ptr<Ownership>> kept;
    for (const std::weak_ptr<Ownership>& listed : owners) {
        std::shared_ptr<Ownership> owner = listed.lock();
        if (owner && keeps(*owner)) kept.push_back(std::move(owner));
    }
    owners.assign(kept.begin(), kept.end());
    return kept;
}

}  // namespace

Supervisor::Supervisor(std::shared_ptr<SharedFile> file, const AppEnvironment& environment)
    : Task({}, file->supervisor()),
      file_(std::move(file)),
      scheduler_(environment.scheduler),
      takes_locks_(environment.shared),
      drives_engine_(!environment.engine.threads),
      monitor_(file_->handle(), environment.control, shared_wakeup()) {}

Result<std::shared_ptr<const SubscriptionLocks>> Supervisor::locks() {
    const Lock lock{mutex_};
    if (takes_locks_ && !locks_) {
        locks_ = std::make_shared<const SubscriptionLocks>(
            SF_TRY(SubscriptionLocks::open(file_->handle().location())));
    }
    return locks_;
}

Result<void> Supervisor::add(const std::shared_ptr<Ownership>& owner) {
    const Lock lock{mutex_};
    if (owners_.size() == owners_.capacity()) {
        std::erase_if(owners_, std::mem_fn(&std::weak_ptr<Ownership>::expired));
    }
    owners_.push_back(owner);
    if (takes_locks_ && clock_watch_.descriptor() < 0) SF_TRY(watch_clock());
    if (!owner->is_standby()) return {};
    standbys_.push_back(owner);
    if (lock_watch_.descriptor() < 0) {
        SF_TRY(lock_watch_.open(*locks_));
        const auto drain = [this] {
            const Lock draining{mutex_};
            lock_watch_.drain(file_->clock().now());
        };
        SF_TRY(scheduler_->add_input(*this, {lock_watch_.descriptor(), drain}));
    }
    lock_watch_.drain(Instant{});
    wakeup().notify();
    return {};
}

Result<void> Supervisor::watch_clock() {
    SF_TRY(clock_watch_.open());
    const auto drain = [this] {
        Owners owners;
        Result<void> rearmed;
        {
            const Lock lock{mutex_};
            rearmed = clock_watch_.rearm();
            owners =
                thin_out(owners_, [](const Ownership& owner) { return !owner.status().is_over(); });
        }
        if (!rearmed) file_->control().fail(rearmed.error());
        for (const std::shared_ptr<Ownership>& owner : owners) owner->note_clock_step();
    };
    return scheduler_->add_input(*this, {clock_watch_.descriptor(), drain});
}

void Supervisor::add_replay(std::shared_ptr<const Status> status) {
    const Lock lock{mutex_};
    std::erase_if(replays_, std::mem_fn(&Status::is_over));
    replays_.push_back(std::move(status));
}

Step Supervisor::step(Instant now, std::size_t /*limit*/) {
    Step step = monitor_.step(now);
    step += {0, let_standbys_try(now)};
    if (file_->is_ending()) {
        const Result<bool> ended = end_if_all_idle();
        if (!ended) file_->control().fail(ended.error());
        if (ended.value_or(false)) ++step.work;
    }
    if (drives_engine_) step += {0, file_->handle().run_due_work()};
    return step;
}

Instant Supervisor::let_standbys_try(Instant now) {
    Owners trying;
    Instant next = Instant::max();
    {
        const Lock lock{mutex_};
        if (lock_watch_.take_turn(now)) {
            trying = thin_out(standbys_, std::mem_fn(&Ownership::is_standby));
        }
        if (!standbys_.empty()) next = lock_watch_.next_turn();
    }
    for (const std::shared_ptr<Ownership>& standby : trying) standby->try_take_over();
    return next;
}

Result<bool> Supervisor::end_if_all_idle() {
    const auto is_running = [](const Ownership& owner) { return !owner.status().is_over(); };
    // This spares a look at each of very many subscriptions whenever one of them has caught up.
    if (const std::shared_ptr<Ownership> busy = last_busy_.lock();
        busy && is_running(*busy) && !SF_TRY(busy->idle_mark())) {
        return false;
    }
    Owners owners;
    {
        const Lock lock{mutex_};
        if (!std::ranges::all_of(replays_, &Status::is_over)) return false;
        owners = thin_out(owners_, is_running);
    }
    // If every subscription is a standby, the app does not end but waits to take over.
    if (std::ranges::all_of(owners, &Ownership::is_standby)) return false;
    // Read all the positions first, and the ends of the keys afterwards. In the other order, a
    // handler could publish to a key whose end had already been read, and that key's subscription
    // would wrongly look idle.
    std::vector<std::uint64_t> marks(owners.size());
    for (std::size_t index = owners.size(); index-- > 0;) {
        const std::optional<std::uint64_t> mark = SF_TRY(owners[index]->idle_mark());
        last_busy_ = owners[index];
        if (!mark) return false;
        marks[index] = *mark;
    }
    SF_TRY(file_->handle().refresh());
    for (std::size_t index = 0; index < owners.size(); ++index) {
        if (!SF_TRY(owners[index]->was_done_at(marks[index]))) return false;
    }
    if (!file_->is_ending()) return false;
    for (const std::shared_ptr<Ownership>& owner : owners) owner->status().end();
    return true;
}

}  // namespace streamfile::detail
