#pragma once

#include <streamfile/app.hpp>

#include "tests/torture/fake_machine.hpp"
#include "tests/torture/model.hpp"

namespace streamfile::testing {

inline constexpr const char* simulated_file = "simulated.ss";

/// One simulated process. It uses the real engine and runtime in all ways, at random, and tells the
/// model what it learns while it lives.
class Actor {
public:
    struct Scene {
        Model& model;
        Dice& dice;
        /// All but the disk.
        detail::Environment environment;
        /// Whether there are other processes.
        bool has_company = false;
        /// Told of each thing that is done.
        std::function<void(std::string_view)> log;
    };

    Actor(Scene scene, std::shared_ptr<FakeProcess> process, bool runs_app);
    Actor(const Actor&) = delete;
    Actor& operator=(const Actor&) = delete;
    ~Actor();

    void act();
    /// One of its I/O calls is about to fail.
    void note_fault() { has_met_fault_ = true; }
    /// Does what is due, and says when there is more.
    detail::Instant run_due_work();
    /// Says that it has been tended for as long as a sync may take.
    void expect_synced();
    /// Commits once more, and runs the subscriptions until nothing is left for them.
    void finish();

    [[nodiscard]] FakeProcess& process() const { return *process_; }
    /// Whether it is in the middle of a call.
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
    void submit_burst();
    void flush();
    void set_policy();
    void follow();
    void run_app();
    bool start_app();
    Outcome handle(const Record& record, Context& context);
    Outcome answer(const Record& record, Context& context);

    Model::Id propose(Batch& batch, std::optional<Model::Id> follows = {});
    void acknowledge(Model::Id id, const Result<Committed>& result, Durability durability);
    /// Whether it worked. An error must have a cause.
    template <class T>
    bool attempt(std::string_view what, const Result<T>& result);
    void fail(std::string_view what, const Error& error);

    Scene scene_;
    std::shared_ptr<FakeProcess> process_;
    bool runs_app_;
    bool is_busy_ = false;
    /// Since it opened its store.
    bool has_met_fault_ = false;
    std::optional<Store> store_;
    /// Commits of this store that were acknowledged as written.
    std::vector<Model::Id> unsynced_;
    std::optional<Tail> tail_;
    std::optional<App> app_;
    std::vector<Token> tokens_;
    std::optional<Timestamp> healthy_since_;
};

}  // namespace streamfile::testing
