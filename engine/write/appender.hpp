#pragma once

#include "engine/log/log.hpp"
#include "engine/write/draft.hpp"

#include <array>

namespace streamfile::detail {

/// Puts frames at the end of the file, several at a time, and publishes them in order. One thread
/// at a time, under the write lock. After an error, `abandon` and `restart` must follow.
class Appender {
public:
    /// A frame of this size is padded to whole pages, and goes through the queue.
    static constexpr std::size_t bulk_bytes = std::size_t{128} << 10;

    Appender(Log& log, Compression compression) : log_(log), compression_(compression) {}

    /// Call after `Log::take_over`.
    Result<void> restart();

    /// Where the last frame that was started ends.
    [[nodiscard]] Offset end() const { return next_.offset; }
    [[nodiscard]] bool is_idle() const { return started_ == published_; }
    [[nodiscard]] bool has_room() const { return started_ - published_ < flights_.size(); }

    /// Starts writing a draft, which must live until it is published.
    Result<void> start(Draft& draft);
    /// Waits until one more frame is published.
    Result<void> wait();
    /// Waits for the writes in flight, and publishes none of them.
    void abandon();

    /// For a frame of a checkpoint, while idle: `begin`, fill in the frame, then `write`.
    Frame& begin(FrameKind kind);
    /// Where the body of the frame that was begun will lie.
    Offset place_body();
    Result<void> write(std::string_view body);

    /// Gives back the space that was set aside ahead.
    Result<void> trim();

private:
    struct Flight {
        Frame frame;
        Buffer memory;
        /// What the queue is to write, up to the end of the frame.
        std::string_view queued;
        bool is_written = false;
    };

    Flight& flight(std::uint64_t number) { return flights_[number % flights_.size()]; }
    /// Encodes the header of the frame that was begun, and gives room for all of the frame.
    std::span<char> lay_out();
    Result<void> send(std::string_view image);
    Result<void> drain();
    void publish_written();
    void fill_ahead(Offset end);

    Log& log_;
    Compression compression_;
    Compressor compressor_;
    Buffer header_;

    LogEnd next_;
    std::uint32_t epoch_ = 0;
    /// The size of the file, as far as this writer knows.
    Offset reserved_{};
    std::uint64_t small_durable_frames_ = 0;

    std::array<Flight, IoQueue::depth> flights_;
    std::uint64_t started_ = 0;
    std::uint64_t published_ = 0;
    std::size_t queued_ = 0;
    bool has_asked_for_queue_ = false;
    /// After the flights, since it must be drained before their memory goes.
    std::unique_ptr<IoQueue> queue_;
};

}  // namespace streamfile::detail
