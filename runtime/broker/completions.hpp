#pragma once

#include <streamfile/publisher.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/tasks/control.hpp"
#include "runtime/tasks/task.hpp"

#include <deque>

namespace streamfile::detail {

/// Waits for submitted records, in order, and tells their publishers.
class Completions final : public Task {
public:
    explicit Completions(std::shared_ptr<Control> control);

    /// Blocks until the broker has acknowledged a record.
    using Wait = std::function<Result<Appended>()>;

    /// Any thread.
    void add(Result<Wait> wait, Publisher::Completion done);
    Step step(Instant now, std::size_t limit) override;
    /// Completes all that wait. Any that come later are completed by those who add them.
    void close();

private:
    struct Waiting {
        Wait wait;
        Publisher::Completion done;
    };

    std::optional<Waiting> take_oldest();
    bool complete_oldest();
    void tell(const Publisher::Completion& done, const Result<Appended>& result);

    std::shared_ptr<Control> control_;
    /// Keeps completions in order. A completion may publish, and so come back here.
    RecursiveMutex completion_mutex_;

    Mutex mutex_;
    std::deque<Waiting> waiting_ SF_GUARDED_BY(mutex_);
    bool closed_ SF_GUARDED_BY(mutex_) = false;
};

}  // namespace streamfile::detail
