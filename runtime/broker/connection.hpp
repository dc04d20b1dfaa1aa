#pragma once

#include <streamfile/publisher.hpp>

#include "engine/io/disk.hpp"
#include "runtime/broker/connection_holder.hpp"
#include "runtime/delivery/delivery.hpp"
#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"
#include "runtime/tasks/isolation_lock.hpp"
#include "runtime/tasks/task.hpp"

#include <filesystem>

// What a kind of broker provides. Handlers, workers, codecs and tests are the same for all.
namespace streamfile::detail {

class Connection;

/// All that a running app uses of its surroundings.
struct AppEnvironment {
    Environment engine = {};
    std::shared_ptr<IsolationLock> isolation = IsolationLock::of_process();
    /// Set in a test, where brokers use a stand-in. Any file that they need for it goes here.
    std::optional<std::filesystem::path> sandbox = {};
    /// Whether other processes can reach the disk.
    bool shared = true;
    /// Called for each broker, once it is open and before it has subscriptions.
    std::function<Result<void>(Connection&)> prepare = {};
    /// Told of every delivery that is settled.
    std::function<void(const Status&, const Delivery&)> observer = {};
    std::shared_ptr<Control> control = {};
    std::chrono::milliseconds shutdown_timeout{0};
};

struct Lag {
    std::uint64_t messages = 0;
    std::uint64_t waiting_retries = 0;
};

/// The messages of one subscription. It rings the bell of its `Status` when there may be more.
class Source {
public:
    virtual ~Source() = default;

    /// Fills in the source's part of `delivery`, whose views last until the next call, or says that
    /// there is nothing now. `alone` tells that no other handler is running. One thread at a time.
    virtual bool next(Delivery& delivery, bool alone) = 0;
    /// Goes on after a seek. Called in turn with `next`, when nothing is in flight.
    virtual void resume() {}

    // The rest is for any thread.

    /// Carries out the settlements, with their effects, all or none. False if it is too late.
    /// A broker that settles for itself may change an action to what became of it, or refuse it.
    virtual bool settle(Deliveries deliveries) = 0;
    /// Whether a message that has waited in a queue since `next` may still go to a handler. If not,
    /// it is settled as abandoned.
    virtual bool may_deliver(const Delivery& /*delivery*/) { return true; }
    [[nodiscard]] virtual bool can_seek() const { return true; }
    /// Whether what a handler publishes to its own broker is part of the settlement. If not, it is
    /// published before, as to any other broker.
    [[nodiscard]] virtual bool commits_effects() const { return true; }
    /// Fails if what one message has published cannot be part of its settlement.
    virtual Result<void> check_effects(const CommitView& /*records*/) { return {}; }
    /// False once a batch that is not full has nothing to wait for.
    [[nodiscard]] virtual bool expects_more() const { return true; }
    /// Whether the next message may be one that killed the process, and so must run alone.
    [[nodiscard]] virtual bool recovering() const { return false; }
    /// Makes what was settled survive the death of the process.
    virtual void flush() {}
    /// When `next` may give something, without a ring or an input.
    [[nodiscard]] virtual Instant deadline() const { return Instant::max(); }
    [[nodiscard]] virtual std::vector<Input> inputs() = 0;

    [[nodiscard]] virtual MessageId id_of(const Delivery& delivery) const = 0;
    [[nodiscard]] virtual Lag lag() const = 0;
    /// Lets others take the subscription: the connection is closed, and no handler is running.
    virtual void release() {}
};

/// A broker while its app runs.
class Connection {
public:
    virtual ~Connection() = default;

    /// All subscriptions are made before any task is stepped.
    virtual Result<std::shared_ptr<Source>> subscribe(const Settings& settings,
                                                      std::shared_ptr<Status> status) = 0;
    /// Called when every broker of the app has accepted all its subscriptions.
    virtual Result<void> ready() { return {}; }
    [[nodiscard]] virtual std::vector<std::shared_ptr<Task>> tasks() = 0;

    /// As `Publisher::publish` and `Publisher::submit`. Any thread.
    virtual Result<Committed> publish(const Commit& records) = 0;
    virtual void submit(const Commit& record, Publisher::Completion done) = 0;

    /// What is wrong with the broker itself. Any thread.
    [[nodiscard]] virtual Result<void> health() { return {}; }

    /// Writes out what it was holding back. No task is being stepped, but for stuck handlers.
    virtual Result<void> close() = 0;

    /// For tests: has these records arrive from outside.
    virtual Result<void> receive(const Commit& records) {
        return publish(records).map([](const Committed& /*committed*/) {});
    }
    /// For tests: does now what would be done soon, and says whether there was any such thing.
    virtual bool hurry() = 0;
    /// For tests: visits what was published under a key.
    virtual Result<void> read(std::string_view key,
                              const std::function<void(const Record&)>& visit) = 0;
};

}  // namespace streamfile::detail
