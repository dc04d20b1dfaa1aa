#include "engine/read/log_reader.hpp"

#include <streamfile/duration.hpp>

#include "engine/log/catalog_scan.hpp"
#include "engine/log/lookup.hpp"
#include "engine/read/key_cursor.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

/// A reader that spins catches up in full at least this often.
constexpr std::chrono::nanoseconds longest_poll = std::chrono::milliseconds{1};

}  // namespace

Place place_of(Position position, KeyRange held) {
    const auto [floor, next] = held;
    switch (position.kind()) {
        case Position::Kind::beginning:
            break;
        case Position::Kind::end:
            return {next};
        case Position::Kind::sequence:
            return {position.number() == 0 ? floor : position.number()};
        case Position::Kind::time:
            return {floor, position.timestamp()};
        case Position::Kind::last:
            return {next - std::min(position.number(), next - floor)};
    }
    return {floor};
}

LogReader::LogReader(std::shared_ptr<LiveLog> live, const KeySelection& keys,
                     const ReadOptions& options)
    : live_(std::move(live)), options_(options) {
    if (const auto* names = std::get_if<std::vector<std::string>>(&keys)) {
        for (const std::string& key : *names) find_or_add(places_, key);
    } else {
        pattern_ = std::get<Pattern>(keys);
    }
}

template <class Look>
Result<void> LogReader::look_at_places(Log& log, const Look& look) {
    // `look_at_keys` would hold the stored rows of all keys at once. A scan needs one at a time.
    if (pattern_ && log.inspect([](const Catalog& catalog) { return catalog.runs() != nullptr; })) {
        for (KeyPlace& key : places_) key.is_scanned = false;
        const auto visit = [&](const KeyRow& row) {
            if (KeyPlace* key = places_.find(row.key)) {
                key->is_scanned = true;
                look(row, *key);
            }
            return Result<void>{};
        };
        SF_TRY(for_each_key(log, visit, pattern_->prefix()));
        for (KeyPlace& key : places_) {
            if (!key.is_scanned) look(KeyRow{key.name}, key);
        }
        return {};
    }
    std::vector<std::string_view> keys;
    keys.reserve(places_.size());
    for (const KeyPlace& key : places_) keys.push_back(key.name);
    auto key = places_.begin();
    return look_at_keys(log, keys, [&](const Catalog&, const KeyRow& row) { look(row, *key++); });
}

Result<void> LogReader::seek(Position position) {
    SF_TRY(live_->check_process());
    SF_TRY(live_->refresh());
    return live_->with_current([&](Log& log) { return seek_in(log, position); });
}

Result<void> LogReader::seek_in(Log& log, Position position) {
    decoder_.close();
    drop_listed();
    log_ = log.shared_from_this();
    last_retention_change_ = {};
    overtaken_.clear();
    lost_rows_.clear();
    quiet_count_.reset();
    is_at_end_of_stream_ = has_unreported_rewind_ = false;
    new_key_ = place_of(position, {});
    log.inspect([&](const Catalog& catalog) {
        const bool is_end = position.kind() == Position::Kind::end;
        reported_doubt_ = is_end ? catalog.doubt().offset : Offset{};
        if (is_end) scan_start_ = catalog.end().offset;
        if (position.kind() == Position::Kind::beginning) scan_start_ = first_frame_offset;
        rebuilds_ = log.rebuilds();
        rewinds_ = log.rewinds();
    });
    if (pattern_) SF_TRY(add_missing_keys(log, *pattern_, places_, new_key_));
    SF_TRY(look_at_places(log, [&](const KeyRow& row, KeyPlace& key) {
        key.place = place_of(position, {row.floor, row.next});
    }));
    const bool counts_from_end =
        position.kind() == Position::Kind::end || position.kind() == Position::Kind::last;
    opened_end_ = counts_from_end ? log.end() : Offset{};
    // After a seek to a time, each key's place starts at its floor. `first_wanted_frame` moves it
    // up to the first block that reaches that time. Do that now rather than at the first read:
    // retention might free older records in between, and a place still at the old floor would make
    // the reader report the loss of records that it never wanted.
    if (position.kind() == Position::Kind::time) scan_start_ = SF_TRY(first_wanted_frame());
    return {};
}

