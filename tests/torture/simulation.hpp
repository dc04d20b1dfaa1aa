#pragma once

#include "engine/io/paused_clock.hpp"
#include "tests/torture/actor.hpp"

#include <set>

namespace streamfile::testing {

/// Up to three processes on one file of a fake machine, on one thread and a paused clock. Any of
/// their I/O calls may be where another one runs, an error comes, the process dies or the power
/// goes. The model is consulted after each crash. The seed decides all.
class Simulation {
public:
    /// Takes the number of an I/O call, from 0, and gives the `errno` value that it fails with.
    using Script = std::function<int(std::uint64_t call)>;

    /// With `tells`, every step is printed.
    explicit Simulation(std::uint64_t seed, bool tells = false);

    /// Runs until there have been so many crashes, with errors and crashes at random.
    void run_crashes(std::uint64_t count);
    /// Runs so many actions, with no fault but the script's, and then crashes.
    void run_script(std::uint64_t actions, Script script);

    /// Empty if all promises were kept.
    [[nodiscard]] const std::string& violation() const { return model_.violation(); }
    [[nodiscard]] std::uint64_t trace() const { return machine_.trace(); }
    [[nodiscard]] std::uint64_t calls() const { return calls_; }
    /// Whether a process has logged this.
    [[nodiscard]] bool has_done(std::string_view what) const { return done_.contains(what); }

    struct Crashes {
        std::uint64_t kills = 0;
        std::uint64_t power_cuts = 0;
        /// Of both kinds, those within 40 I/O calls of the one before.
        std::uint64_t in_recovery = 0;
    };
    [[nodiscard]] const Crashes& crashes() const { return crashes_; }

private:
    /// How many calls there are to each event; 0 for none.
    struct Odds {
        std::uint64_t error = 0;
        /// Counted in syncs, whose failure is the hardest to get right.
        std::uint64_t failed_sync = 0;
        std::uint64_t switch_over = 0;
    };

    int meet_fate(FakeProcess& process, std::string_view action);
    void cut_power();
    void start(std::size_t index);
    void step();
    void pass_time();
    void check_after_crash();
    std::optional<Snapshot> check(bool after_power_cut);
    void finish();
    void log(std::string_view who, std::string_view what) const;

    bool tells_;
    Dice dice_;
    FakeMachine machine_;
    Model model_;
    detail::Environment environment_;

    Odds odds_;
    Script script_;
    std::uint64_t calls_ = 0;
    std::set<std::string, std::less<>> done_;
    std::uint64_t errors_in_a_row_ = 0;
    std::optional<std::uint64_t> crash_at_;
    bool has_lost_power_ = false;
    bool crashes_early_ = false;
    Crashes crashes_;
    std::vector<std::unique_ptr<Actor>> actors_;
};

}  // namespace streamfile::testing
