#pragma once

#include <streamfile/record.hpp>

#include "format/bytes/offset.hpp"

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

// The primitives of docs/format.md: fixed integers, varints, and length-prefixed strings.
namespace streamfile::detail {

static_assert(std::endian::native == std::endian::little, "integers are stored as they lie");

inline constexpr std::size_t max_varint_bytes = 10;

/// Maps a signed difference to an unsigned number, so that a difference near zero makes a short
/// varint.
constexpr std::uint64_t zigzag(std::uint64_t difference) {
    return (difference << 1) ^ (0 - (difference >> 63));
}
constexpr std::uint64_t unzigzag(std::uint64_t encoded) {
    return (encoded >> 1) ^ (0 - (encoded & 1));
}

/// Returns a time as an unsigned number. Unsigned arithmetic wraps, so subtracting any two of these
/// is well defined.
constexpr std::uint64_t time_bits(Timestamp time) {
    return static_cast<std::uint64_t>(time.time_since_epoch().count());
}
constexpr Timestamp time_from_bits(std::uint64_t bits) {
    return Timestamp{std::chrono::nanoseconds{static_cast<std::int64_t>(bits)}};
}

constexpr std::size_t varint_size(std::uint64_t value) {
    return (static_cast<std::size_t>(std::bit_width(value | 1)) + 6) / 7;
}

/// Copies `bytes` to `out`, and returns the end of the copy. This replaces `std::ranges::copy`,
/// which libstdc++ 12 turns into a slow loop when the source is constant.
inline char* copy_bytes(std::string_view bytes, char* out) {
    return out + bytes.copy(out, bytes.size());
}

inline bool is_zero(std::string_view bytes) {
    return bytes.empty() ||
           (bytes.front() == 0 && bytes.substr(1) == bytes.substr(0, bytes.size() - 1));
}

/// A growable array of bytes, with methods that append encoded values. Unlike a string, it does not
/// zero the memory that it adds.
class Buffer {
public:
    Buffer() = default;
    Buffer(Buffer&& other) noexcept { *this = std::move(other); }
    Buffer& operator=(Buffer&& other) noexcept {
        data_ = std::move(other.data_);
        size_ = std::exchange(other.size_, 0);
        capacity_ = std::exchange(other.capacity_, 0);
        return *this;
    }

    [[nodiscard]] char* data() { return data_.get(); }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::size_t capacity() const { return capacity_; }
    [[nodiscard]] std::string_view view() const { return {data_.get(), size_}; }

    void clear() { size_ = 0; }
    void truncate(std::size_t size) { size_ = std::min(size_, size); }
    void reserve(std::size_t capacity) {
        if (capacity > capacity_) [[unlikely]]
            grow(capacity);
    }
    /// Appends `size` uninitialised bytes, and returns a pointer to them.
    char* extend(std::size_t size) {
        reserve(size_ + size);
        return data_.get() + std::exchange(size_, size_ + size);
    }
    /// Prefetches the memory that the next `size` appended bytes will occupy.
    void prefetch(std::size_t size) const {
        constexpr std::size_t line_bytes = 64;
        const std::size_t end = std::min(size_ + size + line_bytes, capacity_);
        for (std::size_t at = size_; at < end; at += line_bytes) __builtin_prefetch(&data_[at], 1);
    }
    /// Empties the buffer, and returns `size` uninitialised bytes whose address has the same
    /// alignment within a page as the file offset `offset`. Direct I/O needs that.
    char* place(Offset offset, std::size_t size) {
        clear();
        char* start = extend(size + page_bytes);
        return start + (to_bytes(offset) - reinterpret_cast<std::uintptr_t>(start)) % page_bytes;
    }

    void bytes(std::string_view bytes) {
        if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
    }
    template <std::unsigned_integral T>
    void fixed(T value) {
        std::memcpy(extend(sizeof value), &value, sizeof value);
    }
    [[gnu::always_inline]] void varint(std::uint64_t value) {
        reserve(size_ + max_varint_bytes);
        char* out = data_.get() + size_;
        for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
        *out++ = static_cast<char>(value);
        size_ = static_cast<std::size_t>(out - data_.get());
    }
    void string(std::string_view text) {
        varint(text.size());
        bytes(text);
    }

private:
    [[gnu::noinline]] void grow(std::size_t needed) {
        const std::size_t capacity = std::max({needed, capacity_ + capacity_ / 2, std::size_t{64}});
        auto larger = std::make_unique_for_overwrite<char[]>(capacity);
        std::copy_n(data_.get(), size_, larger.get());
        data_ = std::move(larger);
        capacity_ = capacity;
    }

    std::unique_ptr<char[]> data_;
    std::size_t size_ = 0;
    std::size_t capacity_ = 0;
};

/// Reads encoded values from untrusted bytes. After the first error, every read returns zero or an
/// empty string and `ok` stays false, so a decoder need only check once, at its end.
class Parser {
public:
    Parser() = default;
    explicit Parser(std::string_view bytes) : rest_(bytes) {}

    [[nodiscard]] bool ok() const { return ok_; }
    [[nodiscard]] bool empty() const { return rest_.empty(); }
    /// Whether all bytes have been read without an error.
    [[nodiscard]] bool done() const { return ok_ && rest_.empty(); }
    [[nodiscard]] std::string_view rest() const { return rest_; }

    /// Puts the parser into the error state unless `condition` holds.
    void require(bool condition) {
        if (!condition) [[unlikely]] {
            ok_ = false;
            rest_ = {};
        }
    }

    std::string_view bytes(std::uint64_t size) {
        require(size <= rest_.size());
        if (!ok_) return {};
        const std::string_view taken{rest_.data(), size};
        rest_.remove_prefix(size);
        return taken;
    }
    template <std::unsigned_integral T>
    T fixed() {
        T value = 0;
        const std::string_view taken = bytes(sizeof value);
        if (ok_) std::memcpy(&value, taken.data(), sizeof value);
        return value;
    }
    [[gnu::always_inline]] std::uint64_t varint() {
        std::uint64_t value = 0;
        for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
            const auto byte = static_cast<std::uint8_t>(rest_.front());
            rest_.remove_prefix(1);
            value |= std::uint64_t{byte & 0x7FU} << shift;
            if (byte < 0x80) return value;
        }
        require(false);
        return 0;
    }
    /// Reads a varint. It is an error if the value is greater than `limit`.
    std::uint64_t number(std::uint64_t limit = max_number) {
        const std::uint64_t value = varint();
        require(value <= limit);
        return ok_ ? value : 0;
    }
    std::string_view string() { return bytes(varint()); }

private:
    std::string_view rest_;
    bool ok_ = true;
};

}  // namespace streamfile::detail
