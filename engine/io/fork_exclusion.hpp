#pragma once

#include <span>
#include <utility>

namespace streamfile::detail {

/// Keeps memory out of any child that is forked while this object lives. open(2) asks for that for
/// the buffer of a direct read or write: after a fork, copy-on-write could leave the device using
/// other pages than the process does.
///
/// Keep it for one request only, since a child may use records that its parent has read into the
/// buffer.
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
