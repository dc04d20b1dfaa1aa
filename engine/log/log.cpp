#include "engine/log/log.hpp"

#include "engine/io/freeing.hpp"
#include "engine/io/process_bound.hpp"
#include "engine/share/registration.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// The `RowCache` keeps one row for this many bytes of the cache of pages, and so takes about a
/// quarter as much memory.
constexpr std::size_t page_bytes_per_row = 1024;

}  // namespace

Result<std::shared_ptr<Log>> Log::open(const std::filesystem::path& path,
                                       const StoreOptions& options,
                                       const Environment& environment) {
    auto log =
        make_process_bound<Log>(SF_TRY(open_log_file(path, options, environment)), environment);
    SF_TRY(log->catch_up_thoroughly());
    log->end_at_open_ = log->end();
    // A writer that finds the file empty syncs the directory, because the file's creator may have
    // died before doing so. A file that holds a frame is then sure to have a durable name.
    if (!options.read_only && log->end() == first_frame_offset) {
        SF_TRY(environment.disk->sync_directory_of(path));
    }
    return log;
}

Log::Log(LogFile opened, Environment environment)
    : opened_(std::move(opened)),
      environment_(std::move(environment)),
      changes_(std::make_shared<ChangeSignal>(opened_.file)),
      view_(opened_.header.format),
      syncs_(opened_.path),
      pages_(*opened_.file, opened_.path, environment_.tuning.page_cache_bytes),
      rows_(environment_.tuning.page_cache_bytes / page_bytes_per_row),
      recovery_(*opened_.file, opened_.header.salt, view_) {}

Result<void> Log::succeed(Log& predecessor) {
    const Offset own_end = [&] {
        const Lock lock{predecessor.recovery_mutex_};
        return predecessor.own_end_;
    }();
    // If a sync of the old file has failed, some of this handle's commits may be missing from the
    // successor. Syncing the old file now brings any such failure to light. The result is ignored
    // here, because a failure is also stored in `predecessor.syncs_`, from where the next line
    // copies it.
    static_cast<void>(predecessor.sync_through(own_end));
    syncs_.inherit_failure(predecessor.syncs_);
    changes_ = predecessor.changes_;
    path_check_ = predecessor.path_check_;
    finder_ = predecessor.finder_;
    return changes_->follow(opened_.file, path());
}

Offset Log::end() const {
    return inspect([](const Catalog& catalog) { return catalog.end().offset; });
}

template <class Value>
Result<Value> Log::recover(Result<Value> (Recovery::*step)()) {
    // `step` may call `LogView::hide`, which makes other threads wait for the catalog until
    // `note_progress` shows it again. So `note_progress` must run even if memory runs out.
    Result<Value> result;
    const std::shared_ptr<SharedPage> page = finder_ ? finder_->known() : nullptr;
    recovery_.suggest(page ? page->fresh_checkpoint() : std::nullopt);
    try {
        result = (recovery_.*step)();
    } catch (const std::bad_alloc&) {
        note_progress();
        throw;
    }
    note_progress();
    return result;
}

void Log::note_progress() {
    const Losses& losses = recovery_.losses();
    // After a rewind, new frames lie at the offsets of lost ones, so an old value of `durable()`
    // could make a new frame look synced, and a new value could make a lost frame look synced. So
    // `durable()` is lowered before `view_.show` gives readers the new frames and tells them of the
    // rewind, and is raised only afterwards.
    if (losses.rewinds != view_.rewinds()) {
        if (own_end_ > durable()) syncs_.fail_for_lost_commits();
        syncs_.note_rewind(losses.rewound_to);
    }
    view_.show(recovery_.slot(), losses);
    // The file's synced mark is not trusted while this handle has frames of its own that are not
    // durable. A failed sync may have lost those frames, and the mark may cover frames that another
    // handle wrote in their place. Only a sync through this handle's own descriptor would report
    // that failure.
    if (own_end_ <= durable()) syncs_.note_synced_mark(recovery_.synced_mark());
}

