#pragma once

#include "engine/log/log.hpp"

namespace streamfile::detail {

/// Lends a reader in mapped mode the bytes of a log without copying them. It lends only durable
/// bytes, which no writer changes.
class MappedReads {
public:
    explicit MappedReads(Log& log) : log_(log) {}

    /// Returns the bytes, unless they are better read with a plain call. The view is valid until
    /// the next call of either function.
    std::optional<std::string_view> lend(Extent extent);
    /// Lets retention have the stretch that is held.
    void let_go() { stretch_.reset(); }

private:
    Log& log_;
    /// The stretch that was last tried. `stretch_` is null if it is not held.
    Extent extent_;
    std::unique_ptr<HeldStretch> stretch_;
};

/// Whether a reader with these options maps `log`. The programs of release 1.0, which may use a
/// file of format 1, would cut or punch what it holds.
inline bool reads_through_map(const StoreOptions& options, const Log& log) {
    return options.mapped && log.header().format != Format::one;
}

}  // namespace streamfile::detail
