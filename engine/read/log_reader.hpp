#pragma once

#include <streamfile/reader.hpp>

#include "engine/log/live_log.hpp"
#include "engine/read/mapped_reads.hpp"
#include "engine/read/read_ahead.hpp"
#include "engine/read/tail_poller.hpp"
#include "format/errors/try.hpp"

#include <set>
#include <variant>

namespace streamfile::detail {

/// Converts `position` to a place in a key that holds these sequences.
Place place_of(Position position, KeyRange held);

/// The keys that a reader reads: those that are named, or all that ever match a pattern.
using KeySelection = std::variant<std::vector<std::string>, Pattern>;

/// Implements the public `Reader` of <streamfile/reader.hpp>. It decodes blocks into records, and
/// reports each loss once.
class LogReader {
public:
    /// Call `seek` before `next`.
    LogReader(std::shared_ptr<LiveLog> live, const KeySelection& keys, const ReadOptions& options);

    Result<void> seek(Position position);

    /// Does `next` in the usual case, straight into `record`. Otherwise it returns false, and
    /// `record` means nothing.
    [[gnu::always_inline]] bool next_if_plain(Record& record) {
        record = {};
        return !is_skipping_ && decoder_.next_if_plain(record);
    }
    [[gnu::always_inline]] Result<std::optional<Record>> next() {
        if (Record record; next_if_plain(record)) [[likely]] {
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
    /// Polls the end of the log until there may be news, and for no longer than `patience`.
    Result<void> spin(Instant start, std::chrono::nanoseconds patience);
    /// Has the handle's watch cover this reader's keys.
    Result<void> add_topics();
    Result<void> seek_in(Log& log, Position position);
    /// Calls `look(row, key)` for each key of `places_`, with the rows as they are at one moment.
    template <class Look>
    Result<void> look_at_places(Log& log, const Look& look);
    /// Does `open_next_block` in the usual case: the block is read already, is sound, and starts at
    /// the reader's place, and nothing has happened to the log. Otherwise it returns false.
    bool open_plain_block();
    /// Moves the reader's place past the block that was just put into the decoder.
    void note_opened(const WantedBlock& wanted);
    /// Puts the next wanted block into the decoder. Returns false if there is none.
    Result<bool> open_next_block();
    /// Does `open_next_block`, but fails if a compaction takes away pages that it needs.
    Result<bool> try_next_block();
    /// Puts the block into the decoder, or reports it as lost. Returns false if the reader is
    /// already past the block, or if the blocks must be listed again.
    Result<bool> open(const ReadAhead::Block& block);
    /// Checks the block and puts it into the decoder. Returns false if it is a gap or is damaged.
    Result<bool> decode(const ReadAhead::Block& block);
    /// Catches up with other handles' writes, and follows a compaction. Returns true if the blocks
    /// that were listed before may be out of date.
    Result<bool> refresh();
    /// Whether blocks that were listed may since have gone from the log.
    [[nodiscard]] bool is_listing_stale() const;
    /// Forgets the blocks that were listed and read ahead, so that they are listed again from
    /// `places_`.
    void drop_listed();
    /// Starts listing blocks from `places_`.
    Result<void> restart();
    /// Returns the offset of the first frame with a block that this reader wants, or the end of the
    /// log. It also moves each place that seeks a time up to that key's first wanted block.
    Result<Offset> first_wanted_frame();
    /// Whether this reader has passed records that `log` lacks. That is the current log after its
    /// catalog was rebuilt, or its successor.
    Result<bool> has_read_what_is_missing_from(Log& log);
    /// Sets `has_unreported_rewind_` if the log's latest rewinds may have taken anything that this
    /// reader has passed.
    void note_rewind();
    // Each `report_` function returns the error for one kind of loss, sets `loss_`, and updates the
    // reader so that the loss is reported only once. Those that return a `Result` succeed if there
    // is no loss.
    Result<void> report_rewind();
    Result<void> report_freed();
    Result<void> report_lost_row();
    Result<void> report_doubt();
    tl::unexpected<Error> report_loss(KeyPlace& key, Sequence last, Cause cause = Cause::damage);
    tl::unexpected<Error> report_malformed(Sequence first);

    std::shared_ptr<LiveLog> live_;
    std::shared_ptr<Log> log_;
    ReadOptions options_;
    /// Set unless the keys are named.
    std::optional<Pattern> pattern_;
    /// The reader's place in each key. It moves past a block as soon as the block is opened.
    Places places_;
    /// The starting place for any key that is created after the seek.
    Place new_key_;
    /// The offset at which a reader of all keys can start walking the frames, if it is known.
    std::optional<Offset> scan_start_;
    /// These two have bytes of `log_` at hand: in mapped mode, and once the reader has spun.
    std::optional<MappedReads> map_;
    std::optional<TailPoller> poller_;
    std::unique_ptr<ReadAhead> blocks_;

    BlockDecoder decoder_;
    /// The key of the block that is in the decoder.
    KeyPlace* open_key_ = nullptr;
    /// The place that `open_key_` had before the block in the decoder was opened. The block's
    /// records before this place are skipped.
    Place within_block_;
    /// True until the open block has yielded its first wanted record.
    bool is_skipping_ = true;
    Buffer reread_;

    Loss loss_;
    /// Where the last reported doubt lies in the file, so that it is not reported twice. A doubt is
    /// a loss of records whose keys are unknown.
    Offset reported_doubt_{};
    /// The keys whose loss of their row has been reported.
    std::set<const KeyPlace*> lost_rows_;
    /// The values of `Log::rebuilds` and `Log::rewinds` that this reader last saw.
    std::uint64_t rebuilds_ = 0;
    std::uint64_t rewinds_ = 0;
    /// The value of `Log::last_retention_change` when the places were last compared with the
    /// floors.
    Offset last_retention_change_{};
    /// The keys whose floor has passed this reader's place, each paired with that floor.
    /// A key stays here until `report_freed` reports its lost records.
    std::vector<std::pair<KeyPlace*, Sequence>> overtaken_;
    /// The end of the furthest block that this reader has opened or reported as lost. A seek to
    /// `Position::end` or `Position::last` sets it to the end of the log. A rewind to before this
    /// offset must be reported, because the reader may have passed sequences that will be assigned
    /// again.
    Offset opened_end_{};
    /// Set when a failed sync may have lost records that this reader has passed. `report_rewind`
    /// clears it.
    bool has_unreported_rewind_ = false;
    bool is_at_end_of_stream_ = false;

    /// What this reader waits for, once it has first had to wait.
    std::shared_ptr<const Topics> topics_;
    /// Whether the reader has reached the end since it last opened a block.
    bool has_reached_end_ = false;
    /// The `ChangeSignal::count` at which the last call timed out with nothing written to the keys.
    /// While it stays the same, the reader need not read what is written to other keys.
    std::optional<std::uint64_t> quiet_count_;
};

}  // namespace streamfile::detail