void LogReader::drop_listed() {
    blocks_.reset();
    map_.reset();
    poller_.reset();
    scan_start_.reset();
}

bool LogReader::is_listing_stale() const {
    return rebuilds_ != log_->rebuilds() || log_->replacement() == Replacement::done;
}

Result<bool> LogReader::refresh() {
    auto log = SF_TRY(live_->refresh());
    if (rewinds_ != log_->rewinds()) return true;
    if (log == log_) {
        return rebuilds_ != log_->rebuilds() ||
               last_retention_change_ != log_->last_retention_change();
    }
    drop_listed();
    has_unreported_rewind_ |= SF_TRY(has_read_what_is_missing_from(*log));
    log_ = std::move(log);
    rewinds_ = log_->rewinds();
    opened_end_ = reported_doubt_ = last_retention_change_ = {};
    return true;
}

Result<bool> LogReader::has_read_what_is_missing_from(Log& log) {
    bool has_read_past = false;
    std::vector<std::pair<std::string_view, Sequence>> sought_past;
    SF_TRY(look_at_places(log, [&](const KeyRow& row, const KeyPlace& key) {
        if (row.is_lost || row.next >= key.place.next) return;
        if (key.place.next == new_key_.next) {
            sought_past.emplace_back(key.name, row.next);
        } else {
            has_read_past = true;
        }
    }));
    // A seek to a sequence may have put the place past the end of both logs, which does not mean
    // that anything was lost. The old log tells the two cases apart, unless its pages are gone with
    // its file. Nothing is reported then, since this reader has returned no record of the key.
    return has_read_past || std::ranges::any_of(sought_past, [&](const auto& key) {
               return key.second < find_key(*log_, key.first).value_or(KeyRow{}).next;
           });
}

Result<Offset> LogReader::first_wanted_frame() {
    Offset first = log_->end();
    if (pattern_) SF_TRY(add_missing_keys(*log_, *pattern_, places_, new_key_));
    for (KeyPlace& key : places_) {
        Place& place = key.place;
        KeyCursor cursor{*log_, key.name, place};
        const BlockRef* block = SF_TRY(cursor.peek());
        if (block != nullptr) first = std::min(first, block->frame);
        if (place.seeks_time()) {
            place.next =
                std::max(place.next, block != nullptr ? block->first : cursor.listed_end());
        }
    }
    return first;
}

Result<void> LogReader::restart() {
    SF_ASSERT(blocks_ == nullptr);
    if (pattern_ && !scan_start_) scan_start_ = SF_TRY(first_wanted_frame());
    const Offset start = std::exchange(scan_start_, std::nullopt).value_or(first_frame_offset);
    if (reads_through_map(live_->options(), *log_)) map_.emplace(*log_);
    const auto lend = [this](Extent extent) {
        const auto polled = poller_ ? poller_->lend(extent) : std::nullopt;
        return polled || !map_ ? polled : map_->lend(extent);
    };
    blocks_ = std::make_unique<ReadAhead>(
        pattern_ ? make_scan_source(*log_, *pattern_, places_, new_key_, start)
                 : make_index_source(*log_, places_),
        lend);
    return {};
}

inline void LogReader::note_opened(const WantedBlock& wanted) {
    blocks_->pop();
    open_key_ = wanted.key;
    opened_end_ = std::max(opened_end_, wanted.ref.extent().end);
    Place& place = open_key_->place;
    within_block_ = {std::max(place.next, wanted.ref.first), place.not_before};
    place = {wanted.ref.last() + 1};
    is_skipping_ = true;
}

