#pragma once

#include <streamfile/app.hpp>

#include "engine/read/tail_poller.hpp"
#include "tests/torture/fake_machine.hpp"
#include "tests/torture/model.hpp"
#include "tests/torture/ordered_service.hpp"

namespace streamfile::testing {

inline constexpr const char* simulated_file = "simulated.ss";

/// One simulated process. It makes random calls of the real engine and runtime, and reports their
/// results to the model for as long as it is alive.
class Actor {
public:
    struct Setup {
        Model& model;
        Dice& dice;
        /// The clock and the tuning. The actor sets the disk to that of its own process.
        detail::Environment environment;
        /// Whether other simulated processes use the same file.
        bool has_other_processes = false;
        /// Called with a description of each thing that the actor does.
        std::function<void(std::string_view)> log;
    };

    Actor(Setup setup, std::shared_ptr<FakeProcess> process, bool runs_app);
    Actor(const Actor&) = delete;
    Actor& operator=(const Actor&) = delete;
    ~Actor();

    /// Does one random thing, such as a commit, a read or a compaction.
    void act();
    /// Tells the actor that one of its I/O calls is about to fail, so that errors are expected.
    void note_fault() { has_met_fault_ = true; }
    /// Runs the store's background work that is due, and returns the time at which more falls due.
    detail::Instant run_due_work();
    /// Tells the model that the actor's written commits are now durable, unless the actor has met a
    /// fault or any sync has failed. Call it only after running `run_due_work` throughout a whole
    /// sync interval.
    void expect_synced();
    /// Commits once more, and runs the subscriptions until nothing is left for them.
    void finish();

    [[nodiscard]] FakeProcess& process() const { return *process_; }
    /// Whether the actor is in the middle of a call.
    [[nodiscard]] bool is_busy() const { return is_busy_; }

private:
    struct Tail {
        Reader reader;
        Durability visibility = Durability::written;
        std::map<std::string, Sequence> next = {};
    };

    bool open();
    void close();
    void commit();
    /// Makes a series of commits that get short frames, and in mapped mode are stored.
    void append_lone_records();
    void submit_burst();
    void flush();
    void set_policy();
    void set_file_policy();
    void purge_some();
    /// Whether the file, as far as this process knows, has format 2.
    [[nodiscard]] bool has_format_2() const;
    /// Looks at the end of the file as a reader that spins does.
    void poll_for_frames();
    void follow();
    void run_app();
    bool start_app();
    Outcome handle(const Record& record, Context& context);
    Outcome answer(const Record& record, Context& context);

    /// Makes up a commit. With `has_state` it changes values, and has idempotency keys.
    Model::Id propose(std::optional<Model::Id> follows, bool has_state, bool is_lone = false);
    [[nodiscard]] Batch batch_of(Model::Id id) const;
    void acknowledge(Model::Id id, const Result<Committed>& result, Durability durability);
    /// Logs the result, and returns whether the call succeeded and the process is still alive. An
    /// unexpected error is reported to the model as a violation. Errors are expected from injected
    /// faults, from other processes, and from the limits on size.
    template <class T>
    bool attempt(std::string_view what, const Result<T>& result);
    void fail(std::string_view what, const Error& error);

    Setup setup_;
    std::shared_ptr<FakeProcess> process_;
    bool runs_app_;
    bool is_busy_ = false;
    /// Whether an I/O call has failed since the store was opened.
    bool has_met_fault_ = false;
    std::optional<Store> store_;
    /// The commits of this store that were acknowledged as written, and may not be synced yet.
    std::vector<Model::Id> unsynced_;
    std::optional<Tail> tail_;
    std::optional<detail::TailPoller> poller_;
    OrderedService ordered_{setup_.model, setup_.dice, *setup_.environment.clock};
    std::optional<App> app_;
    std::vector<Token> tokens_;
    /// When `finish` began. No fault is injected after that, so every error is a violation.
    std::optional<Timestamp> healthy_since_;
};

}  // namespace streamfile::testing
