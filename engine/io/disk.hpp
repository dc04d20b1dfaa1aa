#pragma once

#include <streamfile/error.hpp>
#include <streamfile/limits.hpp>
#include <streamfile/options.hpp>

#include "engine/io/clock.hpp"
#include "engine/io/shared_memory.hpp"
#include "format/file/file_header.hpp"

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

// All of the engine's I/O goes through these interfaces, so that tests can replace the disk. Every
// error that they return names the file.
namespace streamfile::detail {

/// Where a read may get its bytes.
enum class ReadFrom : std::uint8_t {
    anywhere,
    /// Only from the page cache: the read stops short at the first byte that is not cached. On a
    /// file system that cannot tell, this is the same as `anywhere`.
    cache,
    /// From the device, bypassing the page cache. After a failed sync, the page cache may hold
    /// bytes that the device lacks.
    device,
};

/// Runs reads and writes in the background. Only one thread may use it at a time. Its destructor
/// waits for the outstanding requests, so it must be destroyed before their buffers are.
class IoQueue {
public:
    /// The most requests that may be outstanding.
    static constexpr std::size_t depth = 8;

    struct Completion {
        /// The tag that the request was started with.
        std::uint64_t tag = 0;
        /// The number of bytes that were read or written. After any failure it is less than was
        /// asked for. The caller then does the rest with `File::read` or `File::write`, which
        /// either succeeds or says what is wrong.
        std::size_t done_bytes = 0;
    };

    virtual ~IoQueue() = default;

    /// Starts a read. `from` is `anywhere` or `device`, and a read from the device must cover whole
    /// pages.
    virtual void start_read(Offset offset, std::span<char> into, ReadFrom from,
                            std::uint64_t tag) = 0;
    /// Starts a write, which bypasses the page cache where it can. The offset, the address and the
    /// size must be multiples of the page size.
    virtual void start_write(Offset offset, std::string_view bytes, std::uint64_t tag) = 0;
    /// Waits until any one request has ended. At least one must be outstanding.
    virtual Completion wait() = 0;
};

/// Lets a thread sleep until any process changes a file.
class Watch {
public:
    /// What has happened since the last `wait`.
    struct Events {
        bool was_written = false;
        /// Any other change to the file or its path, such as its being closed, moved or deleted.
        bool was_otherwise_changed = false;
        bool was_interrupted = false;
    };

    virtual ~Watch() = default;

    /// A descriptor to poll, or -1 if this watch has none. A change or an `interrupt` makes it
    /// readable until the next `wait`.
    [[nodiscard]] virtual int descriptor() const = 0;
    /// Returns once there has been a change or an `interrupt` since the last call, or at the
    /// deadline. Only one thread may wait at a time.
    virtual Result<Events> wait(Instant deadline) = 0;
    /// While a watch is muted, it costs writers nothing, and only an `interrupt` wakes it. It
    /// misses the writes of that time, and reports other changes later. Any thread may call this,
    /// but not at the same time as `follow`.
    virtual Result<void> set_muted(bool is_muted) = 0;
    /// Ends the current or the next `wait`. Any thread may call it.
    virtual void interrupt() = 0;
    /// Makes this watch cover the file that is now at `path`, as well as those that it covers
    /// already. Any thread may call it.
    virtual Result<void> follow(const std::filesystem::path& path) = 0;
    /// Makes this watch also wake when a component of `path` is moved, deleted or created, since
    /// the path may then lead to another file. Call it before the first `wait`.
    virtual void watch_path(const std::filesystem::path& path) = 0;
};

/// What has become of the path by which a file was opened.
enum class PathState : std::uint8_t {
    /// The path leads to the file. This is also assumed if the process is not allowed to look at
    /// the path, as long as the file still has some name.
    unchanged,
    /// The path leads to nothing, and the file has another name.
    renamed,
    /// The path leads to nothing, and the file has no name left.
    deleted,
    /// The path leads to another file.
    replaced,
};

struct FileSize {
    Offset end{};
    /// The space that the file takes on the disk. Holes lower it, and reserved space raises it.
    std::uint64_t disk_bytes = 0;
};

/// The locks that a handle can hold on a file, other than the write lock.
enum class Claim : std::uint8_t {
    /// Held shared by a handle that needs freed bytes to stay in the file, as a backup does. Held
    /// exclusively to punch holes, or to truncate a file that compaction has replaced.
    freed_bytes,
    /// Held exclusively by the one handle that applies retention or compacts.
    retention,
};

enum class ClaimMode : std::uint8_t { none, shared, exclusive };

/// The reading half of a file's interface. Readers use it so that they can be given either a `File`
/// or a `Prefetcher`, which reads ahead of them.
class ByteSource {
public:
    virtual ~ByteSource() = default;

