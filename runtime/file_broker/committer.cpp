#include "runtime/file_broker/committer.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

Committer::Committer(std::shared_ptr<SharedFile> file, const AppEnvironment& environment)
    : Task(file->committer_wakeup()),
      file_(std::move(file)),
      takes_locks_(environment.shared),
      drives_engine_(!environment.engine.threads) {}

Result<std::shared_ptr<Source>> Committer::add(const Settings& settings,
                                               std::shared_ptr<Status> status) {
    // Wake the committer whenever the subscription's state changes. If the subscription pauses, the
    // committer has to try its commit again. If it ends or fails, the committer may be able to end
    // the other subscriptions.
    status->also_notify(file_->committer_wakeup());
    if (settings.replay) {
        auto replay = std::make_shared<ReplaySource>(file_, settings, std::move(status));
        SF_TRY(replay->start());
        return replays_.emplace_back(std::move(replay));
    }
    if (file_->handle().options().read_only) {
        return fail(ErrorCode::read_only, "{} is open read-only, which only a replay() can use",
                    file_->handle().path().string());
    }
    std::optional<SubscriptionLock> lock;
    if (takes_locks_)
        lock = SF_TRY(SubscriptionLock::open(file_->handle().location(), status->name()));
    auto durable =
        std::make_shared<DurableSource>(file_, settings, std::move(status), std::move(lock));
    SF_TRY(durable->start(lock_watch_));
    return durables_.emplace_back(std::move(durable));
}

std::vector<Input> Committer::inputs() {
    if (lock_watch_.descriptor() < 0) return {};
    return {{lock_watch_.descriptor(), [this] { lock_watch_.drain(file_->clock().now()); }}};
}

Step Committer::run_due_work(Instant now, std::size_t limit, bool commit_now) {
    const bool tries_locks = lock_watch_.take_turn(now) && !file_->control().stopping();
    const bool is_ending = file_->is_ending();
    Step step = file_->monitor().step(now);
    for (const auto& durable : durables_) {
        if (tries_locks && durable->is_standby()) durable->try_take_over();
        if (durable->is_standby()) step += {0, lock_watch_.next_turn()};
        step += durable->run_due_work(now, limit, commit_now);
    }
    if (is_ending && end_if_all_idle()) ++step.work;
    if (drives_engine_) step += {0, file_->handle().run_due_work()};
    return step;
}

bool Committer::end_if_all_idle() {
    if (!std::ranges::all_of(replays_, [](const auto& one) { return one->status().is_over(); })) {
        return false;
    }
    // A subscription is idle if its position has reached the end of its key. Read all the positions
    // first, and the ends of the keys afterwards. In the other order, a handler could publish to a
    // key whose end had already been read, and that key's subscription would wrongly look idle.
    std::vector<std::pair<DurableSource*, Sequence>> idle;
    for (const auto& durable : durables_) {
        if (durable->status().is_over()) continue;
        const std::optional<Sequence> position = durable->idle_position();
        if (!position) return false;
        idle.emplace_back(durable.get(), *position);
    }
    // If every subscription is a standby, the app does not end but waits to take over.
    if (std::ranges::all_of(idle, [](const auto& one) { return one.first->is_standby(); })) {
        return false;
    }
    if (const Result<void> refreshed = file_->handle().refresh(); !refreshed) {
        file_->control().fail(refreshed.error());
        return false;
    }
    for (const auto& [durable, position] : idle) {
        const Result<KeyRange> range = file_->handle().range(durable->key());
        if (!range) file_->control().fail(range.error());
        if (!range || position < range->next) return false;
        if (!durable->is_standby() && !durable->has_read_to_the_end()) return false;
    }
    if (!file_->is_ending()) return false;
    for (const auto& one : idle) one.first->status().end();
    return true;
}

Result<void> Committer::close() {
    Result<void> closed;
    for (const auto& replay : replays_) replay->close();
    for (const auto& durable : durables_) {
        if (Result<void> own = durable->close(); closed) closed = std::move(own);
    }
    return closed;
}

}  // namespace streamfile::detail
