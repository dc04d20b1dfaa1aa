#include "runtime/broker/completions.hpp"

#include "engine/diagnostics/logging.hpp"

namespace streamfile::detail {

Completions::Completions(std::shared_ptr<Control> control)
    : Task({}), control_(std::move(control)) {}

void Completions::add(Result<Wait> wait, Publisher::Completion done) {
    if (!wait) return call_completion(done, tl::unexpected(wait.error()));
    bool must_help = false;
    {
        const Lock lock{mutex_};
        waiting_.push_back({*std::move(wait), std::move(done)});
        // When the queue is too long, the caller runs the oldest completion itself. It must not do
        // so from inside a log sink, because that could deadlock: the caller would wait for the
        // completion that is running, which may be waiting for the sink in order to log.
        must_help = closed_ || (waiting_.size() > max_waiting && !is_in_log_sink());
    }
    wakeup().notify();
    if (must_help) complete_oldest();
}

Step Completions::step(Instant now, std::size_t limit) {
    std::size_t work = 0;
    while (work < limit && complete_oldest()) ++work;
    return {work, work == limit ? now : Instant::max()};
}

void Completions::close() {
    {
        const Lock lock{mutex_};
        closed_ = true;
    }
    while (complete_oldest()) continue;
}

std::optional<Completions::Waiting> Completions::take_oldest() {
    const Lock lock{mutex_};
    if (waiting_.empty()) return std::nullopt;
    std::optional<Waiting> oldest = std::move(waiting_.front());
    waiting_.pop_front();
    return oldest;
}

bool Completions::complete_oldest() {
    const Lock turn{completion_mutex_};
    const std::optional<Waiting> oldest = take_oldest();
    if (!oldest) return false;
    call_completion(oldest->done, oldest->wait());
    return true;
}

void Completions::call_completion(const Publisher::Completion& done,
                                  const Result<Appended>& result) {
    const Result<void> called = guarded("a publisher's completion", [&] {
        done(result);
        return Result<void>{};
    });
    if (!called) control_->log(LogLevel::error, {}, called.error().message);
}

}  // namespace streamfile::detail
