#pragma once

#include "engine/io/transfer_memory.hpp"
#include "engine/log/log.hpp"
#include "engine/write/draft.hpp"
#include "engine/write/mapped_tail.hpp"
#include "engine/write/reserve.hpp"
#include "format/file/short_frame.hpp"

#include <array>

namespace streamfile::detail {

/// Writes frames at the end of the file, several at a time, and reveals them to readers in order.
/// Only one thread may use it at a time, and that thread must hold the write lock. After any error,
/// call `undo_failed_writes` before anything else.
class Appender {
public:
    explicit Appender(Compression compression) : compression_(compression) {}

    /// Prepares to write at the end of `log`. Call it each time the write lock is taken, before any
    /// other function.
    Result<void> restart(const std::shared_ptr<Log>& log);
    [[nodiscard]] Log& log() const { return *log_; }

    /// Where the last frame that was started ends.
    [[nodiscard]] Offset end() const { return next_.offset; }
    [[nodiscard]] bool is_idle() const { return started_ == revealed_; }
    [[nodiscard]] bool has_room() const { return started_ - revealed_ < writes_.size(); }

    /// Starts writing a draft, which must live until it is revealed.
    /// With `may_map`, a small one may be stored through a map. `wake_watches` must then be called
    /// before the lock is released, or another `Appender` writes.
    Result<void> start(Draft& draft, bool may_map = false);
    /// Whether `write_short` may be called. That is so only after a publish in the same page, which
    /// the reserve has admitted.
    [[nodiscard]] bool can_write_short() const {
        return is_after_publish_ && before_ && before_->end == next_ &&
               before_->synced == log_->durable() && epoch_ == 0 &&
               compression_ == Compression::none;
    }
    /// Writes and reveals a short frame, while idle. The record must be small, because this does
    /// not move the reserve. `may_map` is as for `start`.
    Result<void> write_short(const Record& record, Sequence sequence, bool may_map);
    void wake_watches() {
        if (log_) tail_.wake_watches(log_->file());
    }
    /// Waits until one more frame is revealed.
    Result<void> wait();
    /// Waits until all frames are revealed.
    Result<void> drain();
    /// Waits for the outstanding writes, and cuts off any frame that was only partly written.
    Result<void> undo_failed_writes();

    /// To write a frame that is not a draft, call `begin` while idle, fill in the frame that it
    /// returns, and call `write`.
    Frame& begin(FrameKind kind);
    /// Encodes the header of the frame that was begun into `header_`, and sets the frame's checksum
    /// and offsets from its present contents. Returns the offset at which the body will start.
    /// `write` encodes the header again, so the frame may still be filled in.
    Offset place_body();
    Result<void> write(std::string_view body);
    /// Does `write` for a frame of index runs or pages, whose header it makes describe the body.
    Result<void> write_plain(std::string_view body);
    /// Writes an empty data frame whose first byte is wrong. Returns the byte that makes it valid.
    Result<char> write_gate(Timestamp time);

    /// Gives back the space that was allocated past the last frame, except the reserve.
    Result<void> trim();

private:
    /// A frame on its way to the file.
    struct PendingWrite {
        Frame frame;
        /// Holds the frame's bytes, unless they are in one of `buffers_`.
        Buffer memory;
        /// The part of the frame that io_uring writes. Any bytes before it are written by `pwrite`.
        std::string_view queued;
        bool is_written = false;
    };

    PendingWrite& pending(std::uint64_t number) { return writes_[number % writes_.size()]; }
    /// Returns memory for the whole frame that was begun, with `header_` and any padding filled in.
    std::span<char> lay_out();
    /// Does `start` for a very large draft, whose blocks are written from where they lie.
    Result<void> write_streamed(Draft& draft);
    Result<void> set_aside(const Frame& frame, Purpose purpose);
    /// Stores a small frame through the map. Returns false if it needs a plain write.
    Result<bool> store(const Frame& frame, std::string_view image, Timestamp time);
    Result<void> send(std::string_view image);
    void note_started();
    void reveal_written();
    /// Writes zeros past `end`, for later small durable frames to overwrite.
    void fill_ahead(Offset end);

    std::shared_ptr<Log> log_;
    Compression compression_;
    Compressor compressor_;
    Buffer header_;
    Frame short_frame_;
    Buffer short_image_;

    /// `next_` is where the next frame starts. `epoch_` is the epoch for that frame, or 0 if it
    /// needs none.
    LogEnd next_;
    std::uint32_t epoch_ = 0;
    /// The last frame that was started, if a short frame may follow it.
    std::optional<Predecessor> before_;
    bool is_after_publish_ = false;
    /// The size of the file, as far as this writer knows.
    Offset allocated_{};
    Reserve reserve_;
    MappedTail tail_;
    /// Set when `set_aside` refused a frame for lack of disk space, before any of it was written.
    bool has_refused_ = false;
    std::uint64_t small_durable_frames_ = 0;
    std::uint64_t mappable_frames_ = 0;

    TransferMemory buffers_{IoQueue::depth, 3 * mib / 2};
    std::array<PendingWrite, IoQueue::depth> writes_;
    /// The writes numbered from `revealed_` up to `started_` are outstanding.
    std::uint64_t started_ = 0;
    std::uint64_t revealed_ = 0;
    /// How many of the outstanding writes io_uring has yet to complete.
    std::size_t queued_ = 0;
    bool has_asked_for_queue_ = false;
    /// The queue's destructor waits for the outstanding writes. It is declared last so that it is
    /// destroyed before the memory that those writes use.
    std::unique_ptr<IoQueue> queue_;
};

}  // namespace streamfile::detail
