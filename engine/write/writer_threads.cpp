#include "engine/write/writer_threads.hpp"

#include "engine/threads/background_thread.hpp"
#include "format/errors/try.hpp"

#include <array>

namespace streamfile::detail {

Result<void> WriterThreads::start(WriteQueue& queue) {
    SF_ASSERT(!is_stopping_);
    if (!queue.has_threads()) return {};
    if (!writing_.joinable()) {
        writing_ = SF_TRY(start_background_thread([this, &queue] { run_writing(queue); }));
    }
    if (!syncing_.joinable()) {
        syncing_ = SF_TRY(start_background_thread([this, &queue] { run_syncing(queue); }));
    }
    return {};
}

void WriterThreads::stop(WriteQueue& queue) {
    is_stopping_ = true;
    queue.writing_alarm.condition.notify_one();
    queue.syncing_alarm.condition.notify_one();
    std::array threads{std::move(writing_), std::move(syncing_)};
    const Unlock unlock{queue.mutex};
    for (std::thread& thread : threads) {
        if (thread.joinable()) thread.join();
    }
}

void WriterThreads::sleep(WriteQueue& queue, Alarm& alarm, Instant due) {
    alarm.wakes_at = due;
    if (due != Instant::min()) alarm.condition.wait(queue.mutex, due);
    alarm.wakes_at = Instant::min();
}

void WriterThreads::run_writing(WriteQueue& queue) {
    const Lock lock{queue.mutex};
    while (!is_stopping_) {
        sleep(queue, queue.writing_alarm, queue.writing_due());
        write_if_due(queue);
    }
}

void WriterThreads::run_syncing(WriteQueue& queue) const {
    const Lock lock{queue.mutex};
    while (!is_stopping_) {
        sleep(queue, queue.syncing_alarm, queue.syncing_due());
        sync_if_due(queue);
    }
}

Instant WriterThreads::run_due_work(WriteQueue& queue) {
    write_if_due(queue);
    sync_if_due(queue);
    return std::min(queue.writing_due(), queue.syncing_due());
}

void WriterThreads::write_if_due(WriteQueue& queue) {
    if (queue.writing_due() > queue.now()) return;
    if (has_write_lock(queue.state())) {
        leader_.write(queue, Leader::all_drafts);
    } else {
        leader_.lock_and_write_slot(queue);
    }
}

void WriterThreads::sync_if_due(WriteQueue& queue) {
    Monitor& monitor = queue.live().monitor();
    if (queue.schedule.sync_due() <= queue.now()) {
        queue.schedule.note_sync_started();
        // If this sync fails, no caller is here to get the error. The `Log` remembers it, and every
        // later commit, flush and close reports it.
        const Result<void> synced = queue.sync_written();
        monitor.note(Activity::syncing, synced);
        if (synced) queue.schedule_record();
    }
    if (!monitor.has_queued()) return;
    const Unlock unlock{queue.mutex};
    monitor.deliver();
}

}  // namespace streamfile::detail
