#include "engine/write/appender.hpp"

#include "engine/catalog/policies.hpp"
#include "engine/io/freeing.hpp"
#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t kept_bytes = std::size_t{3} << 20;
constexpr std::size_t zero_fill_bytes = std::size_t{256} << 10;
/// Zeros past the end of the log make later small frames faster: durable ones through `fill_ahead`,
/// and others through the map. Each starts only after this many such frames, so that a program
/// which commits once and exits does not pay for the zeros.
constexpr std::uint64_t frames_before_zero_fill = 8;

/// How much space to allocate ahead of the writes. Each allocation stalls the writes, so a larger
/// file allocates more at a time. A file with a retention policy is meant to stay small, so it
/// always allocates the least amount.
std::uint64_t allocation_bytes(const Log& log) {
    return std::clamp(log.inspect(has_policies) ? 0 : to_bytes(log.end()) / 4, 16 * mib, 128 * mib);
}

}  // namespace

Result<void> Appender::restart(const std::shared_ptr<Log>& log) {
    if (log != log_) {
        queue_.reset();
        tail_.forget();
        has_asked_for_queue_ = false;
        started_ = revealed_ = 0;
        log_ = log;
    }
    SF_ASSERT(is_idle());
    const LogEnd& end = log_->own_catalog().end();
    // A killed writer may have left a torn frame with a whole frame after it. If our next frame had
    // the same bytes as the torn one, that leftover frame would continue our chain and be accepted.
    // So our first frame after anyone else's carries a random epoch, which changes its checksum.
    if (next_ != end || started_ == 0) {
        epoch_ = static_cast<std::uint32_t>(SF_TRY(log_->environment().disk->random())) | 1;
        reserve_.forget();
    }
    next_ = end;
    allocated_ = SF_TRY(log_->file().size()).end;
    tail_.restart(*log_, allocated_);
    return {};
}

Frame& Appender::begin(FrameKind kind) {
    SF_ASSERT(has_room());
    // `writes_` is a ring, indexed by `started_`. When no write is outstanding, advance the
    // counters to the start of the ring. A series of small commits then keeps reusing the memory of
    // the first element, instead of cycling through all of them.
    if (is_idle()) revealed_ = started_ += (writes_.size() - started_ % writes_.size());
    Frame& frame = pending(started_).frame;
    frame.reset(kind, next_, log_->durable());
    frame.epoch = std::exchange(epoch_, 0);
    is_after_publish_ = false;
    return frame;
}

Offset Appender::place_body() {
    Frame& frame = pending(started_).frame;
    encode_frame_header(frame, log_->header().salt, header_);
    return frame.body.begin;
}

std::span<char> Appender::lay_out() {
    PendingWrite& added = pending(started_);
    const Frame& frame = added.frame;
    const std::size_t size = frame.end.offset - frame.start.offset;
    const std::size_t lead = frame.start.offset - page_floor(frame.start.offset);
    const std::span image = frame.padded && lead + size <= buffers_.buffer_bytes()
                                ? buffers_.buffer(started_).subspan(lead, size)
                                : std::span{added.memory.place(frame.start.offset, size), size};
    copy_bytes(header_.view(), image.data());
    std::ranges::fill(image.last(frame.end.offset - frame.body.end), '\0');
    if (header_.capacity() > kept_bytes) header_ = {};
    return image;
}

Result<void> Appender::start(Draft& draft, bool may_map) {
    Frame& frame = begin(FrameKind::data);
    draft.describe(frame, compression_ == Compression::zstd ? &compressor_ : nullptr);
    if (log_->header().format != Format::one) frame.stamp(draft.time);
    const std::size_t bulk_bytes = log_->tuning().bulk_bytes;
    std::size_t body_bytes = 0;
    for (const FrameBlock& block : frame.blocks) body_bytes += block.ref.size_bytes;
    if (body_bytes >= log_->tuning().streamed_bytes) return write_streamed(draft);
    if (body_bytes >= bulk_bytes && !std::exchange(has_asked_for_queue_, true)) {
        queue_ = log_->file().queue();
    }
    frame.padded = body_bytes >= bulk_bytes && queue_;

    place_body();
    const std::span<char> image = lay_out();
    char* out = image.data() + (frame.body.begin - frame.start.offset);
    for (const auto& block : draft.blocks()) out = block->copy_to(out);
    SF_TRY(set_aside(frame, draft.purpose));
    is_after_publish_ = draft.purpose == Purpose::publish;
    const bool is_small = body_bytes < bulk_bytes && is_idle();
    draft.end = frame.end.offset;
    if (is_small && draft.is_durable) fill_ahead(frame.end.offset);
    const std::string_view bytes{image.data(), image.size()};
    // A sync writes all of a mapped page that was stored to, which would slow a durable commit.
    if (!is_small || !may_map || draft.is_durable || !SF_TRY(store(frame, bytes, draft.time)))
        return send(bytes);
    pending(started_).is_written = true;
    note_started();
    return {};
}

