#pragma once

#include <streamfile/error.hpp>
#include <streamfile/limits.hpp>
#include <streamfile/options.hpp>

#include "engine/io/clock.hpp"
#include "format/bytes/offset.hpp"

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

// The seam that all of the engine's I/O goes through. Errors name the file.
namespace streamfile::detail {

/// Where a read may get its bytes.
enum class ReadFrom : std::uint8_t {
    anywhere,
    /// The page cache alone, if the file system can tell. The read stops short at the first byte
    /// that is not there.
    cache,
    /// The device, which after a failed sync may not hold what the page cache does.
    device,
};

/// Reads or writes that run in the background. One thread at a time. Destroying the queue waits
/// for what is in flight, so it must go before the buffers do.
class IoQueue {
public:
    /// The most requests that may be in flight.
    static constexpr std::size_t depth = 8;

    struct Completion {
        std::uint64_t tag = 0;
        /// Less than was asked for after any failure. The caller does the rest with a plain call,
        /// which either succeeds or says what is wrong.
        std::size_t done_bytes = 0;
    };

    virtual ~IoQueue() = default;

    /// From anywhere, or in whole pages from the device.
    virtual void start_read(Offset offset, std::span<char> into, ReadFrom from,
                            std::uint64_t tag) = 0;
    /// Bypasses the page cache where it can. Place, address and size are whole pages.
    virtual void start_write(Offset offset, std::string_view bytes, std::uint64_t tag) = 0;
    /// Waits for one request, in any order. At least one must be in flight.
    virtual Completion wait() = 0;
};

/// Tells of changes that any process makes to a file.
class Watch {
public:
    virtual ~Watch() = default;

    /// Readable from a change, or an `interrupt`, until the next `wait`. -1 if there is none.
    [[nodiscard]] virtual int descriptor() const = 0;
    /// Returns once something has happened since the last call, or at the deadline. One thread.
    virtual Result<void> wait(Instant deadline) = 0;
    /// Ends the current or the next `wait`. Any thread.
    virtual void interrupt() = 0;
    /// Watches the file that now has this name as well. Any thread.
    virtual Result<void> follow(const std::filesystem::path& path) = 0;
    /// Also tells when the path may have come to lead elsewhere. Call before any `wait`.
    virtual void watch_path(const std::filesystem::path& path) = 0;
};

/// What has become of the path by which a file was opened.
enum class PathState : std::uint8_t {
    /// It leads to the file, or may not be looked at while the file has a name.
    unchanged,
    /// It leads to nothing, and the file has another name.
    renamed,
    /// It leads to nothing, and the file has no name left.
    deleted,
    /// It leads to another file.
    replaced,
};

struct FileSize {
    Offset end{};
    std::uint64_t disk_bytes = 0;
};

/// What handles may claim of a file, beside the write lock.
enum class Claim : std::uint8_t {
    /// Shared by those who need freed bytes to stay, and exclusive for who takes them away.
    freed_bytes,
    /// Exclusive for who applies retention or compacts.
    upkeep,
};

enum class ClaimMode : std::uint8_t { none, shared, exclusive };

/// What it takes to read a file.
class ByteSource {
public:
    virtual ~ByteSource() = default;

    /// Gives the number of bytes read, which is short only at the end of the file.
    virtual Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) = 0;
    /// The bytes, if they are at hand in one piece. They last until the next `read` or `lend`.
    virtual std::optional<std::string_view> lend(Extent /*extent*/) { return std::nullopt; }
    virtual Result<FileSize> size() = 0;
    /// A place from `offset` on before which there are only zeros.
    virtual Offset skip_zeros(Offset offset) = 0;
    /// Nothing where plain calls are to be used. Must not outlive the file.
    virtual std::unique_ptr<IoQueue> queue() = 0;
};

