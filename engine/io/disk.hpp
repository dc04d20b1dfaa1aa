#pragma once

#include <streamfile/error.hpp>
#include <streamfile/options.hpp>

#include "engine/io/clock.hpp"
#include "format/offset.hpp"

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

// The seam that all of the engine's I/O goes through. Errors name the file.
namespace streamfile::detail {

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

    virtual void start_read(Offset offset, std::span<char> into, std::uint64_t tag) = 0;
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
};

struct FileSize {
    Offset end{};
    std::uint64_t disk_bytes = 0;
};

/// Where a read may get its bytes.
enum class ReadFrom : std::uint8_t {
    anywhere,
    /// The page cache alone. The read stops short at the first byte that is not there.
    cache,
    /// The device, which after a failed sync may not hold what the page cache does.
    device,
};

/// An open file. Thread-safe.
class File {
public:
    virtual ~File() = default;

    /// Gives the number of bytes read, which is short only at the end of the file.
    virtual Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) = 0;
    virtual Result<void> write(Offset offset, std::string_view bytes) = 0;
    virtual Result<void> sync() = 0;
    virtual Result<FileSize> size() = 0;
    virtual Result<void> truncate(Offset end) = 0;
    /// Sets space aside, and extends the file with zeros to cover it. Only a hint.
    virtual void allocate(Extent extent) = 0;

    /// Takes the write lock, unless another handle has it or a dead one's writes are in flight.
    virtual Result<bool> try_lock() = 0;
    virtual Result<void> unlock() = 0;
    /// Raises or lowers this handle's request that the holder give the lock up.
    virtual Result<void> want_lock(bool wanted) = 0;
    /// Whether another handle has such a request raised.
    virtual Result<bool> lock_wanted() = 0;

    /// Nothing where plain calls are to be used. Must not outlive the file.
    virtual std::unique_ptr<IoQueue> queue() = 0;
    virtual Result<std::unique_ptr<Watch>> watch() = 0;
    /// Wakes watchers, which writes through a queue do not on every kernel.
    virtual void announce() = 0;
};

class Disk {
public:
    virtual ~Disk() = default;

    /// Never creates. Of the options, `read_only` and `io_path` count.
    virtual Result<std::shared_ptr<File>> open(const std::filesystem::path& path,
                                               const Options& options) = 0;
    /// Makes a file appear with all of its synced bytes, or fails with `already_exists`.
    virtual Result<void> create(const std::filesystem::path& path, std::string_view bytes) = 0;
    /// Makes the file's name survive a power cut.
    virtual Result<void> sync_directory_of(const std::filesystem::path& path) = 0;
    virtual Result<std::uint64_t> random() = 0;
};

std::shared_ptr<Disk> system_disk();

/// All that the engine uses of the world.
struct Environment {
    std::shared_ptr<Disk> disk = system_disk();
    std::shared_ptr<Clock> clock = system_clock();
    /// Without threads every call does its own work, and the owner calls `Handle::tend`.
    bool threads = true;
};

}  // namespace streamfile::detail