    /// Reads into `into`, and returns the number of bytes read. That is less than the size of
    /// `into` only at the end of the file, or with `ReadFrom::cache`.
    virtual Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) = 0;
    /// Returns the bytes without copying, if the source has them in memory in one piece. The view
    /// is valid until the next `read` or `lend`.
    virtual std::optional<std::string_view> lend(Extent /*extent*/) { return std::nullopt; }
    virtual Result<FileSize> size() = 0;
    /// Returns an offset, at or after `offset`, up to which the file is known to hold only zeros.
    /// It may lie past the end of the file.
    virtual Offset skip_zeros(Offset offset) = 0;
    /// Makes a queue for background I/O, or returns null if the caller should use plain reads and
    /// writes. The queue must not outlive the file.
    virtual std::unique_ptr<IoQueue> queue() = 0;
};

/// A part of a file that is mapped for writing.
class MappedStretch {
public:
    virtual ~MappedStretch() = default;

    /// Does what `File::write` does, but wakes no `Watch`. The first byte becomes visible last. The
    /// process dies if the file no longer has space allocated there.
    virtual void store(Offset offset, std::string_view bytes) = 0;
};

/// A part of a file that is mapped for reading. While it lives, no handle punches a hole in it or
/// makes the file end within it.
class HeldStretch {
public:
    virtual ~HeldStretch() = default;

    /// Returns bytes that lie within the stretch. They change if a writer writes there. The view is
    /// valid until the next call.
    virtual std::string_view bytes(Extent extent) = 0;
};

/// An open file. Thread-safe.
class File : public ByteSource {
public:
    virtual Result<void> write(Offset offset, std::string_view bytes) = 0;
    virtual Result<void> sync() = 0;
    /// Starts to send written bytes to the device, and drops from the page cache those that have
    /// arrived there. This is only a hint, and a failure is left for `sync` to report.
    virtual void write_behind(Extent /*extent*/) {}
    /// Makes the file end at `end`, or at the end of the last `HeldStretch` if that is later.
    /// Returns where it ends. Only the holder of the write lock may cut a file in which frames are
    /// still written.
    virtual Result<Offset> truncate(Offset end) = 0;
    /// Allocates disk space, and extends the file with zeros to cover it. This is only a hint, so a
    /// failure is ignored.
    virtual void allocate(Extent extent) = 0;
    /// Allocates disk space without changing the file's size. The space stays allocated until the
    /// next `truncate`. Fails only if the disk has no room.
    virtual Result<void> reserve(Extent extent) = 0;
    /// Allocates disk space, fills it with zeros from `unused` on, and maps it. Returns null if
    /// there is no room, or if a store could need more space, as on a file system that copies on
    /// write.
    virtual Result<std::unique_ptr<MappedStretch>> map(Extent extent, Offset unused) = 0;
    /// Maps bytes for reading. `extent` must start at a page after the file's header. Returns null
    /// if the bytes are not all in the page cache, if some handle has `Claim::freed_bytes`
    /// exclusively, or after any failure, which is left for a plain read to meet.
    virtual std::unique_ptr<HeldStretch> hold(Extent extent) = 0;
    /// Returns a stretch that overlaps `extent`, and that any handle holds, this one included. If
    /// there is none, that stays so while the caller has `Claim::freed_bytes` exclusively.
    virtual Result<std::optional<Extent>> find_held(Extent extent) = 0;
    /// Punches a hole, which gives whole pages back to the file system. They may then read as
    /// zeros. It does nothing on a file system that has no holes.
    virtual Result<void> punch(Extent extent) = 0;
    /// The free space of the file system that holds the file.
    virtual Result<std::uint64_t> free_bytes() = 0;
    virtual Result<PathState> state_of(const std::filesystem::path& path) = 0;

