#pragma once

#include <streamfile/publisher.hpp>
#include <streamfile/store.hpp>

#include "engine/io/disk.hpp"
#include "runtime/broker/connection_holder.hpp"
#include "runtime/delivery/delivery.hpp"
#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"
#include "runtime/tasks/isolation_lock.hpp"
#include "runtime/tasks/task.hpp"

#include <filesystem>

// The interfaces that each kind of broker implements. Handlers, workers, codecs and `TestApp` use
// only these, and so work with every broker.
namespace streamfile::detail {

class Connection;

/// Everything that a running app takes from its surroundings. Tests replace parts of it.
struct AppEnvironment {
    Environment engine = {};
    std::shared_ptr<IsolationLock> isolation = IsolationLock::of_process();
    /// Set only under a `TestApp`. Brokers then use a stand-in for their real file, pipe or
    /// service, and put any files that they need into this directory.
    std::optional<std::filesystem::path> sandbox = {};
    /// Whether other processes can open the app's files. It is false for the disk in memory that
    /// `TestApp::start` uses.
    bool shared = true;
    /// Called for each broker, once it is open and before it has subscriptions.
    std::function<Result<void>(Connection&)> prepare = {};
    /// Called for every delivery that is settled, on the thread that settles it.
    std::function<void(const Status&, const Delivery&)> observer = {};
    // `Runner::start` fills in these two.
    std::shared_ptr<Control> control = {};
    std::chrono::milliseconds shutdown_timeout{0};
};

struct Lag {
    std::uint64_t messages = 0;
    std::uint64_t waiting_retries = 0;
};

/// Whether a commit has failed for what a handler put into it: an `expected_last` that does not
/// hold, or more than a commit can take.
inline bool is_fault_of_message(const Error& error) {
    return error.code == ErrorCode::conflict || error.code == ErrorCode::limit_exceeded;
}

/// A broker's side of one subscription: it gives messages and carries out settlements. It notifies
/// the wakeup of its `Status` when it may have more messages.
class Source {
public:
    virtual ~Source() = default;

    /// Reads the next message into `delivery`, or returns false if there is no message now. The
    /// record's views are valid until the next call. `alone` says that no other handler is running
    /// in the process, so a suspect may be returned. One thread at a time.
    virtual bool next(Delivery& delivery, bool alone) = 0;
    /// Makes `next` go on from the target of a seek. `resume` is called only when no message is in
    /// flight, and never at the same time as `next`.
    virtual void resume() {}

    // The remaining methods may be called from any thread.

    /// Carries out the settlements with their effects. Returns false if the source has closed or
    /// failed, and then none of the deliveries counts as settled. The source may change
    /// `Settlement::action` to the action that the broker really took. If the broker refuses a
    /// settlement, the source sets `Delivery::refusal`.
    virtual bool settle(Deliveries deliveries) = 0;
    /// The file whose values handlers use, or null if the broker is no file.
    [[nodiscard]] virtual const Store* store() const { return nullptr; }
    /// Settles acks and drops in `commit`, which already holds their requirements and changes to
    /// values, and makes that commit at once. With no deliveries it only checks the requirements.
    /// Only a source that has a `store` implements this.
    ///
    /// Unless the result is true, nothing is settled. False means that a value has changed or is
    /// locked. An error for which `is_fault_of_message` holds leaves the subscription as it was.
    /// Any other pauses or stops it, or is `closed`.
    virtual Result<bool> commit_with(Deliveries /*deliveries*/, Commit& /*commit*/) { return true; }
    /// Whether a message that has waited in the dispatcher's queue may still go to a handler. If
    /// not, the dispatcher abandons the message.
    virtual bool may_deliver(const Delivery& /*delivery*/) { return true; }
    [[nodiscard]] virtual bool can_seek() const { return true; }
    /// Whether the records that a handler publishes to its own broker are committed with the
    /// settlement. If not, they are published separately, before the message is settled.
    [[nodiscard]] virtual bool commits_effects() const { return true; }
    /// Fails if the records that the handler published for one message cannot be committed with its
    /// settlement, for example because the file could never hold them.
    virtual Result<void> check_effects(const CommitView& /*records*/) { return {}; }
    /// Whether more messages may still arrive. If not, a partial batch is delivered without
    /// waiting.
    [[nodiscard]] virtual bool expects_more() const { return true; }
    /// Whether the next message may be a suspect, and so must run alone.
    [[nodiscard]] virtual bool recovering() const { return false; }
    /// Commits the settlements so far, so that they survive the death of the process.
    virtual void flush() {}
    /// The time at which the dispatcher should call `next` again, even if no wakeup or input has
    /// woken it by then.
    [[nodiscard]] virtual Instant deadline() const { return Instant::max(); }
    [[nodiscard]] virtual std::vector<Input> inputs() = 0;

    [[nodiscard]] virtual Result<MessageId> id_of(const Delivery& delivery) const = 0;
    [[nodiscard]] virtual Lag lag() const = 0;
    /// Lets another app take over the subscription. It is called once the connection is closed and
    /// no handler is running.
    virtual void release() {}
};

/// A broker while its app runs.
class Connection {
public:
    virtual ~Connection() = default;

    /// Creates the source of one subscription. Every call comes before any task is stepped.
    virtual Result<std::shared_ptr<Source>> subscribe(const Settings& settings,
                                                      std::shared_ptr<Status> status) = 0;
    /// Called when every broker of the app has accepted all its subscriptions.
    virtual Result<void> ready() { return {}; }
    [[nodiscard]] virtual std::vector<std::shared_ptr<Task>> tasks() = 0;

    /// These two implement `Publisher::publish` and `Publisher::submit`, on any thread.
    virtual Result<Committed> publish(const Commit& records) = 0;
    virtual void submit(const Commit& record, Publisher::Completion done) = 0;

    /// Fails if the broker itself, rather than one subscription, has a problem. May be called from
    /// any thread.
    [[nodiscard]] virtual Result<void> health() { return {}; }

    /// Writes out whatever is still buffered, and closes the broker. By then no task is being
    /// stepped, except for dispatchers whose handlers are stuck.
    virtual Result<void> close() = 0;

    /// For tests: makes these records arrive as if an outside producer had sent them.
    virtual Result<void> receive(const Commit& records) {
        return publish(records).map([](const Committed& /*committed*/) {});
    }
    /// For tests: does at once the work that would otherwise follow after a short delay, such as
    /// committing acks. Returns whether there was any.
    virtual bool run_deferred_work() = 0;
    /// For tests: the broker's file, or null if it is no file.
    [[nodiscard]] virtual const Store* store() const { return nullptr; }
    /// For tests: visits what was published under a key.
    virtual Result<void> read(std::string_view key,
                              const std::function<void(const Record&)>& visit) = 0;
};

/// The result of a commit that had one record.
inline Appended only_record(const Committed& committed) {
    return {committed.sequences.front(), !committed.duplicates.empty()};
}

}  // namespace streamfile::detail
