#include "engine/write/writer.hpp"

#include "engine/catalog/policies.hpp"
#include "engine/write/checkpoint.hpp"
#include "engine/write/commit_limits.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// Between commits that come faster than this the lock is kept. After any other it is let go at
/// once, so that an occasional writer never makes another wait.
constexpr auto linger = 2ms;

Result<void> as_unknown(Result<void> synced) {
    if (!synced) synced.error().code = ErrorCode::outcome_unknown;
    return synced;
}

}  // namespace

Writer::Writer(std::shared_ptr<LiveLog> live)
    : live_(std::move(live)),
      options_(live_->options()),
      clock_(live_->clock()),
      write_lock_(*live_),
      appender_(options_.compression),
      log_(live_->current()) {
    has_policies_ = log_->inspect(detail::has_policies);
}

Writer::~Writer() {
    static_cast<void>(close());
}

Result<void> Writer::wait_for_room(Lock& lock, bool is_submitted) {
    for (const std::uint64_t refusals = refusals_;;) {
        if (is_closing_) return fail(ErrorCode::closed, "{} is closed", log_->path().native());
        SF_TRY(log_->check_no_failed_sync());
        // Or this commit could land behind a hole in its producer's order.
        if (is_submitted && std::exchange(untold_failure_, std::nullopt) && unflushed_failure_) {
            return fail(ErrorCode::io, "an earlier commit failed: {}", unflushed_failure_->message);
        }
        if (refusals != refusals_) return tl::unexpected(refusal_);
        if (hold_ == Hold::held && exclusive_count_ == 0 &&
            (backlog_.empty() || backlog_.size_bytes() < options_.buffer_bytes)) {
            return {};
        }
        if (has_leader_ || exclusive_count_ > 0 || has_background_backlog()) {
            progressed_.wait(lock);
        } else if (hold_ != Hold::none) {
            lead(lock, backlog_.empty() ? 0 : backlog_.back().status->serial);
        } else if (const Result<void> acquired = acquire(lock, options_.lock_timeout); !acquired) {
            refusal_ = acquired.error();
            ++refusals_;
        }
    }
}

Result<void> Writer::admit(Lock& lock, const CommitView& commit, bool is_submitted) {
    SF_TRY(wait_for_room(lock, is_submitted));
    if (commit.purpose == Purpose::publish && limits_.has_policies()) {
        SF_TRY(check_byte_limits(lock, commit, is_submitted));
    }
    return backlog_.check(commit);
}

Result<void> Writer::check_byte_limits(Lock& lock, const CommitView& commit, bool is_submitted) {
    const std::uint64_t incoming_bytes = most_stored_bytes(commit);
    if (limits_.is_surely_open(backlog_.size_bytes(), incoming_bytes)) return {};
    SF_TRY(check_stored_size(*log_, commit, options_.compression));
    if (limits_.check(commit, backlog_.size_bytes() + incoming_bytes)) return {};
    // Only once they are written is it known what the drafts take, and of which keys. It also gives
    // the commit that passes a limit a frame of its own, which retention spares.
    drain(lock);
    SF_TRY(wait_for_room(lock, is_submitted));
    return limits_.check(commit, 0);
}

Result<Writer::Status> Writer::append(Lock& lock, const CommitView& commit, Durability durability,
                                      std::span<Sequence> sequences, bool is_submitted) {
    if (!is_closing_) SF_TRY(start_threads());
    const Result<void> admitted = admit(lock, commit, is_submitted);
    if (!admitted || (commit.records.empty() && commit.entries.empty())) {
        // The lock may have been taken for nothing.
        if (hold_ != Hold::none && !has_leader_ && backlog_.empty()) lead(lock, 0);
        SF_TRY(admitted);
        return Status{};
    }
    const Instant now = clock_.now();
    keep_lock_until_ = now - last_commit_ < linger ? now + linger : now;
    last_commit_ = now;
    try {
        const std::size_t before_bytes = backlog_.size_bytes();
        Draft& draft = backlog_.add(commit, sequences);
        limits_.note_appended(backlog_.size_bytes() - before_bytes);
        draft.is_durable |= durability == Durability::durable;
        draft.is_submitted |= is_submitted;
        return draft.status;
    } catch (const std::bad_alloc&) {
        hold_ = Hold::leaving;
        spoiled_ = {ErrorCode::io, "out of memory"};
        if (!has_leader_) lead(lock, 0);
        return fail(ErrorCode::io, "out of memory");
    }
}

void Writer::wait_until_settled(Lock& lock, const FrameStatus& frame) {
    while (!frame.is_settled()) {
        if (has_leader_) {
            progressed_.wait(lock);
        } else {
            lead(lock, frame.serial);
        }
    }
}

