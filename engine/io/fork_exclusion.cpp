#include "engine/io/fork_exclusion.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <memory>

namespace streamfile::detail {

ForkExclusion::ForkExclusion(std::span<const char> memory) {
    static const auto system_page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    void* start = const_cast<char*>(memory.data());
    std::size_t size = memory.size();
    if (std::align(system_page_bytes, system_page_bytes, start, size) == nullptr) return;
    pages_ = {static_cast<char*>(start), size - size % system_page_bytes};
    // `madvise` fails only in a process that has run out of mappings. The direct read or write then
    // goes ahead unprotected, and checksums catch any bytes that a fork corrupts.
    madvise(pages_.data(), pages_.size(), MADV_DONTFORK);
}

ForkExclusion::~ForkExclusion() {
    if (!pages_.empty()) madvise(pages_.data(), pages_.size(), MADV_DOFORK);
}

}  // namespace streamfile::detail
