#pragma once

#include "engine/log/log.hpp"
#include "engine/threads/mutex.hpp"

#include <vector>

namespace streamfile::detail {

/// The parts of a file in which a handle has freed records since its last sweep. Thread-safe.
class Unswept {
public:
    struct Parts {
        /// In the order of the file. Each starts at a frame.
        std::vector<Extent> regions;
        /// The stored size of the records that were freed there.
        std::uint64_t freed_bytes = 0;
    };

    void add(const Log& log, const Parts& added);
    /// Returns all parts, and forgets them.
    Parts take(const Log& log);
    [[nodiscard]] std::uint64_t freed_bytes() const;

private:
    /// Starts again if `log` is the successor of the file that the parts are of.
    void follow(const Log& log) SF_REQUIRES(mutex_);

    mutable Mutex mutex_;
    /// The salt of the physical file that `parts_` describes.
    std::optional<std::uint64_t> salt_ SF_GUARDED_BY(mutex_);
    Parts parts_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
