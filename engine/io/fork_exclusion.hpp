#pragma once

#include <span>
#include <utility>

namespace streamfile::detail {

/// Marks memory `MADV_DONTFORK` while this object lives, so that a forked child does not inherit
/// it. open(2) asks for this on the buffer of a direct read or write: after a fork, copy-on-write
/// could leave the device and the process using different pages.
///
/// Keep the object only while one request is outstanding. A child that is forked later needs the
/// buffer, because it may use records that its parent has read into it.
class ForkExclusion {
public:
    /// The caller must own all of `memory`. Only the whole pages in it are affected.
    explicit ForkExclusion(std::span<const char> memory);
    ForkExclusion(ForkExclusion&& other) noexcept : pages_(std::exchange(other.pages_, {})) {}
    ForkExclusion& operator=(ForkExclusion&& other) noexcept {
        std::swap(pages_, other.pages_);
        return *this;
    }
    ~ForkExclusion();

private:
    std::span<char> pages_;
};

}  // namespace streamfile::detail
