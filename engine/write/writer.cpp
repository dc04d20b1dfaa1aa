#include "engine/write/writer.hpp"

#include "engine/threads/interruption.hpp"
#include "engine/write/commit_limits.hpp"
#include "engine/write/wide_commit.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// The write lock is kept between commits that follow each other faster than this. After any other
/// commit it is released at once, so that an occasional writer never makes another wait.
constexpr std::chrono::milliseconds linger{2};

/// Once a thread has had to wait for another's bypass, this many commits go through the backlog,
/// where those of several threads can share a write.
constexpr int commits_after_collision = 1000;

/// Turns the failure of a sync into `outcome_unknown`. The commit is in the file for now, but may
/// be gone after a power cut.
Result<void> as_unknown(Result<void> synced) {
    if (!synced) synced.error().code = ErrorCode::outcome_unknown;
    return synced;
}

/// Gives the result of a finished frame's commits, after a sync if they are to be durable. A
/// finished frame's status no longer changes, so this needs no lock.
Result<void> acknowledge(const FrameStatus& frame, Durability durability) {
    SF_ASSERT(frame.is_finished());
    if (!frame.end) return tl::unexpected(frame.error.value_or(Error{}));
    if (durability == Durability::written) return {};
    return as_unknown(frame.log->sync_through(*frame.end));
}

}  // namespace

Writer::Writer(std::shared_ptr<LiveLog> live)
    : queue_(std::move(live)), leader_(queue_.live()), group_commit_(queue_.live().clock()) {}

Writer::~Writer() {
    // The result is ignored, because `Handle` has already closed the writer and reported any
    // failure.
    static_cast<void>(close());
}

Result<void> Writer::check_earlier_submits() {
    const std::optional<Error> failure = queue_.submit_failures.take_for_submit();
    if (!failure) return {};
    return fail(ErrorCode::io, "an earlier commit failed: {}", failure->message);
}

Result<void> Writer::wait_for_other_threads() {
    SF_TRY(check_interruption());
    queue_.progressed.wait(queue_.mutex, next_interruption_check());
    return {};
}

Result<void> Writer::wait_for_room(bool is_submitted) {
    const StoreOptions& options = queue_.live().options();
    for (const std::uint64_t failures_before = lock_failures_.count;;) {
        if (is_closing_) {
            return fail(ErrorCode::closed, "{} is closed", queue_.log->path().native());
        }
        SF_TRY(queue_.log->check_no_failed_sync());
        if (is_submitted) SF_TRY(check_earlier_submits());
        if (lock_failures_.count != failures_before) return tl::unexpected(lock_failures_.last);

        const WriterState state = queue_.state();
        if (takes_commits(state) && exclusive_count_ == 0 &&
            (queue_.backlog.empty() || queue_.backlog.size_bytes() < options.buffer_bytes)) {
            return {};
        }
        if (state == WriterState::bypassing) commits_before_bypass_ = commits_after_collision;
        if (has_leader(state) || exclusive_count_ > 0 || queue_.has_background_backlog()) {
            SF_TRY(wait_for_other_threads());
        } else if (has_write_lock(state)) {
            leader_.write(queue_,
                          queue_.backlog.empty() ? 0 : queue_.backlog.back().status->number);
        } else {
            // The wait for the lock is no pause between commits. A busy writer would otherwise give
            // up each turn after its first commit.
            const bool is_busy = queue_.now() - last_commit_ < linger;
            const Result<void> taken = leader_.acquire(queue_, options.lock_timeout);
            if (!taken) {
                // The threads that wait behind this one share its failure, but not its
                // interruption.
                SF_TRY(check_interruption());
                lock_failures_ = {lock_failures_.count + 1, taken.error()};
            }
            if (taken && is_busy) last_commit_ = queue_.now();
        }
    }
}

Result<void> Writer::admit(const CommitView& commit, bool is_submitted) {
    SF_TRY(wait_for_room(is_submitted));
    if (commit.purpose != Purpose::publish || !queue_.limits.has_policies()) return {};
    return check_byte_limits(commit, is_submitted);
}

void Writer::note_commit(Instant now, bool expects_more) {
    queue_.keep_lock_until = expects_more || now - last_commit_ < linger ? now + linger : now;
    last_commit_ = now;
}

Result<bool> Writer::prepare(const CommitView& commit) {
    try {
        return queue_.backlog.prepare(commit);
    } catch (const std::bad_alloc&) {
        return tl::unexpected(WriteQueue::out_of_memory());
    }
}