Result<void> Writer::acknowledge(Lock& lock, const FrameStatus& frame, Durability durability) {
    wait_until_settled(lock, frame);
    if (!frame.end) return tl::unexpected(frame.error.value_or(Error{}));
    if (durability == Durability::written) return {};
    const Offset end = *frame.end;
    lock.unlock();
    return as_unknown(frame.log->sync_through(end));
}

Result<void> Writer::commit(const CommitView& commit, Durability durability,
                            std::span<Sequence> sequences) {
    Lock lock{mutex_};
    const Status frame = SF_TRY(append(lock, commit, durability, sequences, false));
    if (!frame) return {};
    if (durability == Durability::durable) {
        // However long the sync takes, the lock is let go in time.
        if (group_commit_.is_under_way()) wake_threads();
        group_commit_.ride(lock, [&] {
            drain(lock);
            // Each rider hears of a failure when it asks for its own frame.
            static_cast<void>(sync_written(lock));
        });
    }
    return acknowledge(lock, *frame, durability);
}

Result<Ticket> Writer::submit(const CommitView& commit, Durability durability) {
    Ticket ticket;
    ticket.writer_ = shared_from_this();
    ticket.durability_ = durability;
    ticket.committed_.sequences.resize(commit.records.size());
    Lock lock{mutex_};
    ticket.frame_ = SF_TRY(append(lock, commit, durability, ticket.committed_.sequences, true));
    if (!ticket.frame_) return ticket;
    if (!live_->environment().threads && !log_->tuning().defers_submits) {
        // The ticket holds the answer.
        static_cast<void>(acknowledge(lock, *ticket.frame_, durability));
    } else {
        wake_threads();
    }
    return ticket;
}

Result<void> Writer::wait(const FrameStatus& frame, Durability durability) {
    SF_TRY(live_->check_process());
    Lock lock{mutex_};
    wait_until_settled(lock, frame);
    if (frame.error && frame.serial >= untold_failure_) untold_failure_.reset();
    return acknowledge(lock, frame, durability);
}

bool Writer::is_ready(const FrameStatus& frame, Durability durability) {
    if (!live_->check_process()) return true;
    const Lock lock{mutex_};
    if (!frame.end) return frame.is_settled();
    return durability == Durability::written || frame.log->durable() >= *frame.end ||
           !frame.log->check_no_failed_sync();
}

void Writer::drain(Lock& lock) {
    if (backlog_.empty()) return;
    const Status last = backlog_.back().status;
    wait_until_settled(lock, *last);
}

void Writer::drain() {
    Lock lock{mutex_};
    drain(lock);
}

Result<void> Writer::sync_written(Lock& lock) {
    return unlocked(lock, [log = log_, end = written_] { return log->sync_through(end); });
}

Result<void> Writer::flush(Lock& lock) {
    drain(lock);
    const std::optional<Error> failure = std::exchange(unflushed_failure_, std::nullopt);
    SF_TRY(as_unknown(sync_written(lock)));
    schedule_record();
    if (failure) return tl::unexpected(*failure);
    return {};
}

Result<void> Writer::flush() {
    Lock lock{mutex_};
    return flush(lock);
}

Result<void> Writer::leave_file_tidy(Lock& lock) {
    if (hold_ == Hold::none) SF_TRY(acquire(lock, options_.lock_timeout));
    has_leader_ = true;
    Result<void> tidied = unlocked(lock, [&]() -> Result<void> {
        // With no room for a checkpoint the rest is still worth doing.
        const Catalog& catalog = log_->own_catalog();
        if (catalog.checkpoint().end < catalog.end().offset && !write_checkpoint(appender_)) {
            SF_TRY(appender_.recover());
        }
        SF_TRY(appender_.trim());
        SF_TRY(log_->sync_through(log_->end()));
        return log_->record_sync(true);
    });
    step_down();
    return tidied;
}

Result<void> Writer::close() {
    Lock lock{mutex_};
    if (std::exchange(is_closing_, true)) {
        progressed_.wait(lock, [&] { return closed_.has_value(); });
        return *closed_;
    }
    progressed_.notify_all();
    Result<void> flushed = flush(lock);
    stop_threads(lock);
    progressed_.wait(lock, [&] { return !has_leader_ && exclusive_count_ == 0; });
    if (written_ != Offset{0} && log_->check_no_failed_sync()) {
        // All is durable, so failing here loses nothing: the file opens as it would after a kill.
        const Result<void> tidied = leave_file_tidy(lock);
        if (!tidied && tidied.error().code != ErrorCode::not_found) {
            live_->monitor().report(LogLevel::warning,
                                    "all is stored, but the closing checkpoint is not, so the next "
                                    "open may be slower: " +
                                        tidied.error().message);
        }
    }
    if (std::exchange(hold_, Hold::none) != Hold::none) write_lock_.release();
    closed_ = flushed;
    progressed_.notify_all();
    return flushed;
}

}  // namespace streamfile::detail
