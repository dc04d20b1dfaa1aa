#pragma once

#include <streamfile/publisher.hpp>
#include <streamfile/store.hpp>

#include "engine/io/disk.hpp"
#include "runtime/broker/connection_holder.hpp"
#include "runtime/broker/rate_gate.hpp"
#include "runtime/delivery/delivery.hpp"
#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"
#include "runtime/tasks/isolation_lock.hpp"
#include "runtime/tasks/scheduler.hpp"
#include "runtime/tasks/stop_timer.hpp"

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
    /// For an app without a pool: signals the stop token of a handler that outlasts its `timeout`
    /// in real time.
    std::shared_ptr<StopTimer> stop_timer = {};
    // `Runner::start` fills in the rest.
    /// Whether the app's own threads step its tasks, rather than a host's event loop or a test.
    bool has_pool = false;
    std::shared_ptr<Control> control = {};
    std::shared_ptr<Scheduler> scheduler = {};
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

    // The methods from here to `resume` are for one thread at a time.

    /// Reads the next message into `delivery`, or returns false if there is no message now. The
    /// record's views are valid until the next read.
    virtual bool next(Delivery& delivery) = 0;
    /// `stopped` means that the subscription has paused or failed.
    enum class Reading : std::uint8_t { message, none, stopped };
    /// Reads the first unsettled message among these sequences. If it is `stopped`, it cuts them
    /// down to those that it has passed over. Only a source whose messages
    /// `can_be_parked` implements this and the next function.
    virtual Reading read_parked(std::string_view /*key*/, Sequences& /*sequences*/,
                                Delivery& /*delivery*/) {
        return Reading::stopped;
    }
    /// Skips, unread, some messages of the same key that follow the one just read. Returns the
    /// sequence after them.
    virtual Sequence pass_over_key(const Delivery& delivery) {
        return delivery.record.sequence + 1;
    }
    /// Says that `next` has found nothing, and is not called again until a wakeup or the
    /// `deadline`.
    virtual void rest() {}
    /// Makes `next` go on from the target of a seek. It is called only when no message is in
    /// flight. Parked messages must then come from `next` again.
    virtual void resume() {}

    // The remaining methods may be called from any thread.

    /// What an operator has done to the subscription.
    struct Controls {
        /// No handler is to be called.
        bool is_paused = false;
        /// All messages that were read are to be abandoned, until `resume` and the next read.
        bool must_start_over = false;
        /// Parked messages may be due sooner than they were. This is said only once.
        bool has_changed_waits = false;
    };
    /// It is called before each call of the handler. `has_waited` says that the dispatcher has run
    /// out of work since the last time.
    virtual Controls heed_controls(bool /*has_waited*/) { return {}; }
    /// Returns what keeps to the `rate_limit`, if that holds for several processes together.
    [[nodiscard]] virtual std::unique_ptr<RateGate> shared_rate_gate() { return nullptr; }

    /// Says that the handler is about to be called for these messages.
    virtual void note_call(Deliveries /*deliveries*/) {}
    /// Carries out the settlements with their effects. Returns false if the source has closed or
    /// failed, and then none of the deliveries counts as settled. The source may change
    /// `Settlement::action` to the action that the broker really took. If the broker refuses a
    /// settlement, the source sets `Delivery::refusal`.
    virtual bool settle(Deliveries deliveries) = 0;
    /// The file whose values handlers use, or null if the broker is no file.
    [[nodiscard]] virtual const Store* store() const { return nullptr; }
    /// Settles acks and drops in `commit`, which already holds their requirements and changes to
    /// values, and makes that commit at once. With no deliveries it only checks the requirements.
    /// Only a source that has a `store` implements this. A durable subscription with
    /// `retry_in_order` also gets the messages that are given up.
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

    // Only a source that has suspects implements the next five functions. See `Suspects`.
    [[nodiscard]] virtual IsolationLock::Terms isolation_terms() const { return {}; }
    /// Stores that an attempt at the suspect begins. Returns false if that fails.
    virtual bool charge(const Delivery& /*suspect*/) { return true; }
    /// Says that the suspect is not alone, or no longer. Any charge is taken back.
    virtual void note_lapse(std::string_view /*key*/, Sequence /*sequence*/) {}
    virtual void note_acquittal() {}
    /// Commits the settlements so far, so that they survive the death of the process.
    virtual void flush() {}

    /// The time at which the dispatcher should call `next` again, even if no wakeup has
    /// woken it by then.
    [[nodiscard]] virtual Instant deadline() const { return Instant::max(); }
    /// The task that does the source's background work, if it has any.
    [[nodiscard]] virtual std::shared_ptr<Task> task() { return nullptr; }

    [[nodiscard]] virtual Result<MessageId> id_of(const Delivery& delivery) const = 0;
    [[nodiscard]] virtual Lag lag() const = 0;
    /// Stores what is settled, and refuses all later settlements. The subscription has halted.
    virtual Result<void> close() { return {}; }
    /// Lets another app take over the subscription. It is called after `close`, once no handler is
    /// running.
    virtual void release() {}
    /// Says that the subscription has failed and no handler runs. It may be called more than once.
    virtual void note_failure() {}
};

/// A broker while its app runs.
class Connection {
public:
    virtual ~Connection() = default;

    /// Creates the source of one subscription. The app may be running. One thread at a time.
    virtual Result<std::shared_ptr<Source>> subscribe(const Settings& settings,
                                                      std::shared_ptr<Status> status) = 0;
    /// Called when every broker of the app has accepted all its first subscriptions, and again
    /// after each later one.
    virtual Result<void> ready() { return {}; }

    /// These two implement `Publisher::publish` and `Publisher::submit`, on any thread.
    virtual Result<Committed> publish(const Commit& records) = 0;
    virtual void submit(const Commit& record, Publisher::Completion done) = 0;

    /// Fails if the broker itself, rather than one subscription, has a problem. May be called from
    /// any thread.
    [[nodiscard]] virtual Result<void> health() { return {}; }

    /// The app closes a broker in three steps: this, `Source::close` for each subscription, and
    /// `close`. By then no task is being stepped, except for dispatchers whose handlers are stuck.
    /// This step calls the completions of submitted records, which may still settle tokens.
    virtual void finish_publishing() {}
    /// Writes out whatever is still buffered, and closes the broker.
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
