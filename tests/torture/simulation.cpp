#include "tests/torture/simulation.hpp"

#include "tests/torture/snapshot.hpp"

#include <fmt/format.h>

namespace streamfile::testing {

using namespace std::chrono_literals;
using detail::Instant;

Simulation::Simulation(std::uint64_t seed, bool is_verbose)
    : is_verbose_(is_verbose),
      dice_(seed),
      machine_(dice_.any()),
      environment_{nullptr, std::make_shared<detail::PausedClock>(), false},
      actors_(1 + dice_.below(3)) {
    // The sizes are small, so that even a short run has checkpoints, merges of sorted runs with
    // several levels, and several outstanding writes.
    environment_.tuning = {
        .frame_bytes = dice_.pick<std::size_t>({1, 9000}),
        .bulk_bytes = dice_.pick<std::size_t>({1, 1500, 1'000'000}),
        .streamed_bytes = dice_.pick<std::size_t>({3000, 1'000'000, 1'000'000}),
        .mapped_bytes = dice_.pick<std::size_t>({4096, 32768}),
        .held_bytes = dice_.pick<std::size_t>({64, 16384}),
        .checkpoint_bytes = dice_.pick<std::size_t>({8000, 60'000}),
        .interim_checkpoint_blocks = dice_.pick<std::size_t>({1, 512}),
        .defers_submits = true,
        .format = dice_.pick({detail::Format::one, detail::Format::two, detail::Format::two}),
        .spill_names = dice_.pick<std::size_t>({4, 12, 40}),
        .spill_bytes = dice_.pick<std::size_t>({3000, 8000, 1'000'000}),
        .wide_commit_names = dice_.pick<std::size_t>({1, 8, 1000, 1000}),
        .retention_step_keys = dice_.pick<std::size_t>({1, 3, 4096}),
        .retention_step_lookups = dice_.pick<std::size_t>({2, 256}),
        .retention_dropped_steps = dice_.pick({0, 3}),
        .page_bytes = dice_.pick<std::size_t>({1, 150, 4096}),
        .page_cache_bytes = dice_.pick<std::size_t>({0, 20'000, 1'000'000})};
    model_.ordering = dice_.pick({Ordering::per_key, Ordering::per_partition});
    if (!dice_.one_in(4)) machine_.clock = environment_.clock;
    sleeper_ = std::make_unique<Sleeper>(machine_, environment_);
    machine_.on_failed_sync = [this] { model_.note_failed_sync(); };
    odds_.process_switch = dice_.pick<std::uint64_t>({0, 30, 200});
}

void Simulation::log(std::string_view who, std::string_view what) const {
    if (is_verbose_) fmt::print("call {}, {}: {}\n", calls_, who, what);
}

int Simulation::inject_faults(FakeProcess& process, std::string_view action) {
    const std::uint64_t call = calls_++;
    if (crash_at_ && call >= *crash_at_) {
        crash_at_.reset();
        crashes_.in_recovery += crashes_early_ ? 1 : 0;
        if (dice_.one_in(3)) {
            log("machine", "kill");
            ++crashes_.kills;
            process.kill();
        } else {
            cut_power();
        }
    }
    // What others do during a compaction takes a path of its own into the copy.
    if (action == "create" && dice_.one_in(2)) crowded_until_ = call + 60;
    if (odds_.process_switch > 0 && switches_left_ > 0 &&
        dice_.one_in(call < crowded_until_ ? 5 : odds_.process_switch)) {
        --switches_left_;
        Actor* other = actors_[dice_.below(actors_.size())].get();
        if (other != nullptr && !other->is_busy() && other->process().is_alive()) other->act();
    }
    int number = script_ ? script_(call) : 0;
    if (dice_.one_in(odds_.error)) errors_in_a_row_ = dice_.pick<std::uint64_t>({1, 1, 1, 2, 8});
    if (errors_in_a_row_ > 0) {
        --errors_in_a_row_;
        number = dice_.pick({EIO, ENOSPC});
    }
    if (action == "sync" && dice_.one_in(odds_.failed_sync)) number = EIO;
    if (number != 0) {
        log("machine", fmt::format("error in {}", action));
        for (const auto& actor : actors_) {
            if (actor && &actor->process() == &process) actor->note_fault();
        }
    }
    return number;
}

void Simulation::cut_power() {
    log("machine", "power cut");
    ++crashes_.power_cuts;
    has_lost_power_ = true;
    machine_.cut_power();
}

void Simulation::start(std::size_t index) {
    const auto tell = [this, index](std::string_view what) {
        done_.emplace(what);
        // A fault in these two shows only for a moment: until the next sync, or until the values
        // are changed again.
        const bool is_telling =
            what == "repeat" ? dice_.one_in(2) : what == "compact" && dice_.one_in(8);
        if (crash_at_ && is_telling) crash_at_ = calls_;
        log(std::to_string(index), what);
    };
    // Process 0 always runs the app, and any other process sometimes does. Simulated processes have
    // no subscription locks, so the later app takes the subscriptions over, and the earlier app's
    // settlements must be refused.
    const bool runs_app = index == 0 || dice_.one_in(8);
    actors_[index] = std::make_unique<Actor>(
        Actor::Setup{model_, dice_, environment_, actors_.size() > 1, tell},
        machine_.start_process(std::bind_front(&Simulation::inject_faults, this)), runs_app);
}

void Simulation::step() {
    // Each switch runs a whole action. Without a limit, the others could write faster than one that
    // is catching up can read, until the fake disk is full.
    switches_left_ = 200;
    for (std::size_t index = 0; index < actors_.size(); ++index) {
        if (!actors_[index]) start(index);
    }
    if (dice_.one_in(8)) {
        pass_time();
    } else {
        actors_[dice_.below(actors_.size())]->act();
    }
    check_after_crash();
    if (dice_.one_in(300)) machine_.delete_lock_file();
    if (machine_.clock && dice_.one_in(4)) sleeper_->check(model_);
}

void Simulation::pass_time() {
    detail::Clock& clock = *environment_.clock;
    const auto duration = dice_.pick<std::chrono::milliseconds>({1ms, 20ms, 100ms, 100ms, 3s});
    log("machine", fmt::format("{} ms pass", duration.count()));
    // No process may start a new action while time passes. `expect_synced` below assumes that a
    // whole sync interval has passed since every commit, which would be false for a new one.
    const std::uint64_t process_switch = std::exchange(odds_.process_switch, 0);
    for (const Instant end = clock.now() + duration; clock.now() < end;) {
        Instant next = end;
        for (const auto& actor : actors_) next = std::min(next, actor->run_due_work());
        clock.sleep_until(std::max(next, clock.now() + 1ms));
    }
    odds_.process_switch = process_switch;
    if (duration < StoreOptions{}.sync_interval) return;
    for (const auto& actor : actors_) actor->expect_synced();
}

void Simulation::check_after_crash() {
    bool has_crashed = false;
    for (auto& actor : actors_) {
        if (!actor || actor->process().is_alive()) continue;
        actor.reset();
        has_crashed = true;
    }
    if (!has_crashed) return;
    check(std::exchange(has_lost_power_, false));
}

std::optional<Snapshot> Simulation::check(bool after_power_cut) {
    detail::Environment sound = environment_;
    sound.disk = machine_.start_process();
    const auto take = [&] {
        return take_snapshot(
            simulated_file, sound,
            crashes_.power_cuts > 0 || after_power_cut || model_.has_failed_sync());
    };
    Result<Snapshot> snapshot = take();
    // After a failed sync, a read from the device may make the page cache drop unsynced frames in
    // the middle of a snapshot. The parts of the snapshot then disagree, but a second one must
    // hold.
    if (!snapshot && model_.has_failed_sync()) snapshot = take();
    if (!snapshot) {
        model_.violate("the file cannot be read: " + snapshot.error().message);
        return std::nullopt;
    }
    model_.check(*snapshot, after_power_cut);
    return *snapshot;
}

void Simulation::run_crashes(std::uint64_t count) {
    odds_.error = dice_.pick<std::uint64_t>({0, 0, 100, 1000});
    odds_.failed_sync = dice_.pick<std::uint64_t>({0, 0, 8});
    while (violation().empty() && crashes_.kills + crashes_.power_cuts < count) {
        if (!crash_at_) {
            // An early crash comes within 40 I/O calls. That is about what it takes to open the
            // file, take the write lock and cut off the torn tail.
            crashes_early_ = calls_ > 0 && dice_.one_in(3);
            crash_at_ = calls_ + dice_.below(crashes_early_ ? 40 : 2000);
        }
        step();
    }
    finish();
}

void Simulation::run_script(std::uint64_t actions, Script script) {
    script_ = std::move(script);
    for (; actions > 0 && violation().empty(); --actions) step();
    finish();
}

void Simulation::finish() {
    odds_ = {};
    script_ = {};
    errors_in_a_row_ = 0;
    crash_at_.reset();
    for (auto& actor : actors_) actor.reset();
    if (violation().empty()) check(false);
    if (!violation().empty()) return;

    // Once the faults have stopped, everything must work again, without a power cut to reset the
    // page cache first.
    start(0);
    actors_[0]->finish();
    machine_.cut_power();
    if (const auto snapshot = check(true)) model_.check_all_settled(*snapshot);
}

}  // namespace streamfile::testing
