#pragma once

#include "bench/workload.hpp"

#include <streamfile/error.hpp>
#include <streamfile/options.hpp>

#include <filesystem>
#include <memory>
#include <string>

namespace streamfile::bench {

/// One way to do the work. `append` and `scan` are timed from before the open to after the close.
class System {
public:
    struct Traits {
        /// Of the methods that share a name, the best stands for it.
        std::string name;
        std::string method;
        /// False if a scan bypasses the page cache, and so cannot be warm.
        bool scans_cache = true;
    };

    virtual ~System() = default;

    [[nodiscard]] virtual Traits traits() const = 0;

    /// Writes all records to a new file, and syncs it.
    virtual Result<void> append(const Workload& work, const std::filesystem::path& file) = 0;

    virtual Result<Digest> scan(const std::filesystem::path& file) = 0;

    /// Not timed. Checks what a digest cannot, if the system stores more than the payloads.
    virtual Result<void> check(const Workload&, const std::filesystem::path&) { return {}; }
};

/// streamfile, through its public interface. Creates `probe` to learn which I/O path is granted.
Result<std::unique_ptr<System>> streamfile_system(IoPath io_path,
                                                  const std::filesystem::path& probe);

/// The bare payloads, through the page cache.
std::unique_ptr<System> plain_system();

/// The bare payloads, through io_uring with O_DIRECT. Fails where the kernel or the file system
/// refuses either, which it learns by creating `probe`.
Result<std::unique_ptr<System>> uring_system(const std::filesystem::path& probe);

}  // namespace streamfile::bench
