#include "tests/torture/actor.hpp"

#include <streamfile/maintenance.hpp>

#include "engine/log/live_log.hpp"
#include "engine/read/mapped_reads.hpp"
#include "engine/store/handle.hpp"
#include "format/errors/assert.hpp"
#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/persistence/lineage.hpp"

#include <fmt/format.h>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using detail::Instant;

constexpr std::uint32_t max_attempts = 3;
constexpr Backoff backoff{.initial = 3ms, .factor = 1, .jitter = 0};

std::string any_payload(Dice& dice) {
    std::string payload(dice.below(dice.pick<std::size_t>({20, 20, 300, 300, 6000})), 'c');
    if (dice.one_in(2)) {
        for (std::size_t at = 0; at < payload.size(); at += 3) {
            payload[at] = static_cast<char>(dice.any());
        }
    }
    return payload;
}

Durability any_durability(Dice& dice) {
    return dice.pick({Durability::durable, Durability::written});
}

detail::Runner& runner_of(const App& app) {
    return *detail::RuntimeAccess::runner(app);
}

}  // namespace

Actor::Actor(Setup setup, std::shared_ptr<FakeProcess> process, bool runs_app)
    : setup_(std::move(setup)), process_(std::move(process)), runs_app_(runs_app) {
    setup_.environment.disk = process_;
}

Actor::~Actor() {
    process_->kill();
    close();
}

template <class T>
bool Actor::attempt(std::string_view what, const Result<T>& result) {
    if (result) {
        setup_.log(what);
    } else {
        fail(what, result.error());
    }
    return result && process_->is_alive();
}

void Actor::fail(std::string_view what, const Error& error) {
    const std::string text = fmt::format("{} failed: {}", what, error.message);
    setup_.log(text);
    const ErrorCode code = error.code;
    const bool is_full =
        code == ErrorCode::no_space && error.message.find("is at its limit") != std::string::npos;
    // A call can time out because another process is paused while it holds the write lock. A
    // conflict has two causes: another process has taken the subscription, or a fault has kept this
    // process from learning that one of its own commits landed.
    const bool is_timeout = code == ErrorCode::timeout ||
                            (code == ErrorCode::outcome_unknown &&
                             error.message.find("has kept the write lock") != std::string::npos);
    const bool is_contention = (is_timeout || code == ErrorCode::conflict) &&
                               (setup_.has_other_processes || has_met_fault_);
    const bool is_fault = has_met_fault_ && (code == ErrorCode::io || code == ErrorCode::no_space ||
                                             code == ErrorCode::outcome_unknown);
    const bool follows_failed_sync =
        setup_.model.has_failed_sync() &&
        (code == ErrorCode::io || code == ErrorCode::conflict || code == ErrorCode::damaged ||
         code == ErrorCode::outcome_unknown);
    if (process_->is_alive() &&
        (healthy_since_ || !(is_full || is_contention || is_fault || follows_failed_sync))) {
        setup_.model.violate(text);
    }
}

void Actor::act() {
    SF_ASSERT(!is_busy_);
    is_busy_ = true;
    const std::uint64_t roll = setup_.dice.below(100);
    if (!store_) {
        open();
    } else if (roll < 6) {
        append_lone_records();
    } else if (roll < 30) {
        commit();
    } else if (roll < 42) {
        submit_burst();
    } else if (roll < 68) {
        runs_app_ ? run_app() : commit();
    } else if (roll < 80) {
        follow();
    } else if (roll < 83) {
        setup_.dice.one_in(3) ? purge_some() : flush();
    } else if (roll < 87) {
        setup_.dice.one_in(4) ? set_file_policy() : set_policy();
    } else if (roll < 91) {
        attempt("apply retention", apply_retention(*store_));
    } else if (roll < 95) {
        setup_.dice.one_in(20) ? attempt("upgrade", upgrade(*store_))
                               : attempt("compact", compact(*store_));
    } else {
        close();
    }
    if (store_ && detail::Access::handle(*store_).has_failed_sync() && setup_.dice.one_in(3))
        close();
    is_busy_ = false;
}