Result<void> Log::catch_up() {
    const Lock lock{recovery_mutex_};
    if (is_writing_) return {};
    const Instant start = clock().now();
    const Offset before = recovery_.catalog().end().offset;
    Result<void> followed = recover(&Recovery::follow);
    if (recovery_.catalog().end().offset != before) ++changes_->looks().advances;
    changes_->looks().spent_ns += std::chrono::nanoseconds{clock().now() - start}.count();
    return followed;
}

bool Log::enter(const Frame& frame) {
    const Lock lock{recovery_mutex_};
    if (is_writing_ || !recovery_.is_next_commit(frame)) return false;
    recovery_.apply(frame);
    ++changes_->looks().advances;
    return true;
}

Result<std::uint64_t> Log::catch_up_thoroughly() {
    const Lock lock{recovery_mutex_};
    return is_writing_ ? 0 : recover(&Recovery::find_torn_tail);
}

Result<void> Log::check_path() {
    if (!path_check_) return {};
    Result<void> checked = path_check_->run(file(), header(), slot());
    if (!checked && checked.error().code == ErrorCode::not_found) {
        syncs_.fail(checked.error().message, ErrorCode::not_found);
    }
    return checked;
}

void Log::suppose(const Entry& entry) {
    const Lock lock{recovery_mutex_};
    recovery_.suppose(entry);
}

Result<void> Log::sync_through(Offset end) {
    return sync_or_fail(end);
}

Result<void> Log::sync() {
    return sync_or_fail(std::nullopt);
}

Result<void> Log::sync_or_fail(std::optional<Offset> goal) {
    if (is_provisional_ || !SF_TRY(try_sync(goal))) return {};
    return fail(ErrorCode::io, "a failed sync has lost the end of {}; the next commit cuts it off",
                path().native());
}

Result<std::optional<Offset>> Log::try_sync(std::optional<Offset> goal) {
    const SyncState::Turn turn{syncs_, goal};
    if (!turn.is_taken()) return std::nullopt;
    const Lock lock{recovery_mutex_};
    // While this thread waited for the mutex, another may have caught up with the file and learnt
    // that some other handle has already synced it up to `goal`.
    if (goal && durable() >= *goal) return std::nullopt;
    while (true) {
        SF_TRY(syncs_.check());
        const Catalog& catalog = recovery_.catalog();
        const Slot covered{.synced = catalog.end(), .checkpoint = catalog.checkpoint().frame};
        const std::uint64_t rebuilds = recovery_.losses().rebuilds;
        // Whether this sync covers all the frames that were in the file when it was opened. Without
        // the write lock, the catalog may lack a frame that another writer is still finishing. In
        // that case `is_device_checked_` stays false, so that a later sync checks whether that
        // frame has reached the device.
        const bool covers_all_at_open =
            is_writing_ || covered.synced.offset >= opened_.size_at_open;
        const bool covers_own_frames = own_end_ > durable();

        Result<void> is_in_place;
        {
            const Unlock unlock{recovery_mutex_};
            if (const Result<void> synced = file().sync(); !synced) {
                syncs_.fail(synced.error().message);
            } else if (covers_own_frames) {
                is_in_place = check_path();
            }
        }
        SF_TRY(syncs_.check());
        SF_TRY(is_in_place);

        std::optional<Offset> missing;
        if (!is_device_checked_) {
            // If another handle's sync failed before we opened the file, the kernel does not report
            // the failure to our sync, and the page cache may show frames that the device lacks. So
            // read the unsynced frames back from the device.
            missing = SF_TRY(recovery_.find_frame_missing_on_device(covered.synced.offset));
            // Another writer may meanwhile have cut off frames that are in the catalog, and written
            // new ones in their place. The check above has then read the wrong frames. `advance`
            // detects such a cut, and rebuilds the catalog.
            if (!is_writing_) SF_TRY(recover(&Recovery::advance));
        }
        // After a rebuild the catalog may hold frames that this sync did not cover, so sync again.
        if (rebuilds != recovery_.losses().rebuilds) continue;
        if (missing) return missing;
        is_device_checked_ |= covers_all_at_open;
        syncs_.note_sync(covered);
        return std::nullopt;
    }
}

Result<void> Log::cut(Offset end) {
    SF_ASSERT(is_writing_);
    SF_TRY(cut_off(file(), end));
    SF_TRY(recover(&Recovery::advance));
    const Unlock unlock{recovery_mutex_};
    return sync();
}

