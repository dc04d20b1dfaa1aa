#pragma once

/// @file
/// The settings with which a store is opened.

#include <streamfile/logging.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace streamfile {

/// How safely a commit is stored.
enum class Durability : std::uint8_t {
    /// The kernel has the commit. It survives the death of the process, and is synced soon after.
    written,
    /// The commit is synced, and survives a power cut.
    durable,
};

/// How a handle compresses what it writes. Readers need no setting: they read both compressed and
/// uncompressed blocks.
enum class Compression : std::uint8_t { none, zstd };

/// How large appends, and reads that miss the page cache, reach the disk.
enum class IoPath : std::uint8_t { io_uring, plain };

/// Settings of one handle. None is stored in the file, so each process that opens it may choose its
/// own.
struct StoreOptions {
    /// Opens the file for reading only, for which read permission is enough. The handle never
    /// writes to the file, creates it or takes its write lock. `verify`, `backup` and `repair`
    /// still take a shared lock, which keeps retention from punching holes while they run.
    bool read_only = false;
    /// Makes `Store::open` fail with `not_found` rather than create the file.
    bool must_exist = false;
    /// The durability that a commit must reach before it is acknowledged, unless the call says
    /// otherwise.
    Durability durability = Durability::durable;
    /// How to compress the records that this handle writes. Each block is compressed separately. A
    /// block that compression would not make smaller is stored uncompressed.
    Compression compression = Compression::none;
    /// The I/O path to ask for. Where the kernel refuses io_uring, plain system calls are used
    /// instead. `Store::io_path` says which path is in use.
    IoPath io_path = IoPath::io_uring;
    /// The time within which a `written` commit is synced, if its process lives and the disk keeps
    /// up.
    std::chrono::milliseconds sync_interval{100};
    /// How long a commit waits for another process to give up the write lock, and how long opening
    /// the file waits for the last writes of a killed process.
    std::chrono::milliseconds lock_timeout{10'000};
    /// The size of the write buffer. New commits wait while this many bytes are appended and not
    /// yet written.
    std::size_t buffer_bytes = std::size_t{8} << 20;
    /// A `LogSink` for events that no call can return as an error, such as a failure in the
    /// background. If none is set, log lines go to the sink of any app that runs on the store, or
    /// else to standard error. The sink should return promptly, and must not close the store. It is
    /// never called after the store is destroyed.
    detail::OptionalLogSink log = {};
    /// How long a commit waits for subscriptions to make room when a `Retention::max_bytes` is
    /// reached. After that it fails with `no_space`. On a full disk, `append` and `commit` wait for
    /// the same time, but `submit` does not wait.
    std::chrono::milliseconds wait_for_space{0};
    /// How long the file remembers the idempotency keys that this handle commits. It is taken to be
    /// at least 1 ms and at most 100 years.
    std::chrono::milliseconds idempotency_window = std::chrono::hours{24};
    /// Uses memory maps for small `written` commits, for readers that spin, and for scans of what
    /// is cached. A full disk is still an error. But a failing device, or another program that
    /// truncates the file, then kills the process with SIGBUS. Where the file system does not allow
    /// it, this has no effect.
    bool mapped = false;
};

}  // namespace streamfile