inline bool LogReader::open_plain_block() {
    const auto [wanted, stored] = blocks_ ? blocks_->peek_if_read() : ReadAhead::Block{};
    if (wanted == nullptr) return false;
    const BlockRef& ref = wanted->ref;
    const bool is_plain =
        ref.first == wanted->key->place.next && !wanted->key->place.seeks_time() &&
        (options_.visibility == Durability::written || log_->durable() > ref.frame) &&
        rewinds_ == log_->rewinds() && !is_listing_stale() &&
        last_retention_change_ == log_->last_retention_change() && overtaken_.empty() &&
        !has_unreported_rewind_ && live_->is_in_own_process() &&
        decoder_.open(wanted->key->name, ref, stored);
    if (is_plain) note_opened(*wanted);
    return is_plain;
}

Result<std::optional<Record>> LogReader::next_of_any_kind() {
    while (decoder_.remaining() > 0 || open_plain_block() || SF_TRY(open_next_block())) {
        Record record;
        if (!decoder_.next(record)) [[unlikely]]
            return report_malformed(record.sequence);
        if (!is_skipping_ || (record.sequence >= within_block_.next &&
                              record.timestamp >= within_block_.not_before)) {
            is_skipping_ = false;
            return Result<std::optional<Record>>{tl::in_place, record};
        }
    }
    return std::nullopt;
}

Result<bool> LogReader::open_next_block() {
    while (true) {
        Result<bool> opened = try_next_block();
        if (opened || opened.error().code != ErrorCode::conflict) return opened;
    }
}

Result<bool> LogReader::try_next_block() {
    SF_ASSERT(log_ != nullptr && decoder_.remaining() == 0);
    SF_TRY(live_->check_process());
    is_at_end_of_stream_ = false;
    quiet_count_.reset();
    bool is_marked_ended = false;
    for (bool is_last_look = false;;) {
        if (rewinds_ != log_->rewinds()) note_rewind();
        if (is_listing_stale()) {
            const std::shared_ptr<Log> before = log_;
            SF_TRY(refresh());
            const std::uint64_t rebuilds = log_->rebuilds();
            // The log cannot tell a rewind from a hole once retention has passed over that place.
            if (log_ == before)
                has_unreported_rewind_ |= SF_TRY(has_read_what_is_missing_from(*log_));
            rebuilds_ = rebuilds;
            last_retention_change_ = {};
            drop_listed();
            continue;
        }
        if (has_unreported_rewind_) SF_TRY(report_rewind());
        SF_TRY(report_freed());
        if (!blocks_) SF_TRY(restart());
        if (const ReadAhead::Block block = SF_TRY(blocks_->peek()); block.wanted != nullptr) {
            if (SF_TRY(open(block))) return true;
            if (!blocks_) is_last_look = false;
        } else if (is_last_look) {
            if (map_) map_->let_go();
            SF_TRY(report_lost_row());
            SF_TRY(report_doubt());
            is_at_end_of_stream_ = is_marked_ended;
            has_reached_end_ = true;
            return false;
        } else {
            // Read the end-of-stream mark first, and then look for blocks one last time. That way
            // every block that was written before the mark is returned before the end is reported.
            if (SF_TRY(refresh())) continue;
            is_last_look = true;
            is_marked_ended = log_->inspect(detail::is_marked_ended);
        }
    }
}

