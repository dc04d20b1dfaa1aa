#pragma once

#include <streamfile/publisher.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/tasks/control.hpp"
#include "runtime/tasks/task.hpp"

#include <deque>

namespace streamfile::detail {

/// The task that calls *completions*: the callbacks that users pass to `Publisher::submit`. It
/// takes the submitted records in order, waits until the broker has acknowledged each, and then
/// calls that record's completion.
class Completions final : public Task {
public:
    static constexpr std::size_t max_waiting = 65'536;

    explicit Completions(std::shared_ptr<Control> control);

    /// Blocks until the broker has acknowledged a record.
    using Wait = std::function<Result<Appended>()>;

    /// Queues the completion `done`. If `wait` holds an error, `done` is instead called at once
    /// with that error. If more than `max_waiting` completions are queued, the calling thread waits
    /// for the oldest record and calls its completion, which slows down a publisher that is too
    /// fast. May be called from any thread.
    void add(Result<Wait> wait, Publisher::Completion done);
    Step step(Instant now, std::size_t limit) override;
    /// Waits for every queued record, and calls its completion. From then on, `add` itself waits
    /// for each new record and calls its completion.
    void close();

private:
    struct Waiting {
        Wait wait;
        Publisher::Completion done;
    };

    std::optional<Waiting> take_oldest();
    /// Waits for the oldest queued record, and calls its completion. Returns false if the queue is
    /// empty.
    bool complete_oldest();
    void call_completion(const Publisher::Completion& done, const Result<Appended>& result);

    /// Constant after construction.
    std::shared_ptr<Control> control_;
    /// Serialises waiting for a record and calling its completion, so that completions run in
    /// order. It is recursive because a completion may submit another record. Taken before
    /// `mutex_`.
    RecursiveMutex completion_mutex_;

    Mutex mutex_;
    std::deque<Waiting> waiting_ SF_GUARDED_BY(mutex_);
    bool closed_ SF_GUARDED_BY(mutex_) = false;
};

}  // namespace streamfile::detail