Result<void> Writer::check_byte_limits(const CommitView& commit, bool is_submitted) {
    const std::uint64_t incoming_bytes = most_stored_bytes(commit);
    const std::size_t unwritten_bytes = queue_.backlog.size_bytes();
    if (SF_TRY(queue_.limits.is_surely_open(unwritten_bytes, incoming_bytes))) return {};
    if (SF_TRY(queue_.backlog.is_repeat(commit))) return {};
    SF_TRY(check_stored_size(*queue_.log, commit, queue_.live().options().compression));
    if (!SF_TRY(queue_.limits.find_full(commit, unwritten_bytes + incoming_bytes))) return {};
    // This commit may cross a `max_bytes`, so write the backlog first, for two reasons:
    // 1. The check below needs exact stored sizes, which are known only once the drafts are
    //    written.
    // 2. This commit then starts a new frame. Retention frees as little of the newest frame as it
    //    can, so it will free older records rather than this commit.
    finish_backlog();
    SF_TRY(wait_for_room(is_submitted));
    const std::optional<Rule> full = SF_TRY(queue_.limits.find_full(commit, 0));
    return full ? limit_is_reached(*queue_.log, *full) : Result<void>{};
}

Writer::FramePointer Writer::status_of_all(Durability durability, bool is_submitted) {
    const bool is_durable = durability == Durability::durable;
    if (!queue_.backlog.empty()) {
        Draft& last = queue_.backlog.back();
        if (queue_.backlog.first_unstarted() != nullptr) {
            last.is_durable |= is_durable;
            last.is_submitted |= is_submitted;
        }
        return last.status;
    }
    // Another process may have written the first record, and died before it synced.
    const Offset end = queue_.log->adopt_frames();
    if (queue_.log->durable() < end) {
        queue_.schedule.note_adopted(end, is_durable, queue_.now());
        queue_.wake_threads();
    }
    return std::make_shared<FrameStatus>(FrameStatus{0, end, queue_.log, {}});
}

Result<Writer::FramePointer> Writer::append(const CommitView& commit, Durability durability,
                                            std::span<Sequence> sequences,
                                            std::vector<std::size_t>& repeats, bool is_submitted) {
    if (!is_closing_) SF_TRY(threads_.start(queue_));
    if (is_wide(commit, *queue_.log)) [[unlikely]]
        return append_wide(commit, sequences, repeats, is_submitted);
    Backlog& backlog = queue_.backlog;
    const Result<void> has_room = admit(commit, is_submitted);
    if (commits_before_bypass_ > 0) {
        --commits_before_bypass_;
    } else if (has_room && durability == Durability::written && !is_submitted &&
               leader_.may_bypass(queue_)) {
        if (const std::optional<Sequence> sequence = backlog.sequence_for_bypass(commit)) {
            const Instant now = queue_.now();
            note_commit(now, false);
            if (queue_.limits.has_policies())
                queue_.limits.note_appended(most_stored_bytes(commit));
            sequences[0] = *sequence;
            SF_TRY(leader_.bypass(queue_, commit.records[0].record, *sequence, now));
            return nullptr;
        }
    }
    const Result<bool> admitted = has_room ? prepare(commit) : tl::unexpected(has_room.error());
    // A caller whose value was out of date is likely to try again at once. It would meet the same
    // fate if another process got a turn in between.
    const bool will_try_again = !admitted && admitted.error().code == value_has_changed;
    if (admitted || will_try_again) note_commit(queue_.now(), will_try_again);
    if (!admitted || !*admitted) {
        if (admitted) repeats = backlog.answer_repeats(sequences);
        FramePointer first =
            admitted && !repeats.empty() ? status_of_all(durability, is_submitted) : nullptr;
        // This commit adds nothing to the backlog, but the write lock may have been taken just for
        // it. With nothing to write, `Leader::write` releases the lock unless more commits are
        // expected soon.
        if (queue_.state() == WriterState::holding && backlog.empty()) leader_.write(queue_, 0);
        SF_TRY(admitted);
        return first;
    }
    SF_ASSERT(takes_commits(queue_.state()) && !is_closing_ && exclusive_count_ == 0);
    try {
        const std::size_t before_bytes = backlog.size_bytes();
        Draft& draft = backlog.add(commit, sequences, queue_.log->clock().wall());
        queue_.limits.note_appended(backlog.size_bytes() - before_bytes);
        draft.is_durable |= durability == Durability::durable;
        draft.is_submitted |= is_submitted;
        repeats = backlog.answer_repeats(sequences);
        return draft.status;
    } catch (const std::bad_alloc&) {
        // Memory ran out, so the last draft may hold only part of this commit and must not be
        // written. The leader sees that through `Backlog::is_spoiled`, and fails every commit in
        // the backlog.
        queue_.apply(WriterEvent::must_yield);
        if (!has_leader(queue_.state())) leader_.write(queue_, 0);
        return tl::unexpected(WriteQueue::out_of_memory());
    }
}

