#pragma once

#include <streamfile/record.hpp>

#include "format/file/table.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// The engine's own entries. Each value is a list of varints.
namespace streamfile::detail {

/// The first byte of an entry's name.
enum class Space : char {
    /// Whatever the runtime keeps. The engine does not understand it.
    state = 's',
    /// No name follows, and the value is empty. Present while the stream is marked as ended.
    end_of_stream = 'e',
    /// A key, `/` and an owner follow. Holds the oldest sequence that the owner still needs.
    pin = 'p',
    /// A key follows, or nothing for the whole file. Holds a policy of retention.
    policy = 'r',
    /// A key follows, and the value is empty. The file's policy does not apply to that key.
    kept = 'k',
    /// A key follows. It is not stored, but raises the key's floor: see `FloorChange`.
    floor = 'f',
    /// No name follows. Holds the offset before which freed bytes may have been punched out.
    hole_limit = 'h',
};

inline constexpr std::string_view end_of_stream_name = "e";
inline constexpr std::string_view hole_limit_name = "h";

/// A key's new floor, and what is left from there on.
struct FloorChange {
    Sequence floor = 1;
    Holdings left;
};

std::string encode_floor_change(const FloorChange& change);
std::optional<FloorChange> decode_floor_change(std::string_view value);

constexpr bool is_in(Space space, std::string_view entry_name) {
    return entry_name.starts_with(static_cast<char>(space));
}

std::string entry_name(Space space, std::string_view name = {});
std::string pin_name(std::string_view key, std::string_view owner);
/// A pin that cannot be read holds all of its key.
Sequence decode_pin(std::string_view value);

std::string encode_numbers(std::initializer_list<std::uint64_t> numbers);

/// Fills `numbers` from the start of `value`. False if there are too few.
[[nodiscard]] bool decode_numbers(std::string_view value, std::span<std::uint64_t> numbers);

template <std::size_t Count>
std::optional<std::array<std::uint64_t, Count>> decode_numbers(std::string_view value) {
    std::array<std::uint64_t, Count> numbers{};
    if (!decode_numbers(value, numbers)) return std::nullopt;
    return numbers;
}

}  // namespace streamfile::detail
