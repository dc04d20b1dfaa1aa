#pragma once

#include <streamfile/error.hpp>

#include "engine/io/clock.hpp"

#include <atomic>
#include <cstdint>

namespace streamfile::detail {

/// Memory that all processes with the same file have in common, and on which they can sleep. It
/// starts as zeros, and may hold anything after a crash. Thread-safe.
class SharedMemory {
public:
    using Word = std::atomic<std::uint32_t>;
    static constexpr std::uint32_t all_bits = UINT32_MAX;

    virtual ~SharedMemory() = default;

    /// The start of the memory, which is aligned to a page.
    [[nodiscard]] virtual void* address() = 0;
    /// Whether a process that asked for the file's shared memory now would get this memory.
    [[nodiscard]] virtual bool is_current() = 0;
    /// Claims a number until this object is destroyed or its process ends. Returns false if another
    /// object has claimed it.
    virtual Result<bool> try_claim(std::size_t number) = 0;

    /// Unless `word` differs from `expected`, sleeps until the deadline, or until `wake` is called
    /// with one of `bits`. It may also return for no reason.
    virtual Result<void> sleep(Word& word, std::uint32_t expected, std::uint32_t bits,
                               Instant deadline) = 0;
    /// Wakes those who sleep on `word` with one of `bits`, and returns whether there were any. A
    /// process that is stopped does not count as asleep.
    virtual bool wake(Word& word, std::uint32_t bits) = 0;
};

}  // namespace streamfile::detail