Result<Writer::FramePointer> Writer::append_wide(const CommitView& commit,
                                                 std::span<Sequence> sequences,
                                                 std::vector<std::size_t>& repeats,
                                                 bool is_submitted) {
    SF_TRY(wait_for_room(is_submitted));
    auto status = std::make_shared<FrameStatus>();
    const auto check_room = [&]() SF_REQUIRES(queue_.mutex) -> Result<void> {
        if (is_submitted) SF_TRY(check_earlier_submits());
        if (commit.purpose != Purpose::publish || !queue_.limits.has_policies()) return {};
        if (SF_TRY(queue_.backlog.is_repeat(commit))) return {};
        SF_TRY(check_stored_size(*queue_.log, commit, queue_.live().options().compression));
        const std::optional<Rule> full = SF_TRY(queue_.limits.find_full(commit, 0));
        return full ? limit_is_reached(*queue_.log, *full) : Result<void>{};
    };
    const auto write = [&](Appender& appender) -> Result<void> {
        SF_TRY(write_wide_commit(commit, queue_.live().options(), appender, sequences, repeats));
        status->log = appender.log().shared_from_this();
        status->end = status->log->adopt_frames();
        return {};
    };
    SF_TRY(run_exclusively(write, check_room));
    if (status->log == queue_.log)
        queue_.schedule.note_adopted(status->end.value_or(Offset{}), true, queue_.now());
    return status;
}

void Writer::wait_until_finished(const FrameStatus& frame) {
    while (!frame.is_finished()) {
        if (has_leader(queue_.state())) {
            queue_.progressed.wait(queue_.mutex);
        } else {
            leader_.write(queue_, frame.number);
        }
    }
}

Result<void> Writer::commit(const CommitView& commit, Durability durability,
                            std::span<Sequence> sequences, std::vector<std::size_t>& repeats) {
    FramePointer frame;
    {
        const Lock lock{queue_.mutex};
        frame = SF_TRY(append(commit, durability, sequences, repeats, false));
        if (!frame) return {};
        if (durability == Durability::durable) {
            // This thread is about to wait for a sync that is under way, which may be slow. Wake
            // the writing thread, so that it still releases the write lock on time.
            if (group_commit_.is_under_way()) queue_.wake_threads();
            group_commit_.join(queue_.mutex, [&]() SF_REQUIRES(queue_.mutex) {
                finish_backlog();
                // The result can be ignored here. The `Log` remembers a failed sync, and each
                // waiter gets the error from `acknowledge`.
                static_cast<void>(queue_.sync_written());
            });
        }
        wait_until_finished(*frame);
    }
    return acknowledge(*frame, durability);
}

Result<Ticket> Writer::submit(const CommitView& commit, Durability durability) {
    Ticket ticket;
    ticket.writer_ = shared_from_this();
    ticket.durability_ = durability;
    ticket.committed_.sequences.resize(commit.records.size());
    {
        const Lock lock{queue_.mutex};
        ticket.frame_ = SF_TRY(append(commit, durability, ticket.committed_.sequences,
                                      ticket.committed_.duplicates, true));
        if (!ticket.frame_) return ticket;
        if (queue_.has_threads() || queue_.log->tuning().defers_submits) {
            queue_.wake_threads();
            return ticket;
        }
        wait_until_finished(*ticket.frame_);
    }
    // There are no background threads, so this thread has written the commit. It now syncs the
    // commit if it is to be durable. The ticket reports any failure.
    static_cast<void>(acknowledge(*ticket.frame_, durability));
    return ticket;
}

Result<void> Writer::wait(const FrameStatus& frame, Durability durability) {
    SF_TRY(queue_.live().check_process());
    {
        const Lock lock{queue_.mutex};
        wait_until_finished(frame);
        if (frame.error) queue_.submit_failures.note_reported(frame.number);
    }
    return acknowledge(frame, durability);
}

bool Writer::is_ready(const FrameStatus& frame, Durability durability) {
    if (!queue_.live().check_process()) return true;
    const Lock lock{queue_.mutex};
    if (!frame.end) return frame.is_finished();
    return durability == Durability::written || frame.log->durable() >= *frame.end ||
           !frame.log->check_no_failed_sync();
}