Result<bool> LogReader::open(const ReadAhead::Block& block) {
    const BlockRef& ref = block.wanted->ref;
    Place& place = block.wanted->key->place;
    if (!place.is_within(ref.last(), ref.latest)) {
        place.next = std::max(place.next, ref.last() + 1);
        blocks_->pop();
        return false;
    }
    if (options_.visibility == Durability::durable) {
        if (log_->durable() <= ref.frame) SF_TRY(log_->sync_through(ref.frame + 1));
        // A rewind may have replaced the listed block with a new one at the same offset. The log
        // being durable past that offset then says nothing about the listed block.
        if (is_listing_stale()) return false;
    }
    // If the block starts past the reader's place, the sequences in between are missing. The
    // exception is a reader of named keys that seeks a time: it finds its blocks through the index,
    // which skips the blocks before that time on purpose.
    const bool follows_gap = ref.first > place.next && (pattern_ || !place.seeks_time());
    if (follows_gap || !SF_TRY(decode(block))) {
        // The block may only look damaged because retention has freed it, or compaction has moved
        // it to a successor. If the log has changed, list the blocks again before reporting a loss.
        if (SF_TRY(refresh())) {
            drop_listed();
            return false;
        }
        // The reader is about to report a loss and move past it. If a failed sync caused the loss,
        // a writer will later cut the block off and give its sequences to new records, which the
        // reader would skip. So count the block in `opened_end_`, as if it had been read. If the
        // block is cut off, the reader then reports a rewind and moves back to the new records.
        opened_end_ = std::max(opened_end_, ref.extent().end);
        if (follows_gap) return report_loss(*block.wanted->key, ref.first - 1);
        blocks_->pop();
        place.next = std::max(place.next, ref.first);
        return report_loss(*block.wanted->key, ref.last(),
                           ref.is_written_off() ? Cause::repair : Cause::damage);
    }
    note_opened(*block.wanted);
    if (std::exchange(has_reached_end_, false)) ++log_->changes()->looks().finds;
    return true;
}

Result<bool> LogReader::decode(const ReadAhead::Block& block) {
    const BlockRef& ref = block.wanted->ref;
    const std::string& key = block.wanted->key->name;
    if (ref.is_gap()) return false;
    return decoder_.open(key, ref, block.stored) ||
           decoder_.open(key, ref, SF_TRY(reread(log_->file(), ref, reread_)));
}

tl::unexpected<Error> LogReader::report_loss(KeyPlace& key, Sequence last, Cause cause) {
    loss_ = {key.name, key.place.next, last};
    key.place.next = last + 1;
    const std::string what =
        fmt::format("sequences {} to {} of key {}", loss_.first, last, quoted(key.name));
    const std::string& path = live_->path().native();
    if (cause == Cause::damage)
        return fail(ErrorCode::damaged, "{} is damaged: {} are lost", path, what);
    return fail(ErrorCode::freed, "{} no longer holds {}: {}", path, what,
                cause == Cause::retention ? "retention has freed them"
                                          : "they were lost before it was repaired");
}

Result<void> LogReader::report_freed() {
    if (const Offset change = log_->last_retention_change(); change != last_retention_change_) {
        overtaken_.clear();
        if (pattern_) SF_TRY(add_missing_keys(*log_, *pattern_, places_, new_key_));
        SF_TRY(look_at_places(*log_, [&](const KeyRow& row, KeyPlace& key) {
            if (key.place.next < row.floor) overtaken_.emplace_back(&key, row.floor);
        }));
        last_retention_change_ = change;
    }
    if (overtaken_.empty()) return {};
    const auto [key, floor] = overtaken_.back();
    overtaken_.pop_back();
    drop_listed();
    return report_loss(*key, floor - 1, Cause::retention);
}

tl::unexpected<Error> LogReader::report_malformed(Sequence first) {
    SF_ASSERT(open_key_ != nullptr);
    decoder_.close();
    const Sequence end = std::exchange(open_key_->place.next, std::max(first, within_block_.next));
    return report_loss(*open_key_, end - 1);
}

Result<void> LogReader::report_lost_row() {
    // A reader of a pattern finds its blocks in the frames, and so needs no row.
    if (pattern_) return {};
    for (const KeyPlace& key : places_) {
        if (!key.has_lost_row || !lost_rows_.insert(&key).second) continue;
        loss_ = {};
        return key_is_lost(*log_, key.name);
    }
    return {};
}