    /// Takes the write lock without waiting. Returns false if another handle has it, or if a killed
    /// process that had it still has writes outstanding.
    virtual Result<bool> try_lock() = 0;
    virtual Result<void> unlock() = 0;
    /// Whether another handle has the write lock, or a killed process that had it still has writes
    /// outstanding.
    virtual Result<bool> is_locked() = 0;
    /// Whether a killed process is known to have writes outstanding in its `IoQueue`. The answer
    /// may also be true if another handle releases the write lock during the call.
    virtual Result<bool> has_orphaned_writes() = 0;
    /// Asks whichever handle holds the write lock to release it, or withdraws that request if
    /// `wanted` is false.
    virtual Result<void> want_lock(bool wanted) = 0;
    /// Whether another handle is asking for the write lock with `want_lock`.
    virtual Result<bool> lock_wanted() = 0;
    /// Takes, changes or releases a claim without waiting. Returns false if another handle's claim
    /// conflicts.
    virtual Result<bool> claim(Claim claim, ClaimMode mode) = 0;

    virtual Result<std::unique_ptr<Watch>> watch() = 0;
    /// Wakes every `Watch` on the file. Call it after writes through an `IoQueue`, because on some
    /// kernels those writes wake no watch.
    virtual void announce() = 0;
};

/// What a copy of a file is for.
enum class CopyRole : std::uint8_t {
    /// The copy is a file of its own, such as a backup. It is no more widely readable than the
    /// original.
    separate,
    /// The copy will replace the original, so it gets the same owner and permissions.
    successor,
};

/// A file system, in which files are opened, created and renamed. Thread-safe.
class Disk {
public:
    virtual ~Disk() = default;

    /// Opens a file that exists. Of the options it uses only `read_only` and `io_path`.
    virtual Result<std::shared_ptr<File>> open(const std::filesystem::path& path,
                                               const StoreOptions& options) = 0;
    /// Creates a file that holds `bytes`, or fails with `already_exists`. The file appears at
    /// `path` only once all of the bytes are synced.
    virtual Result<void> create(const std::filesystem::path& path, std::string_view bytes) = 0;
    /// Creates an empty file that is to become a copy of `original`, or fails with
    /// `already_exists`. For a successor it also fails if the original has other hard links, or if
    /// the copy cannot be given the original's owner and permissions.
    virtual Result<std::shared_ptr<File>> create_copy(const std::filesystem::path& path,
                                                      const std::filesystem::path& original,
                                                      CopyRole role) = 0;
    /// Renames a copy. If a file exists at `to`, a successor replaces it, and a separate copy fails
    /// with `already_exists`.
    virtual Result<void> rename(const std::filesystem::path& from, const std::filesystem::path& to,
                                CopyRole role) = 0;
    /// Deletes the file. It is no error if there is none.
    virtual Result<void> remove(const std::filesystem::path& path) = 0;
    /// The file's absolute path, with no symbolic link in it.
    virtual Result<std::filesystem::path> locate(const std::filesystem::path& path) = 0;
    /// Makes the file's name survive a power cut.
    virtual Result<void> sync_directory_of(const std::filesystem::path& path) = 0;
    /// Returns the memory that the users of the file at `location` share. Returns null if there is
    /// none, unless `creates` is set and this disk and process can make it.
    virtual Result<std::unique_ptr<SharedMemory>> share(const std::filesystem::path& location,
                                                        std::size_t size_bytes, bool creates) = 0;
    /// Whether the files are the system's, so that a lock file can lie beside them.
    [[nodiscard]] virtual bool has_real_files() const { return false; }
    /// Draws a random number, for ids and salts. It is here so that a test's disk can repeat a run.
    virtual Result<std::uint64_t> random() = 0;
};