Result<void> Writer::wait_for_exclusive_use() {
    LiveLog& live = queue_.live();
    while (true) {
        if (is_closing_) return fail(ErrorCode::closed, "{} is closed", live.path().native());
        SF_TRY(queue_.log->check_no_failed_sync());
        if (has_leader(queue_.state())) {
            SF_TRY(wait_for_other_threads());
        } else if (!has_write_lock(queue_.state())) {
            SF_TRY(leader_.acquire(queue_, live.options().lock_timeout));
        } else if (!queue_.backlog.empty()) {
            leader_.write(queue_, Leader::all_drafts);
        } else {
            return {};
        }
    }
}

Result<void> Writer::exclusively(const Leader::Work& work) {
    const Lock lock{queue_.mutex};
    if (!is_closing_) SF_TRY(threads_.start(queue_));
    return run_exclusively(work, [] { return Result<void>{}; });
}

template <class Check>
Result<void> Writer::run_exclusively(const Leader::Work& work, const Check& check) {
    ++exclusive_count_;
    Result<void> done = wait_for_exclusive_use();
    if (done) done = check();
    if (done) {
        done = leader_.run_exclusively(queue_, work);
    } else if (queue_.state() == WriterState::holding && queue_.backlog.empty()) {
        leader_.release_unused(queue_);
    }
    --exclusive_count_;
    queue_.progressed.notify_all();
    queue_.wake_threads();
    return done;
}

Result<void> Writer::keep_lock() {
    const Lock lock{queue_.mutex};
    if (!is_closing_) SF_TRY(threads_.start(queue_));
    SF_TRY(wait_for_room(false));
    ++queue_.lock_keepers;
    return {};
}

void Writer::stop_keeping_lock() {
    const Lock lock{queue_.mutex};
    --queue_.lock_keepers;
    // With nothing to write, this releases the write lock unless more commits are expected soon.
    if (queue_.state() == WriterState::holding && queue_.backlog.empty()) leader_.write(queue_, 0);
}

void Writer::finish_backlog() {
    if (queue_.backlog.empty()) return;
    const FramePointer last = queue_.backlog.back().status;
    wait_until_finished(*last);
}

void Writer::drain() {
    const Lock lock{queue_.mutex};
    finish_backlog();
}

Result<void> Writer::flush_backlog() {
    finish_backlog();
    const std::optional<Error> failure = queue_.submit_failures.take_for_flush();
    SF_TRY(as_unknown(queue_.sync_written()));
    queue_.schedule_record();
    if (failure) return tl::unexpected(*failure);
    return {};
}

Result<void> Writer::flush() {
    const Lock lock{queue_.mutex};
    return flush_backlog();
}

Instant Writer::run_due_work() {
    const Lock lock{queue_.mutex};
    return is_closing_ ? Instant::max() : threads_.run_due_work(queue_);
}

void Writer::leave_file() {
    const bool has_lock = has_write_lock(queue_.state());
    if (!queue_.schedule.has_written() || !queue_.log->check_no_failed_sync()) {
        if (has_lock) leader_.release_unused(queue_);
        return;
    }
    Result<void> left;
    if (!has_lock) left = leader_.acquire(queue_, queue_.live().options().lock_timeout);
    if (left) left = leader_.write_closing_checkpoint(queue_);
    // A failure to write the closing checkpoint is only a warning, because all commits are already
    // durable. The file then opens as it would after its writer was killed.
    if (!left && left.error().code != ErrorCode::not_found) {
        queue_.live().monitor().report(
            LogLevel::warning,
            "all is stored, but the closing checkpoint is not, so the next open may be slower: " +
                left.error().message);
    }
}

Result<void> Writer::close() {
    const Lock lock{queue_.mutex};
    if (std::exchange(is_closing_, true)) {
        while (queue_.state() != WriterState::closed) queue_.progressed.wait(queue_.mutex);
        return close_result_;
    }
    queue_.progressed.notify_all();
    while (queue_.state() == WriterState::bypassing) queue_.progressed.wait(queue_.mutex);
    close_result_ = flush_backlog();
    threads_.stop(queue_);
    while (has_leader(queue_.state()) || exclusive_count_ > 0) queue_.progressed.wait(queue_.mutex);
    leave_file();
    queue_.apply(WriterEvent::close);
    queue_.progressed.notify_all();
    return close_result_;
}

}  // namespace streamfile::detail
