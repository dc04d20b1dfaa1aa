#pragma once

#include "engine/io/disk.hpp"
#include "format/seastreamer/seastreamer.hpp"

namespace streamfile::detail::sea {

/// Reads the bytes of a SeaStreamer file's messages. The format puts a beacon at fixed intervals,
/// even in the middle of a message, and this class leaves the beacons out.
class SplicedBytes {
public:
    /// How an attempt to read bytes of a message has ended.
    enum class Took : std::uint8_t {
        all,
        /// The file ends before all the requested bytes are read.
        cut_short,
        /// A beacon is malformed, or the size of the message cannot be right.
        misframed,
    };

    SplicedBytes(std::shared_ptr<File> file, std::uint32_t interval_bytes)
        : file_(std::move(file)), interval_bytes_(interval_bytes) {}

    /// Empties `message`, and skips a beacon if one lies before the next message.
    Result<Took> start_message();
    /// Reads until `message` holds `size_bytes`. Memory is allocated only as bytes arrive, so a
    /// damaged size cannot cause a huge allocation.
    Result<Took> take(std::size_t size_bytes);
    /// Sets the size of the message, so that beacons can be checked against it. Returns `misframed`
    /// if a beacon has already given another size.
    Took expect(std::uint64_t size_bytes);
    [[nodiscard]] std::string_view message() const { return message_; }

    /// Finds the start of a message again after damage, with the help of the next sound beacon.
    /// Returns false if the file ends first, and may then be called again later.
    Result<bool> find_message();

    [[nodiscard]] std::uint64_t offset_bytes() const { return offset_bytes_; }
    /// Moves to this offset in the file. It discards the bytes that were read ahead, since a writer
    /// may have overwritten them.
    void move_to(std::uint64_t offset_bytes);
    /// Whether the rest of the file is only the tail of an old end-of-stream mark. Such a tail
    /// remains when a writer reopens the file and overwrites the mark with a shorter message.
    Result<bool> is_at_rest_of_end_mark();

private:
    [[nodiscard]] bool is_at_beacon() const { return offset_bytes_ % interval_bytes_ == 0; }
    [[nodiscard]] std::uint64_t bytes_to_beacon() const {
        return interval_bytes_ - offset_bytes_ % interval_bytes_;
    }
    /// Returns the next `size_bytes` without moving on, or fewer if the file ends first.
    Result<std::string_view> peek(std::size_t size_bytes);
    Result<DecodedBeacon> peek_beacon();
    Result<Took> pass_beacon();

    std::shared_ptr<File> file_;
    std::uint32_t interval_bytes_;
    std::uint64_t offset_bytes_ = header_bytes;
    Buffer window_;
    std::uint64_t window_offset_bytes_ = 0;

    std::string message_;
    /// The size of the current message. It is taken from the message's own head, or from a beacon
    /// that interrupts the message, whichever is read first.
    std::optional<std::uint64_t> expected_bytes_;
};

}  // namespace streamfile::detail::sea
