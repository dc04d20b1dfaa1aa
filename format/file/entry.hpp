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
    /// Tells running apps that one of their subscriptions may have been changed from outside. The
    /// name is this byte alone, and the value only has to differ from the one before.
    notice = 'n',
    /// A user's value. The name continues with that of the value, and the value is a `StoredValue`.
    value = 'v',
    /// An idempotency key. The name continues with a key, `/` and the idempotency key. The value is
    /// a `StoredValue` that holds the sequence of the record which first had it.
    idempotency = 'i',
    /// Present while the stream is marked as ended. The name is this byte alone, and the value is
    /// empty.
    end_of_stream = 'e',
    /// A pin. The name continues with a key, `/` and the name of a subscription. The value is the
    /// oldest sequence that the subscription still needs.
    pin = 'p',
    /// Makes a subscription to a pattern hold records back. The name continues with that of the
    /// subscription, and the value is a `KeyFilter`.
    pattern = 'g',
    /// A pin of such a subscription. The name continues with that of the subscription, `/` and a
    /// key. The subscription needs all of a matching key in which it has no pin.
    pattern_pin = 'q',
    /// Asks retention to look at a key again, because a pattern's pin in it has moved. The name
    /// continues with the key. The value only has to differ from the one before.
    revisit = 'u',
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
    /// How far retention has come, as a `RetentionProgress`. The name is this byte alone.
    retention_progress = 'c',
    /// Lists the pages of rows that a repair could not read. The name is this byte alone.
    lost_rows = 'l',
    /// Timelines. With this byte alone as its name, the entry lists the files that this one was
    /// restored from. With a key after it, it says which of the key's sequences each has given out.
    timeline = 't',
    /// The value lock, which keeps others from changing some values for a while. The name is this
    /// byte alone. The value is a `StoredValue` that lists prefixes of the names of those values.
    value_lock = 'x',
    /// Never stored. A requirement with such a name concerns all values whose names start with the
    /// rest of it, and holds their `ValueDigest`.
    listing = '*',
};

template <Space Which>
inline constexpr char byte_of_space = static_cast<char>(Which);
/// The name that consists of a space's byte alone.
template <Space Which>
inline constexpr std::string_view lone_name{&byte_of_space<Which>, 1};

inline constexpr std::string_view end_of_stream_name = lone_name<Space::end_of_stream>;
inline constexpr std::string_view notice_name = lone_name<Space::notice>;
inline constexpr std::string_view hole_limit_name = lone_name<Space::hole_limit>;
inline constexpr std::string_view retention_progress_name = lone_name<Space::retention_progress>;
inline constexpr std::string_view lost_rows_name = lone_name<Space::lost_rows>;
inline constexpr std::string_view timelines_name = lone_name<Space::timeline>;
inline constexpr std::string_view value_lock_name = lone_name<Space::value_lock>;

/// A key's new floor. `left` sums up the blocks that the key still has from that floor on.
struct FloorChange {
    Sequence floor = 1;
    Holdings left;
    /// Whether the key, which then holds nothing, is no longer in use.
    bool removes = false;
};

/// How far retention has come in applying the file's policy to a file with many keys.
struct RetentionProgress {
    /// Before this frame, only keys that have a pin or are exempt hold records.
    Offset frame = first_frame_offset;
    /// Whether `max_bytes` was reached, and the keys have not yet shrunk to their target size.
    bool is_shrinking = false;
    /// When the last search of all keys for backdated records began, and where the log ended then.
    Timestamp scan_time{};
    Offset scan_end{};
    /// The last key that the search has looked at, or empty if it has ended.
    std::string scanned_key = {};

    bool operator==(const RetentionProgress&) const = default;
};

std::string encode_progress(const RetentionProgress& progress);
/// A malformed value gives the default, with which retention starts afresh.
RetentionProgress decode_progress(std::string_view value);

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

/// Whether the entry holds offsets, and so means nothing in a copy of the file.
constexpr bool is_physical(std::string_view entry_name) {
    return entry_name == hole_limit_name || entry_name == retention_progress_name;
}

std::string entry_name(Space space, std::string_view name = {});
/// Says what a name of the catalog stands for, in words that are safe in a message.
std::string describe_name(std::string_view name);
std::string pin_name(std::string_view key, std::string_view subscription);
std::string pattern_pin_name(std::string_view subscription, std::string_view key = {});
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
