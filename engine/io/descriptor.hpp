#pragma once

#include <streamfile/error.hpp>

#include "format/bytes/offset.hpp"

#include <sys/types.h>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

namespace streamfile::detail {

/// Makes the error for the `errno` value `number`. Its message is "cannot ACTION PATH: CAUSE".
[[gnu::cold]] tl::unexpected<Error> system_failure(int number, std::string_view action,
                                                   const std::filesystem::path& path);

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(const Call& call) {
    auto result = call();
    while (result < 0 && errno == EINTR) result = call();
    return result;
}

/// Runs `work`, while a `fork` by any other thread waits. `work` must not open or close a
/// `Descriptor`.
void without_forks(const std::function<void()>& work);

/// Remembers the process that created it, so that code can tell when it runs in a forked child.
class ProcessStamp {
public:
    ProcessStamp();
    /// Returns false in a child that was forked after this stamp was created.
    [[nodiscard]] bool is_current() const;

private:
    unsigned forks_;
};

/// A path that leads to the open file, even if its own path now leads to another.
inline std::string path_of(int descriptor) {
    return "/proc/self/fd/" + std::to_string(descriptor);
}

/// Owns a file descriptor.
class Descriptor {
public:
    Descriptor() = default;
    /// Takes over a descriptor, or holds none if it is negative.
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept { swap(other); }
    Descriptor& operator=(Descriptor&& other) noexcept {
        swap(other);
        return *this;
    }
    ~Descriptor();

    /// Opens a descriptor that a forked child closes at once, so that the child cannot keep its
    /// parent's file locks alive. The number is never 0, 1 or 2, since stray output to a standard
    /// stream would then land in the file. On failure the result holds no descriptor, and `errno`
    /// says why.
    static Descriptor open(const std::filesystem::path& path, int flags, mode_t mode = 0);

    [[nodiscard]] int get() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }

private:
    void swap(Descriptor& other) noexcept {
        std::swap(number_, other.number_);
        std::swap(closed_in_child_, other.closed_in_child_);
        std::swap(process_, other.process_);
    }

    int number_ = -1;
    bool closed_in_child_ = false;
    ProcessStamp process_;
};

/// Reads until `into` is full or the file ends, and returns the number of bytes read. `path` is for
/// messages.
Result<std::size_t> read_at(const Descriptor& file, Offset offset, std::span<char> into,
                            const std::filesystem::path& path);
/// Writes all of `bytes`.
Result<void> write_at(const Descriptor& file, Offset offset, std::string_view bytes,
                      const std::filesystem::path& path);

}  // namespace streamfile::detail
