#pragma once

#include "engine/io/disk.hpp"

#include <memory>
#include <optional>
#include <tuple>

namespace streamfile::detail {

/// A claim on a file, given up when this is destroyed. Claims do not nest within one handle.
class HeldClaim {
public:
    /// Nothing if another handle's claim stays in the way for `timeout`. Must not outlive `file`.
    static Result<std::optional<HeldClaim>> take(File& file, Claim claim, ClaimMode mode,
                                                 Clock& clock, std::chrono::milliseconds timeout);

    /// Makes the claim last until the file is closed.
    void keep() { std::ignore = file_.release(); }

private:
    struct GiveUp {
        Claim claim;
        // If this fails, the claim ends when the file is closed.
        void operator()(File* file) const {
            static_cast<void>(file->claim(claim, ClaimMode::none));
        }
    };

    HeldClaim(File& file, Claim claim) : file_(&file, GiveUp{claim}) {}

    std::unique_ptr<File, GiveUp> file_;
};

}  // namespace streamfile::detail
