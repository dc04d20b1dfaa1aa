#pragma once

#include <streamfile/record.hpp>

#include "format/file/key_row.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// The names and values of the entries that the engine itself uses. Each value is a list of varints.
namespace streamfile::detail {

/// The first byte of an entry's name, which says what kind of entry it is.
enum class Space : char {
    /// The name under which a sorted run holds the row of a key. The name continues with the key.
    /// An entry with such a name is ignored.
    row = '\0',
    /// State that the runtime stores. The engine does not interpret it.
    state = 's',
    /// Present while the stream is marked as ended. The name is this byte alone, and the value is
    /// empty.
    end_of_stream = 'e',
    /// A pin. The name continues with a key, `/` and the name of a subscription. The value is the
    /// oldest sequence that the subscription still needs.
    pin = 'p',
    /// A retention policy. The name continues with a key, or with nothing for the file's policy.
    policy = 'r',
    /// Exempts a key from the file's policy. The name continues with the key, and the value is
    /// empty.
    exempt = 'k',
    /// Raises a key's floor. The name continues with the key, and the value is a `FloorChange`. The
    /// catalog applies this entry and does not keep it.
    floor = 'f',
    /// The hole limit: the offset before which retention may have punched holes. The name is this
    /// byte alone.
    hole_limit = 'h',
};

inline constexpr std::string_view end_of_stream_name = "e";
inline constexpr std::string_view hole_limit_name = "h";

/// A key's new floor. `left` sums up the blocks that the key still has from that floor on.
struct FloorChange {
    Sequence floor = 1;
    Holdings left;
};

std::string encode_floor_change(const FloorChange& change);
std::optional<FloorChange> decode_floor_change(std::string_view value);

constexpr bool is_in(Space space, std::string_view entry_name) {
    return entry_name.starts_with(static_cast<char>(space));
}

/// Whether the entry concerns the whole file, as its policy does. Such an entry is never moved to a
/// sorted run, so it is always in memory.
constexpr bool is_resident(std::string_view entry_name) {
    return entry_name.size() == 1;
}

std::string entry_name(Space space, std::string_view name = {});
/// Says what a name of the catalog stands for, in words that are safe in a message.
std::string describe_name(std::string_view name);
std::string pin_name(std::string_view key, std::string_view subscription);
/// Returns the pinned sequence. For a malformed value it returns 0, so that the pin protects every
/// record of the key.
Sequence decode_pin(std::string_view value);

std::string encode_numbers(std::initializer_list<std::uint64_t> numbers);

/// Fills `numbers` with the varints at the start of `value`. Returns false if there are too few.
[[nodiscard]] bool decode_numbers(std::string_view value, std::span<std::uint64_t> numbers);

template <std::size_t Count>
std::optional<std::array<std::uint64_t, Count>> decode_numbers(std::string_view value) {
    std::array<std::uint64_t, Count> numbers{};
    if (!decode_numbers(value, numbers)) return std::nullopt;
    return numbers;
}

}  // namespace streamfile::detail
