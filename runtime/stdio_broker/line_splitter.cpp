#include "runtime/stdio_broker/line_splitter.hpp"

#include "engine/io/descriptor.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

#include <poll.h>
#include <unistd.h>
#include <algorithm>
#include <cerrno>
#include <cstring>

namespace streamfile::detail {
namespace {

constexpr std::size_t read_bytes = std::size_t{256} << 10;
constexpr std::chrono::milliseconds no_timeout{-1};

}  // namespace

std::optional<Line> LineSplitter::take() {
    const std::string_view held{buffer_.get(), end_};
    const std::size_t newline = held.find('\n', searched_);
    const bool terminated = newline != held.npos;
    if (!terminated && (!ended_ || start_ == end_)) {
        searched_ = end_;
        return std::nullopt;
    }
    const Line line{held.substr(start_, newline - start_), ++lines_taken_, terminated};
    start_ = searched_ = terminated ? newline + 1 : end_;
    return line;
}

Result<bool> LineSplitter::readable(std::chrono::milliseconds timeout) const {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    while (true) {
        const int ready = ::poll(&input, 1, static_cast<int>(timeout.count()));
        if (ready >= 0) return ready > 0;
        if (errno != EINTR) return system_failure(errno, "wait for", "standard input");
    }
}

Result<void> LineSplitter::read() {
    SF_TRY(make_room());
    while (true) {
        const ssize_t size = ::read(STDIN_FILENO, buffer_.get() + end_, read_bytes);
        if (size >= 0) {
            end_ += size;
            ended_ = size == 0;
            if (skipping_) {
                const std::size_t newline = std::string_view{buffer_.get(), end_}.find('\n');
                skipping_ = newline == std::string_view::npos;
                start_ = searched_ = skipping_ ? end_ : newline + 1;
            }
            return {};
        }
        if (errno == EAGAIN) {
            SF_TRY(readable(no_timeout));
        } else if (errno != EINTR) {
            return system_failure(errno, "read", "standard input");
        }
    }
}

void LineSplitter::skip_line() {
    buffer_.reset();
    capacity_ = start_ = searched_ = end_ = 0;
    skipping_ = true;
    ++lines_taken_;
}

Result<void> LineSplitter::make_room() {
    SF_ASSERT(start_ <= searched_ && searched_ <= end_ && end_ <= capacity_);
    if (end_ - start_ > max_line_bytes_) {
        return fail(ErrorCode::limit_exceeded, "longer than the limit of {:.1f} MiB",
                    static_cast<double>(max_line_bytes_) / (1 << 20));
    }
    if (start_ > 0) {
        std::memmove(buffer_.get(), buffer_.get() + start_, end_ - start_);
        searched_ -= start_;
        end_ -= start_;
        start_ = 0;
    }
    if (end_ + read_bytes <= capacity_) return {};

    const std::size_t capacity = std::min(2 * end_, max_line_bytes_) + read_bytes;
    char* const old = buffer_.release();
    char* const grown = static_cast<char*>(std::realloc(old, capacity));
    buffer_.reset(grown != nullptr ? grown : old);
    if (grown == nullptr) return system_failure(ENOMEM, "hold", "the line");
    capacity_ = capacity;
    return {};
}

}  // namespace streamfile::detail