bool Actor::open() {
    has_met_fault_ = false;
    const StoreOptions options{
        .compression = setup_.dice.pick({Compression::none, Compression::zstd}),
        .lock_timeout = 1ms,
        .buffer_bytes = setup_.dice.pick<std::size_t>({20'000, 1'000'000}),
        // Discard the store's log lines, which would only report the injected failures.
        .log = [](const LogEvent&) {},
        .mapped = setup_.dice.one_in(2)};
    Result<Store> opened = detail::Handle::open(simulated_file, options, setup_.environment);
    if (attempt("open", opened)) store_ = *std::move(opened);
    return store_.has_value();
}

void Actor::close() {
    app_.reset();
    tokens_.clear();
    ordered_.note_stop(false);
    tail_.reset();
    poller_.reset();
    if (store_ && attempt("close", store_->close())) {
        for (const Model::Id id : unsynced_) setup_.model.mark_durable(id);
    }
    unsynced_.clear();
    store_.reset();
}

bool Actor::has_format_2() const {
    const auto live = detail::Access::handle(*store_).live();
    return live && (*live)->current()->header().format != detail::Format::one;
}

Model::Id Actor::propose(std::optional<Model::Id> follows, bool has_state, bool is_lone) {
    Dice& dice = setup_.dice;
    std::vector<Model::Written> records(is_lone ? 1
                                                : dice.below(dice.pick<std::size_t>({2, 4, 12})));
    for (Model::Written& record : records) {
        record.key = dice.pick({Model::in, Model::in, Model::sized, Model::aged, "plain",
                                Model::rare, Model::rare, Model::lane, Model::lane});
        if (record.key == Model::lane) record.key = Model::lane_keys.at(dice.below(3));
        if (record.key == Model::rare) record.key += std::to_string(dice.below(40));
        if (healthy_since_ && (record.key == Model::sized || record.key.starts_with(Model::rare)))
            record.key = "plain";
        record.payload = any_payload(dice);
    }
    const Model::Id id =
        setup_.model.propose(std::move(records), setup_.environment.clock->wall(), follows);
    if (!has_state) return id;
    Model::Changes changes;
    for (auto left = dice.below(5); left > 0; --left) {
        auto& value = changes[fmt::format("name {}", dice.below(30))];
        if (!dice.one_in(3)) value = fmt::format("{} {}", id, std::string(dice.below(200), 'v'));
    }
    setup_.model.add_state(id, std::move(changes));
    return id;
}

Batch Actor::batch_of(Model::Id id) const {
    Batch batch;
    const std::optional<Model::Changes>& changes = setup_.model.state(id);
    for (const auto& [key, payload] : setup_.model.records(id)) {
        const std::string once = changes ? fmt::format("{}.{}", id, batch.size()) : "";
        const std::string partition =
            key.starts_with(Model::lane) ? Model::partition_of(payload) : "";
        batch.add(
            {.key = key, .payload = payload, .partition_key = partition, .idempotency_key = once});
    }
    for (const auto& [name, value] : changes.value_or(Model::Changes{})) {
        value ? batch.set(name, *value) : batch.erase(name);
    }
    return batch;
}

void Actor::acknowledge(Model::Id id, const Result<Committed>& result, Durability durability) {
    const bool is_durable = durability == Durability::durable;
    if (attempt(fmt::format("{} commit {}", is_durable ? "durable" : "written", id), result) &&
        !is_durable) {
        unsynced_.push_back(id);
    }
    if (process_->is_alive()) setup_.model.acknowledge(id, result, durability);
}

void Actor::commit() {
    Dice& dice = setup_.dice;
    const bool has_state = has_format_2() && dice.one_in(2);
    const std::optional<Model::Id> repeated = has_state && !healthy_since_ && dice.one_in(3)
                                                  ? setup_.model.repeat(dice.below(4))
                                                  : std::nullopt;
    const Model::Id id = repeated ? *repeated : propose({}, has_state);
    const Durability durability = any_durability(dice);
    const Result<Committed> committed = store_->commit(batch_of(id), durability);
    if (committed && !committed->duplicates.empty()) setup_.log("repeat");
    acknowledge(id, committed, durability);
}

void Actor::append_lone_records() {
    for (auto left = 2 + setup_.dice.below(10); left > 0 && process_->is_alive(); --left) {
        const Model::Id id = propose({}, false, true);
        acknowledge(id, store_->commit(batch_of(id), Durability::written), Durability::written);
    }
}

void Actor::submit_burst() {
    const Durability durability = any_durability(setup_.dice);
    std::vector<std::pair<Model::Id, Result<Ticket>>> burst;
    for (auto left = 2 + setup_.dice.below(12); left > 0 && (burst.empty() || burst.back().second);
         --left) {
        const Model::Id id =
            propose(burst.empty() ? std::nullopt : std::optional{burst.back().first}, false);
        burst.emplace_back(id, store_->submit(batch_of(id), durability));
    }
    for (const auto& [id, ticket] : burst)
        acknowledge(id, ticket.and_then(&Ticket::wait), durability);
}

void Actor::flush() {
    if (!attempt("flush", store_->flush())) return;
    for (const Model::Id id : std::exchange(unsynced_, {})) setup_.model.mark_durable(id);
}

void Actor::set_policy() {
    const std::string_view key =
        setup_.dice.pick({Model::in, Model::sized, Model::aged, Model::lane_keys[0]});
    Retention policy{.consumed = key == Model::in || key == Model::lane_keys[0]};
    if (key == Model::sized) policy.max_bytes = Model::max_bytes;
    if (key == Model::aged) policy.max_age = Model::max_age;
    attempt("set a policy", set_retention(*store_, key, policy));
}

void Actor::set_file_policy() {
    detail::Commit exemptions{detail::Purpose::metadata};
    for (const char* key : {Model::journal, Model::sized, Model::aged, Model::in, Model::out,
                            Model::dead, Model::reviewed, "plain", Model::ordered,
                            Model::lane_keys[0], Model::lane_keys[1], Model::lane_keys[2]}) {
        exemptions.set(detail::entry_name(detail::Space::exempt, key), "");
    }
    if (!attempt("exempt keys",
                 detail::Access::handle(*store_).commit(exemptions, Durability::durable))) {
        return;
    }
    Retention policy{.max_bytes = Model::rare_max_bytes};
    if (setup_.dice.one_in(2)) policy.max_age = Model::rare_max_age;
    setup_.model.note_file_policy();
    attempt("set the file's policy", set_retention(*store_, policy));
}

void Actor::purge_some() {
    const std::string pattern = fmt::format("{}*{}", Model::rare, setup_.dice.below(10));
    if (has_format_2() && setup_.dice.one_in(2)) {
        attempt("remove keys", remove_key(*store_, pattern));
    } else {
        attempt("purge", purge(*store_, pattern, {.before = Position::last(setup_.dice.below(2))}));
    }
    setup_.model.note_purge();
}

void Actor::poll_for_frames() {
    const auto live = detail::Access::handle(*store_).live();
    if (!live) return;
    if (!poller_ || setup_.dice.one_in(8)) {
        const std::shared_ptr<detail::Log> log = (*live)->current();
        poller_.emplace(log, detail::reads_through_map((*live)->options(), *log));
    }
    for (auto left = setup_.dice.below(8); left > 0; --left) {
        const Result<bool> polled = poller_->poll(setup_.environment.clock->now());
        if (!polled) return fail("poll", polled.error());
    }
}

void Actor::follow() {
    if (!tail_) {
        const Durability visibility = any_durability(setup_.dice);
        Result<Reader> reader =
            setup_.dice.one_in(2)
                ? store_->read_all(Position::beginning(), {visibility})
                : store_->read_keys({Model::journal, Model::aged}, Position::last(9), {visibility});
        if (!attempt("start to read", reader)) return;
        tail_.emplace(Tail{*std::move(reader), visibility});
    }
    poll_for_frames();
    bool was_past_end = false;
    for (auto left = setup_.dice.below(200); left > 0; --left) {
        const Result<std::optional<Record>> next = tail_->reader.next();
        if (!process_->is_alive()) return;
        if (next && !*next) {
            const auto held = detail::Access::handle(*store_).range(Model::journal);
            if (!attempt("find the end", held)) return;
            if (tail_->next.try_emplace(Model::journal).first->second > held->next) {
                // Another process may have cut the file since `next`. The next call must say so.
                if (!std::exchange(was_past_end, true)) continue;
                setup_.model.violate("a reader is past the end, and would miss what comes there");
            }
            return;
        }
        if (next) {
            const Record& record = **next;
            setup_.model.observe(record, tail_->visibility);
            const Sequence expected =
                std::exchange(tail_->next[std::string{record.key}], record.sequence + 1);
            if (expected != 0 && expected != record.sequence) {
                setup_.model.violate(fmt::format("a reader of {} went on at {}, not {}", record.key,
                                                 record.sequence, expected));
            }
        } else if ((next.error().code == ErrorCode::freed &&
                    Model::may_be_freed(tail_->reader.loss().key)) ||
                   (next.error().code == ErrorCode::damaged && setup_.model.has_failed_sync())) {
            // A failed sync can lose commits that were only written, so damage is allowed here. If
            // a durable commit was lost, `Model::check` will report that.
            const Loss& loss = tail_->reader.loss();
            setup_.log(next.error().message);
            tail_->next[loss.key] = loss.last + 1;
            if (loss.key.empty()) tail_->next.clear();
        } else {
            return fail("read", next.error());
        }
    }
}

bool Actor::start_app() {
    App& app = app_.emplace(
        "app", AppOptions{.log = [this](const LogEvent& event) { setup_.log(event.message); }});
    FileBroker& file = app.broker(
        FileBroker{*store_,
                   {.until = Until::stopped,
                    .retry_payload_bytes = setup_.dice.pick<std::size_t>({0, 1'000'000})}});
    file.subscribe(Model::in, std::bind_front(&Actor::handle, this))
        .max_attempts(max_attempts)
        .dead_letter(Model::dead)
        .backoff(backoff)
        .workers(setup_.dice.pick<std::size_t>({1, 3}));
    file.subscribe(Model::dead, [](const Record& record, Context& context) {
        context.publish(Model::reviewed, record.payload);
        return ack();
    });
    if (has_format_2()) ordered_.subscribe(file, [this] { return process_->is_alive(); });
    const detail::AppEnvironment environment{
        setup_.environment, std::make_shared<detail::IsolationLock>(), {}, false};
    if (attempt("start the app",
                runner_of(app).start(environment, detail::Runner::Drive::by_caller))) {
        return true;
    }
    app_.reset();
    return false;
}

void Actor::run_app() {
    if (!app_ && !start_app()) return;
    Dice& dice = setup_.dice;
    setup_.log("run the app");
    for (auto left = 1 + dice.below(6); left > 0; --left) {
        runner_of(*app_).step(setup_.environment.clock->now(), 1 + dice.below(20));
        while (!tokens_.empty() && !dice.one_in(3)) {
            std::swap(tokens_[dice.below(tokens_.size())], tokens_.back());
            Context& context = tokens_.back().context();
            // Settling fails only after the app has failed, and `stop` reports that below.
            (void)tokens_.back().settle(answer(context.record(), context));
            tokens_.pop_back();
        }
        ordered_.settle_some_tokens();
    }
    if (runner_of(*app_).control()->result() && !dice.one_in(15)) return;
    const bool has_stopped = attempt("stop the app", app_->stop());
    app_.reset();
    tokens_.clear();
    ordered_.note_stop(has_stopped && !setup_.has_other_processes && !has_met_fault_);
}

Outcome Actor::handle(const Record& record, Context& context) {
    if (!process_->is_alive()) return ack();
    setup_.model.observe(record, Durability::durable);
    const std::optional<detail::Lineage> lineage = detail::lineage_of(record);
    if (lineage) setup_.model.observe_copy(record, lineage->attempts, healthy_since_);
    if (context.attempt() > max_attempts || (lineage && context.attempt() <= lineage->attempts)) {
        setup_.model.violate(
            fmt::format("record {} comes as attempt {}", record.sequence, context.attempt()));
    }
    if (healthy_since_ || !setup_.dice.one_in(6)) return answer(record, context);
    tokens_.push_back(context.defer());
    return deferred();
}

Outcome Actor::answer(const Record& record, Context& context) {
    context.publish(Model::out, record.payload);
    const Outcome outcome =
        setup_.dice.pick({ack(), ack(), drop(), retry(), retry_after(0ms), retry_after(40ms),
                          retry_after(2s), retry_after(1h), dead_letter("unwanted")});
    if (outcome.kind() == Outcome::Kind::retry || outcome.kind() == Outcome::Kind::retry_after) {
        const auto delay =
            outcome.kind() == Outcome::Kind::retry ? backoff.initial : outcome.delay();
        setup_.model.expect_retry(record.payload, context.attempt(),
                                  setup_.environment.clock->wall() + delay);
    }
    return outcome;
}

Instant Actor::run_due_work() {
    if (!store_) return Instant::max();
    is_busy_ = true;
    const Instant next = detail::Access::handle(*store_).run_due_work();
    is_busy_ = false;
    return next;
}

void Actor::expect_synced() {
    if (!process_->is_alive() || has_met_fault_ || setup_.model.has_failed_sync()) return;
    for (const Model::Id id : std::exchange(unsynced_, {})) setup_.model.mark_durable(id);
}

void Actor::finish() {
    detail::Clock& clock = *setup_.environment.clock;
    healthy_since_ = clock.wall();
    ordered_.behave();
    // A store with a `max_age` regularly checks what other processes have written. No other process
    // is left, so check rarely. A check in every second of the three simulated hours below would
    // take most of the simulation's running time.
    setup_.environment.tuning.shortest_age_check_interval = 10min;
    if (!open()) return;
    commit();
    if (!start_app()) return;
    const Instant end = clock.now() + max_attempts * 1h;
    for (int steps = 0; clock.now() < end && setup_.model.violation().empty(); ++steps) {
        const detail::Step step = runner_of(*app_).step(clock.now(), 64);
        if (step.work == 0) clock.sleep_until(std::min(step.next, end));
        if (steps > 100'000) setup_.model.violate("the app never comes to rest");
    }
    attempt("stop the app", app_->stop());
    close();
}

}  // namespace streamfile::testing
