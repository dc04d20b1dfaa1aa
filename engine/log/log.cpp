#include "engine/log/log.hpp"

#include "engine/io/process_bound.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

Result<std::shared_ptr<File>> open_or_create(const std::filesystem::path& path,
                                             const StoreOptions& options, Disk& disk) {
    auto file = disk.open(path, options);
    if (file || file.error().code != ErrorCode::not_found || options.read_only ||
        options.must_exist) {
        return file;
    }
    const FileHeader header = SF_TRY(Log::new_header(disk));
    const Result<void> created = disk.create(path, encode_preamble(header));
    // Whoever wins a race to create the file, all open the same one.
    if (!created && created.error().code != ErrorCode::already_exists) {
        return tl::unexpected(created.error());
    }
    return disk.open(path, options);
}

Result<FileHeader> read_header(File& file, const std::filesystem::path& path,
                               const StoreOptions& options) {
    std::string bytes(to_bytes(first_frame_offset), '\0');
    bytes.resize(SF_TRY(file.read(Offset{0}, bytes, ReadFrom::anywhere)));
    const Result<FileHeader> header = decode_preamble(bytes);
    if (!header) return fail(header.error().code, "{} {}", path.native(), header.error().message);
    if (header->optional_features != 0 && !options.read_only) {
        return fail(ErrorCode::newer_format,
                    "{} is in a newer format: writing to it needs features {:#x}; upgrade "
                    "streamfile, or open it read-only",
                    path.native(), header->optional_features);
    }
    if (bytes.size() < to_bytes(slot_offsets[0]) + slot_bytes) {
        return fail(ErrorCode::damaged,
                    "{} is truncated: it ends after {} bytes, before any record", path.native(),
                    bytes.size());
    }
    return *header;
}

}  // namespace

Result<FileHeader> Log::new_header(Disk& disk) {
    FileHeader header;
    header.id[0] = SF_TRY(disk.random());
    header.id[1] = SF_TRY(disk.random());
    header.salt = SF_TRY(disk.random());
    return header;
}

Result<std::shared_ptr<Log>> Log::open(const std::filesystem::path& path,
                                       const StoreOptions& options,
                                       const Environment& environment) {
    auto file = SF_TRY(open_or_create(path, options, *environment.disk));
    const FileHeader header = SF_TRY(read_header(*file, path, options));
    auto log = make_process_bound<Log>(path, environment, std::move(file), header);
    log->size_at_open_ = SF_TRY(log->file().size()).end;
    SF_TRY(log->catch_up_thoroughly());
    // Not left to the creator, who may die first. Whoever has written a frame has done this.
    if (!options.read_only && log->end() == first_frame_offset) {
        SF_TRY(environment.disk->sync_directory_of(path));
    }
    return log;
}

Result<FileHeader> Log::header_at(const std::filesystem::path& path, Disk& disk) {
    const StoreOptions options{.read_only = true};
    return read_header(*SF_TRY(disk.open(path, options)), path, options);
}

Log::Log(std::filesystem::path path, Environment environment, std::shared_ptr<File> file,
         const FileHeader& header)
    : path_(std::move(path)),
      environment_(std::move(environment)),
      file_(std::move(file)),
      header_(header),
      changes_(std::make_shared<ChangeSignal>(file_)),
      replay_(*file_, header.salt) {}

Result<void> Log::succeed(Log& predecessor) {
    // This file has all of this handle's commits only if no sync of that one has lost them.
    static_cast<void>(predecessor.sync_through(predecessor.published()));
    changes_ = predecessor.changes_;
    path_check_ = predecessor.path_check_;
    if (predecessor.has_failed_sync_) {
        sync_failure_ = predecessor.sync_failure_;
        has_failed_sync_ = true;
    }
    return changes_->follow(file_, path_);
}

Offset Log::end() const {
    return inspect([](const Catalog& catalog) { return catalog.end().offset; });
}

Offset Log::published() const {
    const std::scoped_lock lock{mutex_};
    return published_;
}

Slot Log::slot() const {
    const std::scoped_lock lock{mutex_};
    return replay_.slot();
}

Offset Log::rewound_to() const {
    const std::scoped_lock lock{mutex_};
    return replay_.rewound_to();
}

void Log::note_progress() {
    rebuilds_ = replay_.rebuilds();
    replacement_ = replay_.slot().replacement;
    freed_sequences_ = replay_.catalog().sums().freed_sequences;
    if (rewinds_ != replay_.rewinds()) {
        if (published_ > durable()) {
            fail_syncs(fmt::format("{} has lost commits that were not yet synced", path_.native()));
        }
        durable_ = std::min(durable(), replay_.rewound_to());
        last_sync_ = {};
        rewinds_ = replay_.rewinds();
    }
    // What others have synced may have taken the place of our own frames, if a sync has failed in
    // between. Only a sync through our own descriptor hears of that.
    if (!has_failed_sync_ && published_ <= durable())
        durable_ = std::max(durable(), replay_.mark());
}

void Log::fail_syncs(const std::string& cause, ErrorCode code) {
    if (has_failed_sync_) return;
    sync_failure_ = {code, cause + "; open the file again to go on"};
    has_failed_sync_ = true;
}

Result<void> Log::catch_up() {
    const std::scoped_lock lock{mutex_};
    if (is_taken_over_) return {};
    Result<void> advanced = replay_.follow();
    note_progress();
    return advanced;
}

Result<std::uint64_t> Log::catch_up_thoroughly() {
    const std::scoped_lock lock{mutex_};
    if (is_taken_over_) return 0;
    Result<std::uint64_t> torn_bytes = replay_.find_torn_tail();
    note_progress();
    return torn_bytes;
}