Result<bool> Appender::store(const Frame& frame, std::string_view image, Timestamp time) {
    if (++mappable_frames_ < frames_before_zero_fill ||
        !SF_TRY(tail_.covers(*log_, {frame.start.offset, frame.end.offset}, reserve_))) {
        return false;
    }
    allocated_ = std::max(allocated_, tail_.end());
    tail_.store(log_->file(), frame.start.offset, image, time);
    return true;
}

Result<void> Appender::write_short(const Record& record, Sequence sequence, bool may_map) {
    // A sync may have ended since `can_write_short`. The frame's older synced mark is still true.
    SF_ASSERT(is_idle() && before_ && before_->end == next_);
    const Timestamp now = log_->clock().wall();
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `can_write_short` has checked.
    encode_short_frame(record, sequence, now, *before_, log_->header().salt, short_frame_,
                       short_image_);
    if (!may_map || !SF_TRY(store(short_frame_, short_image_.view(), now))) {
        tail_.note_write();
        SF_TRY(log_->file().write(next_.offset, short_image_.view()));
    }
    next_ = short_frame_.end;
    before_ = Predecessor::of(short_frame_);
    log_->reveal(short_frame_);
    return {};
}

Result<void> Appender::write_streamed(Draft& draft) {
    PendingWrite& added = pending(started_);
    Offset at = place_body();
    SF_TRY(set_aside(added.frame, draft.purpose));
    SF_TRY(drain());
    draft.end = added.frame.end.offset;
    tail_.note_write();
    // The header comes last, or followers would check the body again after each piece. Until then
    // a byte that starts no frame shows the next writer that there is a torn tail.
    SF_TRY(log_->file().write(added.frame.start.offset, "\4"));
    Buffer& gathered = added.memory;
    gathered.clear();
    const auto write_out = [&](std::string_view bytes) {
        return log_->file().write(std::exchange(at, at + bytes.size()), bytes);
    };
    for (const auto& block : draft.blocks()) {
        for (const std::string_view part : block->parts()) {
            const bool is_large = part.size() >= log_->tuning().bulk_bytes;
            if (!is_large) gathered.bytes(part);
            if (!is_large && gathered.size() < log_->tuning().frame_bytes) continue;
            SF_TRY(write_out(gathered.view()));
            gathered.clear();
            if (is_large) SF_TRY(write_out(part));
        }
    }
    SF_TRY(write_out(gathered.view()));
    SF_TRY(log_->file().write(added.frame.start.offset, header_.view()));
    if (header_.capacity() > kept_bytes) header_ = {};
    added.is_written = true;
    note_started();
    return {};
}

Result<void> Appender::write(std::string_view body) {
    SF_ASSERT(is_idle());
    place_body();
    const std::span<char> image = lay_out();
    copy_bytes(body, image.last(body.size()).data());
    return send({image.data(), image.size()});
}

Result<void> Appender::write_plain(std::string_view body) {
    Frame& frame = pending(started_).frame;
    SF_ASSERT(frame.has_plain_body());
    frame.body_bytes = static_cast<std::uint32_t>(body.size());
    frame.contents = fold_contents(0, checksum(body));
    return write(body);
}

Result<char> Appender::write_gate(Timestamp time) {
    SF_ASSERT(is_idle());
    begin(FrameKind::data).time = time;
    place_body();
    const std::span<char> image = lay_out();
    const char first = image.front();
    image.front() = static_cast<char>(first ^ 1);
    SF_TRY(send({image.data(), image.size()}));
    return first;
}

Result<void> Appender::set_aside(const Frame& frame, Purpose purpose) {
    const Offset end = frame.end.offset;
    // A padded frame is written through io_uring, in parallel with others. But the kernel runs
    // writes that extend a file one at a time, so extend the file ahead of the frames. Extending
    // the file stalls the writes, and so does extending the reserve. Doing both here together
    // stalls them only once.
    if (frame.padded && end > allocated_) {
        const Offset ahead = end + allocation_bytes(*log_);
        if (reserve_.extend(*log_, ahead, Purpose::publish)) {
            log_->file().allocate({std::max(allocated_, page_ceiling(frame.start.offset)), ahead});
            allocated_ = ahead;
        }
    }
    if (reserve_.covers(*log_, end, purpose)) return {};
    Result<void> extended = reserve_.extend(*log_, end, purpose);
    if (!extended) SF_TRY(drain());
    has_refused_ = !extended;
    return extended;
}

