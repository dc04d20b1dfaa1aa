#include "tests/torture/queue_simulation.hpp"

#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>
#include <streamfile/subscriptions.hpp>

#include "engine/io/paused_clock.hpp"
#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"
#include "tests/support/must.hpp"

#include <fmt/format.h>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using detail::Instant;
using Event = QueueModel::Event;
using Runs = QueueModel::Job::Runs;

constexpr std::size_t calls_per_second = 10;

std::chrono::milliseconds any_wait(Dice& dice) {
    return dice.pick<std::chrono::milliseconds>({1ms, 30ms, 30ms, 2s, 1min});
}

}  // namespace

QueueSimulation::QueueSimulation(std::uint64_t seed, bool is_verbose)
    : is_verbose_(is_verbose),
      dice_(seed),
      machine_(dice_.any()),
      clock_(std::make_shared<detail::SteppedClock>(std::make_shared<detail::PausedClock>())),
      tuning_{.checkpoint_bytes = 60'000, .spill_names = dice_.pick<std::size_t>({12, 4000})},
      setup_{.is_shared = !dice_.one_in(3),
             .is_pattern = dice_.one_in(2),
             .ordering = dice_.pick({Ordering::none, Ordering::per_key, Ordering::per_partition}),
             .counts = dice_.one_in(3),
             .has_rate_limit = dice_.one_in(3),
             .has_retention = dice_.one_in(3),
             .steps_back = dice_.one_in(2),
             .steps_forward = dice_.one_in(3)},
      workers_(setup_.is_shared ? 3 : 1) {
    machine_.clock = clock_;
    // A handler that is run again for a value does not count against the limit.
    setup_.has_rate_limit &= !setup_.counts && !setup_.steps_forward;
    note("start", fmt::format("shared {}, pattern {}, ordering {}", setup_.is_shared,
                              setup_.is_pattern, static_cast<int>(setup_.ordering)));
}

QueueSimulation::~QueueSimulation() {
    is_healthy_ = true;
    machine_.cut_power();
}

void QueueSimulation::note(const std::string& event, std::string_view detail) {
    ++events_[event];
    if (is_verbose_)
        fmt::print("{} ms: {} {}\n", clock_->now().time_since_epoch() / 1ms, event, detail);
}

Result<Store> QueueSimulation::open(std::shared_ptr<FakeProcess> process) {
    return detail::Handle::open(
        "queue.ss", {.lock_timeout = 1ms, .log = [](const LogEvent&) {}},
        {.disk = std::move(process), .clock = clock_, .threads = false, .tuning = tuning_});
}

std::string QueueSimulation::run(std::size_t moves) {
    store_ = must(open(machine_.start_process()));
    replace_dead_workers();
    // This makes the new subscription durable.
    add_jobs();
    for (const char* key : {"job.0", "job.1", "job.2"}) {
        if (setup_.has_retention) must(set_retention(*store_, key, {.consumed = true}));
    }
    is_healthy_ = false;
    for (; moves > 0 && model_.violation.empty(); --moves) {
        move();
        replace_dead_workers();
    }
    if (model_.violation.empty()) drain();
    return model_.violation;
}

int QueueSimulation::inject_faults(FakeProcess& process, std::string_view action) {
    if (is_healthy_) return 0;
    if (dice_.one_in(1500)) {
        note("kill");
        process.kill();
    }
    std::optional<Worker>& other = workers_[dice_.below(workers_.size())];
    if (other && !other->is_busy && dice_.one_in(60)) step(*other);
    if (action != "write to" || !dice_.one_in(60)) return 0;
    note("error");
    return dice_.pick({EIO, ENOSPC});
}

void QueueSimulation::replace_dead_workers() {
    for (std::optional<Worker>& slot : workers_) {
        if (slot && slot->app && slot->process->is_alive()) continue;
        if (slot) slot->is_busy = true;
        slot.reset();
        start(slot);
    }
}

void QueueSimulation::start(std::optional<Worker>& slot) {
    const auto process =
        machine_.start_process(std::bind_front(&QueueSimulation::inject_faults, this));
    Worker& worker = slot.emplace(Worker{.process = process, .is_busy = true});
    Result<Store> store = open(process);
    if (!store) return;
    worker.store = *std::move(store);
    App& app = worker.app.emplace(
        "app", AppOptions{.log = [this](const LogEvent& event) {
            note(event.message.starts_with("taking over") ? "takeover" : "log", event.message);
        }});
    FileBroker& file = app.broker(FileBroker{*worker.store, {.until = Until::stopped}});
    const auto one = [this, &worker](const Record&, Context& context) {
        return handle(worker, context, true);
    };
    const auto many = [this, &worker](std::span<const Record>, std::span<Context> contexts) {
        std::vector<Outcome> outcomes;
        // A token could be settled after a later message of its lane in the same batch.
        const bool may_defer = setup_.ordering == Ordering::none;
        for (Context& context : contexts) outcomes.push_back(handle(worker, context, may_defer));
        return outcomes;
    };
    const char* const key = setup_.is_pattern ? "job.*" : "job.0";
    Subscription& subscription = dice_.one_in(3) && !setup_.counts
                                     ? file.subscribe_batch(key, many).batch(3)
                                     : file.subscribe(key, one);
    subscription.name(QueueModel::subscription)
        .workers(dice_.pick<std::size_t>({1, 3}), setup_.ordering)
        .backoff({.initial = 5ms, .ceiling = 1s})
        .timeout(300ms);
    if (setup_.is_shared) subscription.shared();
    if (setup_.ordering != Ordering::none) subscription.retry_in_order();
    if (setup_.has_rate_limit) subscription.rate_limit(calls_per_second, 1s);
    if (!setup_.is_shared) calls_.clear();
    // Simulated processes have no subscription locks, so only the timeout ends a dead one's claim.
    const detail::AppEnvironment environment{
        {process, clock_, false, tuning_}, std::make_shared<detail::IsolationLock>(), {}, false};
    if (!detail::RuntimeAccess::runner(app)->start(environment, detail::Runner::Drive::by_caller)) {
        worker.app.reset();
    }
    worker.is_busy = false;
}

Instant QueueSimulation::step(Worker& worker) {
    if (!worker.app || clock_->now() < worker.stopped_until) return worker.stopped_until;
    worker.is_busy = true;
    detail::Runner& runner = *detail::RuntimeAccess::runner(*worker.app);
    const detail::Step step = runner.step(clock_->now(), 1 + dice_.below(8));
    const Instant due = detail::Access::handle(*worker.store).run_due_work();
    while (!worker.tokens.empty() && (is_healthy_ || dice_.one_in(2))) {
        std::swap(worker.tokens[dice_.below(worker.tokens.size())], worker.tokens.back());
        Token& token = worker.tokens.back();
        if (!token.settle(answer(token.context()))) note("late token");
        worker.tokens.pop_back();
    }
    if (clock_->now() >= worker.last_turn + 20ms) {
        worker.last_turn = clock_->now();
        ++worker.turns_in_pause;
    }
    if (const Result<void> result = runner.control()->result(); !result) {
        const ErrorCode code = result.error().code;
        // A write that reported failure may have landed, and then looks like someone else's.
        if (worker.process->is_alive() && code != ErrorCode::outcome_unknown) {
            model_.violate("a worker fails: " + result.error().message);
        }
        worker.process->kill();
    }
    worker.is_busy = false;
    return step.work > 0 ? clock_->now() : std::max(std::min(step.next, due), clock_->now() + 1ms);
}

void QueueSimulation::check_call(const Worker& worker, const Record& record) {
    const std::size_t number = std::stoull(std::string{record.payload});
    const Instant now = clock_->now();
    note("call", fmt::format("job {} as {} {}, by {}", number, record.key, record.sequence,
                             fmt::ptr(&worker)));
    job_at_[{std::string{record.key}, record.sequence}] = number;
    if (now < model_.jobs.at(number).not_before) {
        model_.violate(fmt::format("job {} comes early", number));
    }
    if (is_paused_ && worker.turns_in_pause > 3) model_.violate("a job comes during a pause");
    if (!setup_.has_rate_limit) return;
    calls_.push_back(now);
    while (calls_.front() + 1s <= now) calls_.pop_front();
    if (calls_.size() > calls_per_second) model_.violate("the rate limit is exceeded");
}

Outcome QueueSimulation::handle(Worker& worker, Context& context, bool may_defer) {
    if (!worker.process->is_alive()) return retry();
    check_call(worker, context.record());
    if (is_healthy_ || !may_defer || !dice_.one_in(5)) return answer(context);
    worker.tokens.push_back(context.defer());
    return deferred();
}

Outcome QueueSimulation::answer(Context& context) {
    const Outcome finished = QueueModel::finish(context, setup_.counts);
    if (is_healthy_ || !dice_.one_in(4)) return finished;
    const Outcome outcome = dice_.pick({retry(), retry_after(0ms), postpone(any_wait(dice_)),
                                        retry_after(any_wait(dice_)).because("down")});
    note(outcome.kind() == Outcome::Kind::postponed ? "postpone" : "retry",
         context.record().payload);
    return outcome;
}

void QueueSimulation::move() {
    const std::uint64_t roll = dice_.below(200);
    std::optional<Worker>& worker = workers_[dice_.below(workers_.size())];
    if (roll < 120) {
        if (worker) step(*worker);
    } else if (roll < 160) {
        const auto time = dice_.pick<std::chrono::milliseconds>({1ms, 10ms, 10ms, 30ms, 200ms, 3s});
        clock_->sleep_until(clock_->now() + time);
    } else if (roll < 176) {
        add_jobs();
    } else if (roll < 183) {
        change_a_wait();
    } else if (roll < 187) {
        set_paused(!is_paused_ && dice_.one_in(2));
    } else if (roll < 190) {
        step_clock();
    } else if (roll < 192) {
        note("stop");
        if (worker) worker->stopped_until = clock_->now() + 1s;
    } else if (roll < 194) {
        note("restart");
        if (worker) worker->is_busy = true;
        worker.reset();
    } else if (roll < 197) {
        dice_.one_in(4) ? (void)must(compact(*store_)) : (void)must(apply_retention(*store_));
    } else if (roll < 198) {
        cut_power();
    } else {
        seek_all();
    }
}

void QueueSimulation::add_jobs() {
    for (auto left = 1 + dice_.below(8); left > 0; --left) {
        const std::string key = fmt::format("job.{}", setup_.is_pattern ? dice_.below(3) : 0);
        const std::string partition = std::to_string(dice_.below(3));
        const std::string payload = std::to_string(model_.jobs.size());
        NewRecord record{.key = key, .payload = payload, .partition_key = partition};
        QueueModel::Job job{.lane = "", .is_delayed = dice_.one_in(4)};
        if (setup_.ordering == Ordering::per_key) job.lane = key;
        if (setup_.ordering == Ordering::per_partition)
            job.lane = fmt::format("{} {}", key, partition);
        const std::chrono::milliseconds delay = job.is_delayed ? any_wait(dice_) : 0ms;
        if (job.is_delayed) record.deliver_at = clock_->wall() + delay;
        // No kernel tells these workers of a step, so the clocks of members may differ for a while.
        const bool may_be_early = setup_.steps_forward || (setup_.steps_back && setup_.is_shared);
        if (!may_be_early) job.not_before = clock_->now() + delay;
        const Sequence sequence = must(store_->append(record)).sequence;
        note(job.is_delayed ? "delayed job" : "job",
             fmt::format("{} as {} {} in {}, {} ms", payload, key, sequence, partition,
                         delay.count()));
        job_at_[{key, sequence}] = model_.jobs.size();
        model_.jobs.push_back(job);
    }
}

void QueueSimulation::step_clock() {
    const bool is_forward = setup_.steps_forward && dice_.one_in(2);
    if (!is_forward && !setup_.steps_back) return;
    note(is_forward ? "step forward" : "step back");
    clock_->step(dice_.pick<std::chrono::seconds>({1s, 24h}) * (is_forward ? 1 : -1));
}

void QueueSimulation::cut_power() {
    note("power cut");
    machine_.cut_power();
    calls_.clear();
    store_.reset();
    store_ = must(open(machine_.start_process()));
}

void QueueSimulation::change_a_wait() {
    std::vector<WaitingMessage> waiting;
    must(list_waiting(*store_, QueueModel::subscription, [&](const WaitingMessage& message) {
        waiting.push_back(message);
        return true;
    }));
    if (waiting.empty()) return;
    const WaitingMessage& message = waiting[dice_.below(waiting.size())];
    const bool cancels = dice_.one_in(3);
    const Result<std::uint64_t> changed = (cancels ? cancel_waiting : hurry_waiting)(
        *store_, QueueModel::subscription, {message.key, {{message.sequence, message.sequence}}});
    // It may have fallen due, and be with a member.
    if (!changed && changed.error().code == ErrorCode::not_found) return;
    if (must(changed) == 0) return;
    const std::size_t number = job_at_.at({message.key, message.sequence});
    note(cancels ? "cancel" : "hurry", std::to_string(number));
    QueueModel::Job& job = model_.jobs[number];
    if (cancels) job.runs = clock_->now() < job.not_before ? Runs::never : Runs::at_most_once;
    job.not_before = {};
}

void QueueSimulation::seek_all() {
    const bool is_back = !setup_.has_retention && dice_.one_in(2);
    note(is_back ? "seek back" : "seek forward");
    must(
        seek(*store_, QueueModel::subscription, is_back ? Position::beginning() : Position::end()));
    model_.check(*store_, is_back ? Event::seek_to_beginning : Event::seek_to_end);
}

void QueueSimulation::set_paused(bool is_paused) {
    note(is_paused ? "pause" : "resume");
    must(is_paused ? pause(*store_, QueueModel::subscription)
                   : resume(*store_, QueueModel::subscription));
    is_paused_ = is_paused;
    for (std::optional<Worker>& worker : workers_) {
        if (worker) worker->turns_in_pause = 0;
    }
}

void QueueSimulation::drain() {
    note("drain");
    is_healthy_ = true;
    set_paused(false);
    // This is a few times the longest wait, and far less than a step of the clock.
    const Instant end = clock_->now() + 5min;
    for (int rounds = 0; clock_->now() < end && model_.violation.empty(); ++rounds) {
        replace_dead_workers();
        Instant next = end;
        for (std::optional<Worker>& worker : workers_) {
            if (worker) next = std::min(next, step(*worker));
        }
        clock_->sleep_until(std::clamp(next, clock_->now(), clock_->now() + 1s));
        if (rounds > 100'000) model_.violate("the workers never come to rest");
    }
    model_.check(*store_, Event::all_done);
    if (setup_.counts) model_.check_count(*store_);
    const SubscriptionInfo left = must(subscriptions(*store_)).at(0);
    if (left.lag > 0 || left.waiting_retries > 0) {
        model_.violate(
            fmt::format("a lag of {} is left, and {} wait", left.lag, left.waiting_retries));
    }
}

}  // namespace streamfile::testing