Result<void> Log::cut_what_device_lacks() {
    if (recovery_.synced_mark() >= recovery_.catalog().end().offset) is_device_checked_ = true;
    if (is_device_checked_) return {};
    std::optional<Offset> missing;
    {
        const Unlock unlock{recovery_mutex_};
        missing = SF_TRY(try_sync(std::nullopt));
    }
    return missing ? cut(*missing) : Result<void>{};
}

Result<void> Log::begin_writing(bool after_failure) {
    const Lock lock{recovery_mutex_};
    is_writing_ = true;
    SF_TRY(recover(&Recovery::advance));
    if (replacement() == Replacement::done) return {};
    if (after_failure || !has_begun_writing_before_ || SF_TRY(recovery_.ends_at_nonzero_bytes())) {
        const std::uint64_t torn_bytes = SF_TRY(recover(&Recovery::advance_thoroughly));
        SF_TRY(cut_what_device_lacks());
        if (torn_bytes > 0 || after_failure) SF_TRY(cut(recovery_.catalog().end().offset));
    }
    has_begun_writing_before_ = true;
    return {};
}

void Log::end_writing() {
    const Lock lock{recovery_mutex_};
    is_writing_ = false;
}

Result<std::shared_ptr<Log>> Log::provisional_copy() {
    auto copy = std::make_shared<Log>(opened_, environment_);
    copy->is_provisional_ = true;
    SF_TRY(copy->catch_up_thoroughly());
    if (copy->own_catalog().end() != own_catalog().end()) {
        return fail(ErrorCode::damaged,
                    "{} no longer holds all that was written to it; open it again",
                    path().native());
    }
    const Lock lock{copy->recovery_mutex_};
    copy->is_writing_ = true;
    return copy;
}

void Log::announce_on(std::shared_ptr<SharedPage> page) {
    const Lock lock{recovery_mutex_};
    page_.swap(page);
}

void Log::reveal(const Frame& frame) {
    {
        const Lock lock{recovery_mutex_};
        SF_ASSERT(is_writing_);
        SF_ASSERT(frame.start == own_catalog().end());
        recovery_.apply(frame, &rows_);
        own_end_ = frame.end.offset;
        if (page_ && own_catalog().checkpoint().frame == frame.start.offset) {
            page_->layout().checkpoint.store({frame.start.offset, frame.checksum});
        }
        if (page_) announce(*page_, frame);
    }
    changes_->notify();
}

void Log::wake_followers() {
    {
        const Lock lock{recovery_mutex_};
        if (page_) wake_all_followers(*page_);
    }
    changes_->notify();
}

Offset Log::adopt_frames() {
    const Lock lock{recovery_mutex_};
    SF_ASSERT(is_writing_);
    return own_end_ = own_catalog().end().offset;
}

Result<void> Log::write_synced_mark(bool in_both) {
    return write_slots(in_both ? 1 : 0, replacement());
}

Result<void> Log::write_replacement(Replacement replacement) {
    return write_slots(2, replacement);
}

Result<void> Log::write_slots(int extra_count, Replacement replacement) {
    if (is_provisional_) return {};
    const Lock lock{recovery_mutex_};
    SF_ASSERT(is_writing_);
    const Slot last_sync = syncs_.last_sync();
    const bool is_news = last_sync.synced.offset > recovery_.slot().synced.offset;
    Slot slot = is_news ? last_sync : recovery_.slot();
    slot.replacement = replacement;
    for (int left = std::min((is_news ? 1 : 0) + extra_count, 2); left > 0; --left) {
        slot.generation = recovery_.slot().generation + 1;
        {
            const Unlock unlock{recovery_mutex_};
            SF_TRY(file().write(slot.offset(), encode_slot(header(), slot)));
        }
        recovery_.set_slot(slot);
        note_progress();
    }
    return {};
}

Result<void> require_format_2(const Log& log, std::string_view what) {
    if (log.header().format != Format::one) return {};
    return fail(ErrorCode::invalid_argument,
                "{} needs format 2, and {} has format 1; run 'ssctl upgrade' on it once no program "
                "built on streamfile 1.0 needs it",
                what, log.path().native());
}

}  // namespace streamfile::detail
