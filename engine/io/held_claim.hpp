#pragma once

#include "engine/io/disk.hpp"

#include <memory>
#include <optional>
#include <tuple>

namespace streamfile::detail {

/// Holds a claim on a file, and releases it when destroyed. Claims do not nest: if a handle takes
/// the same claim twice, the first release ends both.
class HeldClaim {
public:
    /// Takes the claim, trying for up to `timeout`. Returns nothing if another handle's claim
    /// conflicts for all that time. The result must not outlive `file`.
    static Result<std::optional<HeldClaim>> take(File& file, Claim claim, ClaimMode mode,
                                                 Clock& clock, std::chrono::milliseconds timeout);

    /// Makes the claim last until the file is closed.
    void keep() { std::ignore = file_.release(); }

private:
    struct GiveUp {
        Claim claim;
        // A failure to release the claim is ignored, because the claim ends anyway when the file is
        // closed.
        void operator()(File* file) const {
            static_cast<void>(file->claim(claim, ClaimMode::none));
        }
    };

    HeldClaim(File& file, Claim claim) : file_(&file, GiveUp{claim}) {}

    std::unique_ptr<File, GiveUp> file_;
};

}  // namespace streamfile::detail
