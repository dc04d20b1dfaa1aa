#pragma once

#include <cstdint>

namespace streamfile::detail {

/// A byte offset in the file. It has its own type so that it cannot be confused with a size or a
/// sequence.
enum class Offset : std::uint64_t {};

/// The upper bound on every offset, sequence and count in a valid file. Decoders enforce it, so
/// adding a few such numbers cannot overflow.
inline constexpr std::uint64_t max_number = std::uint64_t{1} << 60;
inline constexpr std::uint64_t kib = 1024;
inline constexpr std::uint64_t mib = kib * kib;
inline constexpr std::uint64_t page_bytes = 4 * kib;

/// Returns `number - other`, or 0 if that would be negative.
constexpr std::uint64_t excess(std::uint64_t number, std::uint64_t other) {
    return number > other ? number - other : 0;
}

constexpr std::uint64_t to_bytes(Offset offset) {
    return static_cast<std::uint64_t>(offset);
}
constexpr Offset operator+(Offset offset, std::uint64_t size_bytes) {
    return Offset{to_bytes(offset) + size_bytes};
}
constexpr std::uint64_t operator-(Offset later, Offset earlier) {
    return to_bytes(later) - to_bytes(earlier);
}
constexpr Offset page_floor(Offset offset) {
    return Offset{to_bytes(offset) / page_bytes * page_bytes};
}
constexpr Offset page_ceiling(Offset offset) {
    return page_floor(offset + (page_bytes - 1));
}

/// The bytes from `begin` up to, and not including, `end`.
struct Extent {
    Offset begin{};
    Offset end{};

    [[nodiscard]] constexpr std::uint64_t size() const { return end - begin; }
    [[nodiscard]] constexpr bool contains(Extent other) const {
        return begin <= other.begin && other.end <= end;
    }
    bool operator==(const Extent&) const = default;
};

}  // namespace streamfile::detail
