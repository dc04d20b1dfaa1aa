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
    /// `slots` is the number of buffers, and `slot_bytes` their size, a multiple of the page size.
    TransferMemory(std::size_t slots, std::size_t slot_bytes)
        : slots_(slots), slot_bytes_(slot_bytes), is_touched_(slots) {}
    TransferMemory(const TransferMemory&) = delete;
    TransferMemory& operator=(const TransferMemory&) = delete;
    ~TransferMemory();

    [[nodiscard]] std::size_t slot_bytes() const { return slot_bytes_; }
    /// Returns the buffer with the index `number % slots`.
    std::span<char> slot(std::size_t number);

private:
    std::size_t slots_;
    std::size_t slot_bytes_;
    std::vector<bool> is_touched_;
    char* memory_ = nullptr;
    ProcessStamp process_;
};

}  // namespace streamfile::detail