Result<void> LogReader::report_doubt() {
    const auto get_doubt = [](const Catalog& catalog) { return catalog.doubt(); };
    const auto is_news = [&](const Doubt& doubt) {
        return doubt.sequences > 0 && doubt.offset != reported_doubt_;
    };
    if (!is_news(log_->inspect(get_doubt))) return {};
    SF_TRY(complete_keys(*log_));
    const Doubt doubt = log_->inspect(get_doubt);
    bool is_hit = pattern_.has_value();
    if (!is_hit) {
        SF_TRY(look_at_places(
            *log_, [&](const KeyRow& row, KeyPlace&) { is_hit |= row.last_frame < doubt.offset; }));
    }
    if (!is_hit || !is_news(doubt)) return {};
    reported_doubt_ = doubt.offset;
    loss_ = {};
    return fail(ErrorCode::damaged,
                "{} is damaged or truncated at byte {}: {} records are lost, and which keys they "
                "ended is not known",
                live_->path().native(), to_bytes(doubt.offset), doubt.sequences);
}

void LogReader::note_rewind() {
    const bool is_only_rewind = std::exchange(rewinds_, log_->rewinds()) + 1 == log_->rewinds();
    drop_listed();
    has_unreported_rewind_ |=
        std::exchange(opened_end_, Offset{}) > (is_only_rewind ? log_->rewound_to() : Offset{});
}

Result<void> LogReader::report_rewind() {
    drop_listed();
    SF_TRY(look_at_places(*log_, [](const KeyRow& row, KeyPlace& key) {
        key.place.next = std::min(key.place.next, row.next);
    }));
    has_unreported_rewind_ = false;
    loss_ = {};
    return fail(ErrorCode::damaged,
                "{} has lost its unsynced end, perhaps with records that were already read; their "
                "sequences may be given out again",
                live_->path().native());
}

Result<void> LogReader::add_topics() {
    Topics topics{entry_topic(end_of_stream_name)};
    if (pattern_) {
        topics.push_back(pattern_topic(*pattern_));
    } else {
        for (const KeyPlace& key : places_) topics.push_back(key_topic(key.name));
    }
    auto added = std::make_shared<const Topics>(std::move(topics));
    SF_TRY(log_->changes()->add_topics(added));
    topics_ = std::move(added);
    return {};
}

Result<void> LogReader::spin(Instant start, std::chrono::nanoseconds patience) {
    if (!poller_) poller_.emplace(log_, reads_through_map(live_->options(), *log_));
    for (Instant now = start; now - start < patience && !SF_TRY(poller_->poll(now));)
        now = log_->clock().now();
    return {};
}

Result<std::optional<Record>> LogReader::next(std::chrono::nanoseconds timeout) {
    const bool may_skip_look = timeout > timeout.zero() && options_.spin <= options_.spin.zero();
    std::optional<Instant> start;
    while (true) {
        const std::uint64_t seen = log_->changes()->count();
        const bool skips_look = may_skip_look && std::exchange(quiet_count_, std::nullopt) == seen;
        if (skips_look) SF_TRY(live_->check_process());
        Result<std::optional<Record>> result = skips_look ? std::nullopt : next();
        if (!result || *result || is_at_end_of_stream_) return result;
        const Instant now = log_->clock().now();
        if (!start) start = now;
        const bool is_late = now - *start >= timeout;
        const std::chrono::nanoseconds spin_time = std::min(timeout, saturated(options_.spin));
        if (now - *start < spin_time) {
            SF_TRY(spin(now, std::min(spin_time - (now - *start), longest_poll)));
            continue;
        }
        const Result<void> is_in_place = log_->check_path();
        live_->monitor().deliver();
        if (!is_in_place) {
            // The file was deleted or replaced, but records may have been written just before that.
            // So read once more before reporting the error.
            result = next();
            if (!result || *result || is_at_end_of_stream_) return result;
            return tl::unexpected(is_in_place.error());
        }
        if (is_late) return result;
        poller_.reset();
        if (!topics_) {
            SF_TRY(add_topics());
        } else if (!SF_TRY(log_->changes()->wait(seen, after(*start, timeout)))) {
            quiet_count_ = seen;
            return result;
        }
    }
}

}  // namespace streamfile::detail
