#include "engine/read/prefetcher.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

Prefetcher::Prefetcher(Log& log)
    : log_(log), chunk_bytes_(to_bytes(page_ceiling(Offset{log.tuning().frame_bytes}))) {}

Result<std::size_t> Prefetcher::read(Offset offset, std::span<char> into, ReadFrom from) {
    File& file = log_.file();
    if (from == ReadFrom::device) return file.read(offset, into, from);

    std::size_t done = copy_fetched(offset, into);
    if (done < into.size())
        done += SF_TRY(file.read(offset + done, into.subspan(done), ReadFrom::cache));
    if (done < into.size() && read_bytes_ >= chunk_bytes_ && number_at(offset + done) >= end_) {
        if (!std::exchange(has_asked_for_queue_, true)) queue_ = file.queue();
        if (queue_) {
            // If the caller has jumped past all the fetched chunks, for example over a hole,
            // fetching them was wasted. Then go back to fetching only a little ahead.
            if (number_at(offset + done) > end_) read_bytes_ = chunk_bytes_;
            move_to(number_at(offset + done));
            done += copy_fetched(offset + done, into.subspan(done));
        }
    }
    if (done < into.size())
        done += SF_TRY(file.read(offset + done, into.subspan(done), ReadFrom::anywhere));
    read_bytes_ += done;
    return done;
}

std::optional<std::string_view> Prefetcher::lend(Extent extent) {
    const std::uint64_t first = number_at(extent.begin);
    const std::uint64_t last = number_at(extent.end);
    if (first < first_ || last >= end_ || last % chunks_.size() < first % chunks_.size())
        return std::nullopt;
    move_to(first);
    for (std::uint64_t number = first; number <= last; ++number) {
        if (finish(number).bytes.size() < chunk_bytes_) return std::nullopt;
    }
    read_bytes_ += extent.size();
    return std::string_view{&chunk(first).bytes[to_bytes(extent.begin) % chunk_bytes_],
                            extent.size()};
}

std::size_t Prefetcher::copy_fetched(Offset offset, std::span<char> into) {
    std::size_t done = 0;
    while (done < into.size()) {
        const std::uint64_t number = number_at(offset + done);
        if (number < first_ || number >= end_) break;
        move_to(number);
        const std::span<char> bytes = finish(number).bytes;
        const std::size_t start = to_bytes(offset + done) % chunk_bytes_;
        if (start >= bytes.size()) break;
        const std::size_t size = std::min(bytes.size() - start, into.size() - done);
        std::memcpy(&into[done], &bytes[start], size);
        done += size;
    }
    return done;
}

void Prefetcher::move_to(std::uint64_t number) {
    SF_ASSERT(queue_ != nullptr && first_ <= end_);
    if (number >= end_) {
        while (first_ < end_) finish(first_++);
        first_ = end_ = number;
    }
    // The chunk before `number` is kept, because the reader goes back to it: it reads a frame's
    // header before it reads the last blocks of the previous frame.
    while (first_ + 1 < number) finish(first_++);

    const std::uint64_t goal =
        std::min({first_ + chunks_.size(), number + 1 + read_bytes_ / chunk_bytes_,
                  number_at(log_.durable())});
    for (; end_ < goal; ++end_) {
        Chunk& added = chunk(end_);
        added.bytes = memory_.buffer(end_);
        added.is_outstanding = true;
        queue_->start_read(Offset{end_ * chunk_bytes_}, added.bytes, ReadFrom::device, end_);
    }
}

const Prefetcher::Chunk& Prefetcher::finish(std::uint64_t number) {
    while (chunk(number).is_outstanding) {
        const IoQueue::Completion completion = queue_->wait();
        Chunk& ended = chunk(completion.tag);
        SF_ASSERT(ended.is_outstanding && completion.done_bytes <= ended.bytes.size());
        ended.bytes = ended.bytes.first(completion.done_bytes);
        ended.is_outstanding = false;
    }
    return chunk(number);
}

}  // namespace streamfile::detail