Result<void> Appender::send(std::string_view image) {
    PendingWrite& sent = pending(started_);
    const Extent extent{sent.frame.start.offset, sent.frame.end.offset};
    const Offset queued_from = sent.frame.padded ? page_ceiling(extent.begin) : extent.end;

    SF_ASSERT(sent.frame.start == next_ && image.size() == extent.size());
    tail_.note_write();
    if (queued_from > extent.begin) {
        // Wait for the outstanding io_uring writes, which bypass the page cache, before writing
        // through the page cache. The cache works in units larger than a page, so writing back one
        // unit could undo an io_uring write to a neighbouring page.
        SF_TRY(drain());
        SF_TRY(log_->file().write(extent.begin, image.substr(0, queued_from - extent.begin)));
    }
    sent.queued = image.substr(queued_from - extent.begin);
    sent.is_written = sent.queued.empty();
    if (!sent.is_written) {
        queue_->start_write(queued_from, sent.queued, started_);
        ++queued_;
    }
    note_started();
    return {};
}

void Appender::note_started() {
    const Frame& frame = pending(started_).frame;
    next_ = frame.end;
    before_ = Predecessor::of(frame);
    ++started_;
    reveal_written();
}

Result<void> Appender::wait() {
    SF_ASSERT(!is_idle() && queued_ > 0);
    for (const std::uint64_t before = revealed_; revealed_ == before;) {
        // If io_uring writes only part of a request, `File::write` writes the rest through the page
        // cache. That must wait until all the io_uring writes have ended, because they bypass the
        // cache, and its write-back could undo them.
        std::vector<IoQueue::Completion> short_writes;
        do {
            const IoQueue::Completion completion = queue_->wait();
            --queued_;
            PendingWrite& ended = pending(completion.tag);
            ended.is_written = completion.done_bytes == ended.queued.size();
            if (!ended.is_written) short_writes.push_back(completion);
        } while (!short_writes.empty() && queued_ > 0);
        std::ranges::sort(short_writes, {}, &IoQueue::Completion::tag);
        for (const auto [tag, done_bytes] : short_writes) {
            reveal_written();
            PendingWrite& ended = pending(tag);
            const std::string_view rest = ended.queued.substr(done_bytes);
            SF_TRY(
                log_->file().write(Offset{to_bytes(ended.frame.end.offset) - rest.size()}, rest));
            ended.is_written = true;
        }
        reveal_written();
    }
    if (is_idle()) log_->file().announce();
    return {};
}

Result<void> Appender::drain() {
    while (!is_idle()) SF_TRY(wait());
    return {};
}

void Appender::reveal_written() {
    for (; !is_idle() && pending(revealed_).is_written; ++revealed_) {
        PendingWrite& written = pending(revealed_);
        log_->reveal(written.frame);
        if (written.memory.capacity() > kept_bytes) written = {};
    }
}

Result<void> Appender::undo_failed_writes() {
    for (; queued_ > 0; --queued_) queue_->wait();
    started_ = revealed_ = 0;
    // A frame that was refused because the reserve could not be extended wrote nothing, so there is
    // nothing to cut off. Truncating anyway would release the reserve for a moment, and another
    // program could take the space.
    if (!std::exchange(has_refused_, false)) {
        tail_.forget();
        SF_TRY(log_->begin_writing(true));
        reserve_.renew(*log_);
    }
    return restart(log_);
}

void Appender::fill_ahead(Offset end) {
    if (++small_durable_frames_ < frames_before_zero_fill || end <= allocated_) return;
    // Fill the space past `end` with zeros. The frames that overwrite them sync about twice as
    // fast, because the file system need not record a new file size or newly allocated space.
    allocated_ = page_floor(end + zero_fill_bytes);
    log_->file().allocate({end, allocated_});
    // If the allocation failed, skip the zeros. The disk may still have room for the frame itself.
    if (log_->file().size().value_or(FileSize{}).end < allocated_) return;
    static_cast<void>(write_zeros(log_->file(), {end, allocated_}));
}

Result<void> Appender::trim() {
    tail_.forget();
    // If another program has truncated the file, do not extend it again. That would hide the
    // truncation from readers.
    allocated_ = std::min(SF_TRY(log_->file().size()).end, next_.offset);
    SF_TRY(log_->file().truncate(allocated_));
    reserve_.renew(*log_);
    return {};
}

}  // namespace streamfile::detail
