#pragma once

/// @file
/// The positions at which a reader or a subscription can start.

#include <streamfile/record.hpp>

#include <cstdint>

namespace streamfile {

/// Where a reader starts. If it reads several keys, the position applies to each key separately.
class Position {
public:
    /// Says which of the static functions made a position.
    enum class Kind : std::uint8_t { beginning, end, sequence, time, last };

    /// The oldest record that is kept.
    static Position beginning() { return {Kind::beginning, 0, {}}; }
    /// The end of the key, so that only records which are appended later are read.
    static Position end() { return {Kind::end, 0, {}}; }
    /// The record with this sequence, which need not exist yet. Sequence 0 means the same as
    /// `beginning()`.
    static Position sequence(Sequence sequence) { return {Kind::sequence, sequence, {}}; }
    /// The first record at or after this time. All records after that one are read too, even those
    /// whose time is earlier because the clock stepped back.
    static Position time(Timestamp time) { return {Kind::time, 0, time}; }
    /// The last `count` records, or the beginning if there are fewer.
    static Position last(std::uint64_t count) { return {Kind::last, count, {}}; }

    [[nodiscard]] Kind kind() const { return kind_; }
    /// The number that was passed to `Position::sequence` or `Position::last`.
    [[nodiscard]] std::uint64_t number() const { return number_; }
    /// The time that was passed to `Position::time`.
    [[nodiscard]] Timestamp timestamp() const { return time_; }

    bool operator==(const Position&) const = default;

private:
    Position(Kind kind, std::uint64_t number, Timestamp time)
        : kind_(kind), number_(number), time_(time) {}

    Kind kind_;
    std::uint64_t number_;
    Timestamp time_;
};

}  // namespace streamfile
