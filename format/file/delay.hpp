#pragma once

#include <streamfile/record.hpp>

#include <array>
#include <optional>
#include <string_view>

// The extension of a record that has a `deliver_at`.
namespace streamfile::detail {

/// The bytes of that extension.
class DelayExtension {
public:
    /// The extension is empty if the record has no `deliver_at`.
    explicit DelayExtension(const NewRecord& record) {
        if (record.deliver_at) [[unlikely]]
            encode(*record.deliver_at, !record.timestamp);
    }

    [[nodiscard]] std::string_view view() const { return {bytes_.data(), size_}; }

private:
    void encode(Timestamp deliver_at, bool has_time_of_commit);

    std::array<char, 10> bytes_{};
    std::size_t size_ = 0;
};

struct Delay {
    Timestamp deliver_at;
    /// Whether the record's timestamp is the time of its commit, and not one that its producer
    /// gave.
    bool has_time_of_commit = false;

    /// How long the record still has to wait when the wall clock shows `now`. It is no longer than
    /// its producer asked for, however far that clock is behind the producer's.
    [[nodiscard]] std::chrono::nanoseconds left(const Record& record, Timestamp now) const;
};

/// Returns nothing unless the record has a `deliver_at`.
std::optional<Delay> delay_of(const Record& record);

}  // namespace streamfile::detail