Result<void> Log::check_path() {
    if (!path_check_) return {};
    Result<void> checked = path_check_->run(*file_, header_, slot());
    if (!checked && checked.error().code == ErrorCode::not_found) {
        const std::scoped_lock lock{mutex_};
        fail_syncs(checked.error().message, ErrorCode::not_found);
    }
    return checked;
}

void Log::suppose(const Entry& entry) {
    const std::scoped_lock lock{mutex_};
    replay_.suppose(entry);
}

Result<void> Log::check_no_failed_sync() const {
    if (has_failed_sync_) return tl::unexpected(sync_failure_);
    return {};
}

Result<void> Log::sync_through(Offset end) {
    std::unique_lock lock{mutex_};
    sync_ended_.wait(lock, [&] { return !is_syncing_ || durable() >= end; });
    return durable() >= end ? Result<void>{} : sync_now(lock);
}

Result<void> Log::sync() {
    std::unique_lock lock{mutex_};
    return sync_now(lock);
}

Result<void> Log::sync_now(std::unique_lock<std::mutex>& lock) {
    // One at a time: of two syncs on one descriptor, only one would hear of a failure.
    sync_ended_.wait(lock, [&] { return !is_syncing_; });
    SF_TRY(check_no_failed_sync());
    const Catalog& catalog = replay_.catalog();
    const Slot covered{.synced = catalog.end(), .checkpoint = catalog.checkpoint().frame};
    const std::uint64_t rebuilds = rebuilds_;
    // Without the write lock, a frame that was half written at the open may still be finished.
    const bool covers_all_suspects = is_taken_over_ || covered.synced.offset >= size_at_open_;
    const bool covers_own_frames = published_ > durable();
    is_syncing_ = true;
    lock.unlock();
    const Result<void> synced = file_->sync();
    const Result<void> is_in_place = synced && covers_own_frames ? check_path() : Result<void>{};
    lock.lock();
    is_syncing_ = false;
    sync_ended_.notify_all();
    if (!synced) fail_syncs(synced.error().message);
    SF_TRY(check_no_failed_sync());
    SF_TRY(is_in_place);
    if (!is_device_checked_) {
        // After a failed sync through a descriptor that is gone, the page cache shows frames that
        // the device lacks, and this sync has not heard of it.
        missing_on_device_ = SF_TRY(replay_.find_frame_missing_on_device(covered.synced.offset));
        // What the device holds there may be another writer's, who has cut those frames off.
        if (!is_taken_over_) {
            const Result<void> advanced = replay_.advance();
            note_progress();
            SF_TRY(advanced);
        }
    }
    if (rebuilds != rebuilds_) {
        missing_on_device_.reset();
        return sync_now(lock);
    }
    if (!is_device_checked_ && missing_on_device_) {
        return fail(ErrorCode::io,
                    "a failed sync has lost the end of {}; the next commit cuts it off",
                    path_.native());
    }
    is_device_checked_ |= covers_all_suspects;
    last_sync_ = covered;
    durable_ = std::max(durable(), covered.synced.offset);
    return {};
}

Result<void> Log::cut(std::unique_lock<std::mutex>& lock, Offset end) {
    SF_TRY(file_->truncate(end));
    SF_TRY(replay_.advance());
    note_progress();
    return sync_now(lock);
}

Result<void> Log::check_device(std::unique_lock<std::mutex>& lock) {
    if (replay_.mark() >= replay_.catalog().end().offset) is_device_checked_ = true;
    if (is_device_checked_) return {};
    missing_on_device_.reset();
    Result<void> synced = sync_now(lock);
    return missing_on_device_ ? cut(lock, *missing_on_device_) : synced;
}

Result<void> Log::take_over(bool after_failure) {
    std::unique_lock lock{mutex_};
    is_taken_over_ = true;
    const Result<void> advanced = replay_.advance();
    note_progress();
    SF_TRY(advanced);
    if (replacement_ == Replacement::done) return {};
    if (after_failure || !was_taken_over_ || SF_TRY(replay_.ends_at_debris())) {
        const std::uint64_t torn_bytes = SF_TRY(replay_.advance_thoroughly());
        note_progress();
        SF_TRY(check_device(lock));
        if (torn_bytes > 0 || after_failure) SF_TRY(cut(lock, replay_.catalog().end().offset));
    }
    was_taken_over_ = true;
    return {};
}

void Log::hand_back() {
    const std::scoped_lock lock{mutex_};
    is_taken_over_ = false;
}

void Log::publish(const Frame& frame) {
    {
        const std::scoped_lock lock{mutex_};
        replay_.apply(frame);
        published_ = frame.end.offset;
        freed_sequences_.store(replay_.catalog().sums().freed_sequences, std::memory_order_release);
    }
    changes_->notify();
}

Result<void> Log::record_sync(bool in_both) {
    return write_slots(in_both ? 1 : 0, replacement_);
}

Result<void> Log::record_replacement(Replacement replacement) {
    return write_slots(2, replacement);
}

Result<void> Log::write_slots(int extra_count, Replacement replacement) {
    std::unique_lock lock{mutex_};
    const bool is_news = last_sync_.synced.offset > replay_.slot().synced.offset;
    Slot slot = is_news ? last_sync_ : replay_.slot();
    slot.replacement = replacement;
    for (int left = std::min((is_news ? 1 : 0) + extra_count, 2); left > 0; --left) {
        slot.generation = replay_.slot().generation + 1;
        lock.unlock();
        SF_TRY(file_->write(slot.offset(), encode_slot(header_, slot)));
        lock.lock();
        replay_.set_slot(slot);
        replacement_ = replacement;
    }
    return {};
}

}  // namespace streamfile::detail
