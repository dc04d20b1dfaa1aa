#pragma once

#include "engine/io/disk.hpp"
#include "format/seastreamer/seastreamer.hpp"

namespace streamfile::detail::sea {

/// The bytes of a SeaStreamer file's messages, without the beacons that cut through them.
class SplicedBytes {
public:
    enum class Took : std::uint8_t {
        all,
        /// The file ends first.
        cut_short,
        /// A beacon is malformed, or the size of the message cannot be right.
        misframed,
    };

    SplicedBytes(std::shared_ptr<File> file, std::uint32_t interval_bytes)
        : file_(std::move(file)), interval_bytes_(interval_bytes) {}

    /// Passes a beacon that lies between two messages, and empties `message`.
    Result<Took> start_message();
    /// Reads until `message` has so many bytes. It grows only as they are read.
    Result<Took> take(std::size_t size_bytes);
    /// Says how long the message is, so that beacons can be checked against it.
    Took expect(std::uint64_t size_bytes);
    [[nodiscard]] std::string_view message() const { return message_; }

    /// Goes on to the first message that starts after a beacon from here on. False if the file
    /// ends first; the search may then be repeated.
    Result<bool> find_message();

    [[nodiscard]] std::uint64_t offset_bytes() const { return offset_bytes_; }
    /// Forgets what was read ahead, since a writer may have replaced it.
    void move_to(std::uint64_t offset_bytes);
    /// Whether all from here on is what a shorter message left of an end mark that it overwrote.
    Result<bool> is_at_rest_of_end_mark();

private:
    [[nodiscard]] bool is_at_beacon() const { return offset_bytes_ % interval_bytes_ == 0; }
    [[nodiscard]] std::uint64_t bytes_to_beacon() const {
        return interval_bytes_ - offset_bytes_ % interval_bytes_;
    }
    /// So many bytes from here, or as many as the file has.
    Result<std::string_view> peek(std::size_t size_bytes);
    Result<DecodedBeacon> peek_beacon();
    Result<Took> pass_beacon();

    std::shared_ptr<File> file_;
    std::uint32_t interval_bytes_;
    std::uint64_t offset_bytes_ = header_bytes;
    Buffer window_;
    std::uint64_t window_offset_bytes_ = 0;

    std::string message_;
    /// What the message's head or a beacon, whichever came first, says of its size.
    std::optional<std::uint64_t> expected_bytes_;
};

}  // namespace streamfile::detail::sea
