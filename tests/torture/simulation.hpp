#pragma once

#include "engine/io/paused_clock.hpp"
#include "tests/torture/actor.hpp"
#include "tests/torture/sleeper.hpp"

#include <set>

namespace streamfile::testing {

/// Runs up to three simulated processes on one file of a fake machine, on one thread and with a
/// paused clock. At any I/O call, another process may run, the call may fail, the process may be
/// killed, or the power may go. After each crash the file is checked against the model. The seed
/// determines the whole run.
class Simulation {
public:
    /// Takes the number of an I/O call, from 0. Returns the `errno` value that the call fails with,
    /// or 0 to let it succeed.
    using Script = std::function<int(std::uint64_t call)>;

    /// With `is_verbose`, every step is printed.
    explicit Simulation(std::uint64_t seed, bool is_verbose = false);

    /// Runs with random errors and crashes until there have been `count` crashes.
    void run_crashes(std::uint64_t count);
    /// Runs `actions` steps in which only the script makes calls fail, and ends with a power cut.
    void run_script(std::uint64_t actions, Script script);

    /// Returns the first guarantee that was broken, or an empty string.
    [[nodiscard]] const std::string& violation() const { return model_.violation(); }
    [[nodiscard]] std::uint64_t trace() const { return machine_.trace(); }
    [[nodiscard]] std::uint64_t calls() const { return calls_; }
    [[nodiscard]] std::uint64_t ordered_deliveries() const { return model_.ordered_deliveries; }
    [[nodiscard]] std::uint64_t sleeps() const { return sleeper_->sleeps(); }
    /// Returns whether any process has logged this action, such as "compact".
    [[nodiscard]] bool has_done(std::string_view what) const { return done_.contains(what); }

    struct Crashes {
        std::uint64_t kills = 0;
        std::uint64_t power_cuts = 0;
        /// How many of the kills and power cuts were aimed at recovery, by being scheduled within
        /// 40 I/O calls of the previous crash.
        std::uint64_t in_recovery = 0;
    };
    [[nodiscard]] const Crashes& crashes() const { return crashes_; }

private:
    /// Each event happens once in this many I/O calls on average, or never if the number is 0.
    struct Odds {
        std::uint64_t error = 0;
        /// These odds are per sync, not per I/O call. Syncs get odds of their own because a failed
        /// sync is the hardest fault to handle.
        std::uint64_t failed_sync = 0;
        std::uint64_t process_switch = 0;
    };

    int inject_faults(FakeProcess& process, std::string_view action);
    void cut_power();
    void start(std::size_t index);
    void step();
    void pass_time();
    void check_after_crash();
    std::optional<Snapshot> check(bool after_power_cut);
    void finish();
    void log(std::string_view who, std::string_view what) const;

    bool is_verbose_;
    Dice dice_;
    FakeMachine machine_;
    Model model_;
    detail::Environment environment_;

    Odds odds_;
    Script script_;
    std::uint64_t calls_ = 0;
    std::set<std::string, std::less<>> done_;
    std::uint64_t errors_in_a_row_ = 0;
    /// Processes switch more often until this call.
    std::uint64_t crowded_until_ = 0;
    std::uint64_t switches_left_ = 0;
    std::optional<std::uint64_t> crash_at_;
    bool has_lost_power_ = false;
    bool crashes_early_ = false;
    Crashes crashes_;
    std::vector<std::unique_ptr<Actor>> actors_;
    std::unique_ptr<Sleeper> sleeper_;
};

}  // namespace streamfile::testing
