#include "engine/io/transfer_memory.hpp"

#include "format/bytes/offset.hpp"
#include "format/errors/assert.hpp"

#include <sys/mman.h>
#include <new>

namespace streamfile::detail {

TransferMemory::~TransferMemory() {
    // A forked child unmaps nothing. It lacks the buffers that were under a `ForkExclusion` at the
    // fork, and may have mapped other things at their addresses. The result of `munmap` is ignored,
    // because it fails only for an invalid range.
    if (memory_ != nullptr && process_.is_current()) munmap(memory_, count_ * buffer_bytes_);
}

std::span<char> TransferMemory::buffer(std::size_t number) {
    if (memory_ == nullptr) {
        // The memory comes from `mmap` and not from the heap, because heap memory would stay marked
        // `MADV_HUGEPAGE` after it was freed.
        SF_ASSERT(count_ > 0 && buffer_bytes_ % page_bytes == 0);
        const std::size_t size = count_ * buffer_bytes_;
        void* memory =
            mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) throw std::bad_alloc{};
        memory_ = static_cast<char*>(memory);
        // A failure to get huge pages is ignored, since ordinary pages work too.
        madvise(memory, size, MADV_HUGEPAGE);
    }
    const std::span bytes{memory_ + number % count_ * buffer_bytes_, buffer_bytes_};
    if (!is_touched_[number % count_]) {
        // Touch the buffer, so that the kernel gives it huge pages now. Later it could not, because
        // a `ForkExclusion` on the buffer splits the mapping into pieces too small for a huge page.
        bytes.front() = bytes.back() = '\0';
        is_touched_[number % count_] = true;
    }
    return bytes;
}

}  // namespace streamfile::detail
