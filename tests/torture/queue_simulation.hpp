#pragma once

#include "engine/io/stepped_clock.hpp"
#include "engine/store/handle.hpp"
#include "tests/torture/fake_machine.hpp"
#include "tests/torture/queue_model.hpp"

#include <deque>

namespace streamfile::testing {

/// A job queue on a simulated machine. Its workers are killed, stopped and given I/O errors, the
/// power fails and the wall clock steps. Meanwhile an operator adds jobs and uses every control.
/// All choices come from the seed.
class QueueSimulation {
public:
    QueueSimulation(std::uint64_t seed, bool is_verbose);
    QueueSimulation(const QueueSimulation&) = delete;
    QueueSimulation& operator=(const QueueSimulation&) = delete;
    ~QueueSimulation();

    /// Makes this many random moves, lets the queue drain, and returns the first broken promise.
    std::string run(std::size_t moves);
    /// How often each kind of event has happened.
    [[nodiscard]] const std::map<std::string, std::uint64_t>& events() const { return events_; }

private:
    struct Setup {
        bool is_shared = false;
        bool is_pattern = false;
        Ordering ordering = Ordering::none;
        bool counts = false;
        bool has_rate_limit = false;
        bool has_retention = false;
        bool steps_back = false;
        /// If so, the bookings of a rate limit may end early.
        bool steps_forward = false;
    };
    struct Worker {
        std::shared_ptr<FakeProcess> process;
        std::optional<Store> store = {};
        std::optional<App> app = {};
        std::vector<Token> tokens = {};
        bool is_busy = false;
        detail::Instant stopped_until = {};
        /// How many turns it has had to notice a pause, and when the last was.
        int turns_in_pause = 0;
        detail::Instant last_turn = {};
    };

    void note(const std::string& event, std::string_view detail = {});
    Result<Store> open(std::shared_ptr<FakeProcess> process);

    // The workers.
    int inject_faults(FakeProcess& process, std::string_view action);
    void start(std::optional<Worker>& slot);
    /// Steps the worker's app once, and returns when it has work again.
    detail::Instant step(Worker& worker);
    void replace_dead_workers();
    void check_call(const Worker& worker, const Record& record);
    Outcome handle(Worker& worker, Context& context, bool may_defer);
    Outcome answer(Context& context);

    // The operator.
    void move();
    void add_jobs();
    void step_clock();
    void cut_power();
    void change_a_wait();
    void seek_all();
    void set_paused(bool is_paused);
    void drain();

    const bool is_verbose_;
    Dice dice_;
    FakeMachine machine_;
    std::shared_ptr<detail::SteppedClock> clock_;
    detail::Tuning tuning_;
    Setup setup_;
    QueueModel model_;
    /// The job that each record holds.
    std::map<std::pair<std::string, Sequence>, std::size_t> job_at_;
    /// When the handlers were last called, under a rate limit.
    std::deque<detail::Instant> calls_;
    std::map<std::string, std::uint64_t> events_;
    bool is_paused_ = false;
    bool is_healthy_ = true;
    std::optional<Store> store_;
    std::vector<std::optional<Worker>> workers_;
};

}  // namespace streamfile::testing