/// An open file. Thread-safe.
class File : public ByteSource {
public:
    virtual Result<void> write(Offset offset, std::string_view bytes) = 0;
    virtual Result<void> sync() = 0;
    virtual Result<void> truncate(Offset end) = 0;
    /// Sets space aside, and extends the file with zeros to cover it. Only a hint.
    virtual void allocate(Extent extent) = 0;
    /// Sets space aside until the next `truncate`, and leaves the size as it is. Fails only for
    /// lack of room.
    virtual Result<void> reserve(Extent extent) = 0;
    /// Gives whole pages back to the file system, if it can take them. They may then read as zeros.
    virtual Result<void> punch(Extent extent) = 0;
    /// What is free on the file system that holds the file.
    virtual Result<std::uint64_t> free_bytes() = 0;
    virtual Result<PathState> state_of(const std::filesystem::path& path) = 0;

    /// Takes the write lock, unless another handle has it or a dead one's writes are in flight.
    virtual Result<bool> try_lock() = 0;
    virtual Result<void> unlock() = 0;
    /// Whether another handle has the write lock, or a dead one's writes are in flight.
    virtual Result<bool> is_locked() = 0;
    /// Raises or lowers this handle's request that the holder give the lock up.
    virtual Result<void> want_lock(bool wanted) = 0;
    /// Whether another handle has such a request raised.
    virtual Result<bool> lock_wanted() = 0;
    /// Changes this handle's claim, unless another handle's is in the way.
    virtual Result<bool> claim(Claim claim, ClaimMode mode) = 0;

    virtual Result<std::unique_ptr<Watch>> watch() = 0;
    /// Wakes watchers, which writes through a queue do not on every kernel.
    virtual void announce() = 0;
};

/// What a copy of a file is for.
enum class CopyRole : std::uint8_t {
    /// A file of its own, which nobody may read who may not read the original.
    separate,
    /// It takes the original's place, so it gets its owner and permissions too.
    successor,
};

class Disk {
public:
    virtual ~Disk() = default;

    /// Never creates. Of the options, `read_only` and `io_path` count.
    virtual Result<std::shared_ptr<File>> open(const std::filesystem::path& path,
                                               const StoreOptions& options) = 0;
    /// Makes a file appear with all of its synced bytes, or fails with `already_exists`.
    virtual Result<void> create(const std::filesystem::path& path, std::string_view bytes) = 0;
    /// Creates an empty file that is to become a copy of `original`, or fails with
    /// `already_exists`. Refuses a successor that could not take the original's place unnoticed.
    virtual Result<std::shared_ptr<File>> create_copy(const std::filesystem::path& path,
                                                      const std::filesystem::path& original,
                                                      CopyRole role) = 0;
    /// Only a successor replaces a file that has the name.
    virtual Result<void> rename(const std::filesystem::path& from, const std::filesystem::path& to,
                                CopyRole role) = 0;
    /// Succeeds if there is no such file.
    virtual Result<void> remove(const std::filesystem::path& path) = 0;
    /// The file's absolute path, with no symbolic link in it.
    virtual Result<std::filesystem::path> locate(const std::filesystem::path& path) = 0;
    /// Makes the file's name survive a power cut.
    virtual Result<void> sync_directory_of(const std::filesystem::path& path) = 0;
    virtual Result<std::uint64_t> random() = 0;
};

std::shared_ptr<Disk> system_disk();

/// What only a test changes, to reach with little data the paths that otherwise take much.
struct Tuning {
    /// A frame of this size takes no further commit.
    std::size_t frame_bytes = std::size_t{1} << 20;
    /// A frame of this size is padded to whole pages, and goes through the queue.
    std::size_t bulk_bytes = std::size_t{128} << 10;
    /// A slot may be one checkpoint behind, so the tail is at most twice this, and a little more.
    std::size_t checkpoint_bytes = std::size_t{30} << 20;
    /// Without threads, leaves submitted commits to whoever waits for one, which the caller must.
    bool defers_submits = false;
    std::size_t keys_in_file = limits::keys_in_file;
};

/// All that the engine uses of the world.
struct Environment {
    std::shared_ptr<Disk> disk = system_disk();
    std::shared_ptr<Clock> clock = system_clock();
    /// Without threads every call does its own work, and the owner calls `Handle::run_due_work`.
    bool threads = true;
    Tuning tuning = {};
};

}  // namespace streamfile::detail