std::shared_ptr<Disk> system_disk();

/// Settings that only tests change. Most of them let a small amount of data exercise code which
/// otherwise runs only with a large amount.
struct Tuning {
    /// Once a frame has reached this size, no further commit is added to it.
    std::size_t frame_bytes = std::size_t{1} << 20;
    /// A frame of at least this size is padded to whole pages, and written through the `IoQueue`.
    std::size_t bulk_bytes = std::size_t{128} << 10;
    /// A frame of at least this size is not first put together in memory.
    std::size_t streamed_bytes = std::size_t{32} << 20;
    /// In mapped mode, the size and alignment of the stretch that is mapped. It is the largest unit
    /// of the page cache.
    std::size_t mapped_bytes = std::size_t{2} << 20;
    /// In mapped mode, a reader holds this much of the file at a time.
    std::size_t held_bytes = std::size_t{8} << 20;
    /// A checkpoint is due once this many bytes of frames follow the last one. Opening a file reads
    /// the frames after the checkpoint that the slots name, which may be the second newest. So it
    /// reads at most a little more than twice this many bytes of frames.
    std::size_t checkpoint_bytes = std::size_t{30} << 20;
    /// While other handles sleep, an interim checkpoint is due after at least this many blocks.
    std::size_t interim_checkpoint_blocks = 512;
    /// When the engine runs without threads, `Writer::submit` normally writes its commit at once.
    /// With this set, the commit is written only when someone waits for it, so a test that sets
    /// this must wait for its submitted commits.
    bool defers_submits = false;
    std::size_t keys_in_file = limits::keys_in_file;
    /// If the file has a `max_age`, an idle handle checks now and then for records and policies
    /// that other handles have written. This is the least time between two checks. Records that the
    /// handle already knows of still expire on time.
    std::chrono::seconds shortest_age_check_interval{1};
    /// The format of a file that is created.
    Format format = newest_format;
    /// The catalog moves what it holds in memory to a sorted run once that is this many keys and
    /// entries, or this many bytes.
    std::size_t spill_names = std::size_t{16} << 10;
    std::size_t spill_bytes = std::size_t{4} << 20;
    /// A commit that touches more keys and entries than this is written as a series of frames.
    std::size_t wide_commit_names = std::size_t{64} << 10;
    /// One step of retention or of a purge frees records of about this many keys at most.
    std::size_t retention_step_keys = std::size_t{4} << 10;
    /// A step that a commit may be waiting for ends sooner if this many of its keys are not in
    /// memory, since those take much longer.
    std::size_t retention_step_lookups = 256;
    /// After this many steps in a row were dropped because other handles had raised floors
    /// meanwhile, the next is planned under the write lock if need be.
    int retention_dropped_steps = 3;
    /// The size that a page of a sorted run is filled to, and the memory for keeping such pages.
    /// That is enough for the inner pages of about ten million names.
    std::size_t page_bytes = detail::page_bytes;
    std::size_t page_cache_bytes = std::size_t{32} << 20;
    /// A piece of a replica ends with the commit that takes it to this size.
    std::size_t piece_bytes = std::size_t{16} << 20;
    /// A new snapshot is taken once restoring what follows the last one costs this much more than
    /// two snapshots.
    std::size_t generation_slack_bytes = std::size_t{256} << 20;
    /// Within this time a replicator moves on to a generation that a second one has started. The
    /// one that it leaves is not pruned any sooner.
    std::chrono::milliseconds generation_handover = std::chrono::minutes{1};
};

/// The disk, the clock and the threads that the engine uses. Tests replace them.
struct Environment {
    std::shared_ptr<Disk> disk = system_disk();
    std::shared_ptr<Clock> clock = system_clock();
    /// If false, the engine starts no thread. Every call then does its own work, and the handle's
    /// owner must call `Handle::run_due_work` for the background work.
    bool threads = true;
    Tuning tuning = {};
};

}  // namespace streamfile::detail
