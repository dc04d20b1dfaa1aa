#pragma once

#include "bench/harness/feed.hpp"

#include <filesystem>
#include <memory>
#include <vector>

namespace streamfile::bench {

/// A system's store of named values, while it is open.
class ValueTable {
public:
    using Values = std::vector<std::pair<std::string, std::string_view>>;

    virtual ~ValueTable() = default;

    /// Sets the values in one commit, which need not be synced.
    virtual Result<void> set(const Values& values) = 0;
    virtual Result<std::optional<std::string>> get(std::string_view name) = 0;
    virtual Result<void> sync() = 0;
};

/// One way to store records and to read them back.
class System {
public:
    struct Traits {
        Method method;
        /// False for a method that bypasses the page cache, and so can only transfer whole pieces
        /// of `chunk_bytes`, on one thread.
        bool uses_cache = true;
        /// True for streamfile's mapped mode, which is measured only at the works that it changes.
        bool is_mapped = false;

        /// Whether this is the raw-disk baseline, which stores bare payloads and needs their size
        /// to be a power of two.
        [[nodiscard]] bool is_raw() const { return method.system == "raw"; }
    };

    virtual ~System() = default;

    [[nodiscard]] virtual Traits traits() const = 0;

    /// Creates a store, runs the feed, syncs and closes. Other files may go beside `file`.
    virtual Result<void> append(Feed& feed, const std::filesystem::path& file) = 0;
    /// Does what the system's manual advises between a bulk load and reading. It is not timed.
    virtual Result<void> prepare_for_scans(const std::filesystem::path& /*file*/) { return {}; }

    /// Opens the store, reads all records, and closes it.
    virtual Result<Digest> scan(const Workload& workload, const std::filesystem::path& file) = 0;
    /// Checks what the checksum from `scan` does not cover, such as the records' keys and order. It
    /// is called after an append from one thread, and is not timed.
    virtual Result<void> check(const Workload& /*workload*/,
                               const std::filesystem::path& /*file*/) {
        return {};
    }

    /// Creates a store for about `size_bytes` of values. Returns null if the system is not compared
    /// at this.
    virtual Result<std::unique_ptr<ValueTable>> open_values(const std::filesystem::path& /*file*/,
                                                            std::uint64_t /*size_bytes*/) {
        return nullptr;
    }
};

using Systems = std::vector<std::unique_ptr<System>>;

/// Returns streamfile, used through its public interface. `options.io_path` must be one that the
/// kernel allows.
std::unique_ptr<System> streamfile_system(const StoreOptions& options);
Method streamfile_method(const StoreOptions& options);

/// Returns the baseline that writes and reads bare payloads through the page cache.
std::unique_ptr<System> plain_system();

/// Returns the baseline that writes and reads bare payloads through io_uring with O_DIRECT. Fails
/// if the kernel or the file system refuses either. It creates the file `probe` to find out.
Result<std::unique_ptr<System>> uring_system(const std::filesystem::path& probe);

/// The most keys that a comparison with other systems may use. There is a limit because SQLite and
/// LMDB get a table for each key.
inline constexpr std::size_t max_peer_keys = 1000;
std::unique_ptr<System> rocksdb_system();
std::unique_ptr<System> sqlite_system();
std::unique_ptr<System> lmdb_system(bool writes_through_map);

}  // namespace streamfile::bench
