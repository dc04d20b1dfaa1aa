#pragma once

#include <streamfile/reader.hpp>

#include "engine/log/live_log.hpp"
#include "engine/read/read_ahead.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

/// Where in a key, which need not exist, a position lies.
Place place_of(Position position, const KeyState* key);

/// What a `Reader` is: blocks to records, with each loss reported once.
class LogReader {
public:
    /// With no `keys`, reads all. Call `seek` first.
    LogReader(std::shared_ptr<LiveLog> live, const std::optional<std::vector<std::string>>& keys,
              const ReadOptions& options);

    Result<void> seek(Position position);

    [[gnu::always_inline]] Result<std::optional<Record>> next() {
        if (Record record; !is_skipping_ && decoder_.next_if_plain(record)) [[likely]] {
            return Result<std::optional<Record>>{tl::in_place, record};
        }
        return next_of_any_kind();
    }
    Result<std::optional<Record>> next(std::chrono::nanoseconds timeout);

    [[nodiscard]] const Loss& loss() const { return loss_; }
    [[nodiscard]] bool at_end_of_stream() const { return is_at_end_of_stream_; }

private:
    enum class Cause : std::uint8_t { damage, retention, repair };

    [[gnu::noinline]] Result<std::optional<Record>> next_of_any_kind();
    /// False if there is none.
    Result<bool> open_next_block();
    /// False if the reader is past the block.
    Result<bool> open(const ReadAhead::Block& block);
    /// Whether the block is sound, and so is now in the decoder.
    Result<bool> decode(const ReadAhead::Block& block);
    /// Takes in what others have written. True if what was listed before may be out of date.
    Result<bool> refresh();
    /// Whether blocks that were listed may since have gone from the log.
    [[nodiscard]] bool is_listing_stale() const;
    void drop_listed();
    Result<void> restart();
    Result<Offset> first_wanted_frame();
    [[nodiscard]] bool has_read_what_is_missing_from(const Log& successor) const;
    void note_rewind();
    tl::unexpected<Error> report_rewind();
    Result<void> report_freed();
    Result<void> report_doubt();
    tl::unexpected<Error> report_loss(KeyPlace& key, Sequence last, Cause cause = Cause::damage);
    tl::unexpected<Error> report_malformed(Sequence first);

    std::shared_ptr<LiveLog> live_;
    std::shared_ptr<Log> log_;
    ReadOptions options_;
    bool reads_all_;
    /// A place moves past a block when the block is opened.
    Places places_;
    Place new_key_;
    /// Where a scan need not look before, if known.
    std::optional<Offset> scan_start_;
    std::unique_ptr<ReadAhead> blocks_;

    BlockDecoder decoder_;
    KeyPlace* open_key_ = nullptr;
    Place within_block_;
    /// Until the open block has given its first wanted record.
    bool is_skipping_ = true;
    Buffer reread_;

    Loss loss_;
    Offset reported_doubt_{};
    std::uint64_t rebuilds_ = 0;
    std::uint64_t rewinds_ = 0;
    /// What the log's count was when the places were last held against the floors.
    std::uint64_t freed_sequences_ = 0;
    /// Keys whose floor had passed their place then, with that floor.
    std::vector<std::pair<KeyPlace*, Sequence>> overtaken_;
    /// How much of the file the places rest on.
    Offset opened_end_{};
    /// Set until it is reported that the places may rest on records that a failed sync has lost.
    bool has_unreported_rewind_ = false;
    bool is_at_end_of_stream_ = false;
};

}  // namespace streamfile::detail
