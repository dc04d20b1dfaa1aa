#pragma once

#include "engine/io/descriptor.hpp"

#include <cstddef>
#include <span>
#include <vector>

namespace streamfile::detail {

/// Buffers of equal size for direct reads and writes, allocated at first use. They lie in huge
/// pages if the kernel agrees, so that the device gets a request in one piece instead of hundreds.
class TransferMemory {
public:
    /// `count` is the number of buffers, and `buffer_bytes` their size, a multiple of the page
    /// size.
    TransferMemory(std::size_t count, std::size_t buffer_bytes)
        : count_(count), buffer_bytes_(buffer_bytes), is_touched_(count) {}
    TransferMemory(const TransferMemory&) = delete;
    TransferMemory& operator=(const TransferMemory&) = delete;
    ~TransferMemory();

    [[nodiscard]] std::size_t buffer_bytes() const { return buffer_bytes_; }
    /// Returns the buffer with the index `number % count`.
    std::span<char> buffer(std::size_t number);

private:
    std::size_t count_;
    std::size_t buffer_bytes_;
    std::vector<bool> is_touched_;
    char* memory_ = nullptr;
    ProcessStamp process_;
};

}  // namespace streamfile::detail
