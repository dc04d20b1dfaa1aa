#pragma once

#include "engine/io/transfer_memory.hpp"
#include "engine/log/log.hpp"
#include "engine/write/draft.hpp"
#include "engine/write/reserve.hpp"

#include <array>

namespace streamfile::detail {

/// Puts frames at the end of the file, several at a time, and publishes them in order. One thread
/// at a time, under the write lock. After an error, `recover` must follow.
class Appender {
public:
    explicit Appender(Compression compression) : compression_(compression) {}

    /// Call after `Log::take_over`, and before all else.
    Result<void> restart(const std::shared_ptr<Log>& log);
    [[nodiscard]] Log& log() const { return *log_; }

    /// Where the last frame that was started ends.
    [[nodiscard]] Offset end() const { return next_.offset; }
    [[nodiscard]] bool is_idle() const { return started_ == published_; }
    [[nodiscard]] bool has_room() const { return started_ - published_ < flights_.size(); }

    /// Starts writing a draft, which must live until it is published.
    Result<void> start(Draft& draft);
    /// Waits until one more frame is published.
    Result<void> wait();
    /// Waits for the writes in flight, and cuts off what is not whole.
    Result<void> recover();

    /// For a frame that is no draft, while idle: `begin`, fill in the frame, then `write`.
    Frame& begin(FrameKind kind);
    /// Where the body of the frame that was begun will lie.
    Offset place_body();
    Result<void> write(std::string_view body);

    /// Gives back the space that was set aside ahead, but for the reserve.
    Result<void> trim();

private:
    struct Flight {
        Frame frame;
        /// For a frame that is not queued, or too large for its slot.
        Buffer memory;
        /// What the queue is to write, up to the end of the frame.
        std::string_view queued;
        bool is_written = false;
    };

    Flight& flight(std::uint64_t number) { return flights_[number % flights_.size()]; }
    /// Encodes the header of the frame that was begun, and gives room for all of the frame.
    std::span<char> lay_out();
    Result<void> set_aside(const Frame& frame, Purpose purpose);
    Result<void> send(std::string_view image);
    Result<void> drain();
    void publish_written();
    void fill_ahead(Offset end);

    std::shared_ptr<Log> log_;
    Compression compression_;
    Compressor compressor_;
    Buffer header_;

    LogEnd next_;
    std::uint32_t epoch_ = 0;
    /// The size of the file, as far as this writer knows.
    Offset allocated_{};
    Reserve reserve_;
    /// Set when a frame was refused before any of it was written.
    bool has_refused_ = false;
    std::uint64_t small_durable_frames_ = 0;

    TransferMemory slots_{IoQueue::depth, 3 * mib / 2};
    std::array<Flight, IoQueue::depth> flights_;
    std::uint64_t started_ = 0;
    std::uint64_t published_ = 0;
    std::size_t queued_ = 0;
    bool has_asked_for_queue_ = false;
    /// After the flights, since it must be drained before their memory goes.
    std::unique_ptr<IoQueue> queue_;
};

}  // namespace streamfile::detail
