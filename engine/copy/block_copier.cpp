#include "engine/copy/block_copier.hpp"

#include "engine/read/key_cursor.hpp"
#include "engine/read/read_ahead.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {

Result<void> BlockCopier::copy_frame(FrameReader& reader) {
    for (const auto& [key, ref] : reader.frame().blocks) {
        const Sequence next = SF_TRY(packer_.next_sequence(key));
        if (ref.last() < next) continue;
        if (ref.first > next) SF_TRY(fill_up(key, ref.first));
        const std::string_view stored = ref.is_gap() ? "" : SF_TRY(reader.bytes(ref.extent()));
        SF_TRY(copy(key, ref, std::max(next, ref.first), stored));
    }
    return {};
}

Result<void> BlockCopier::fill_up(std::string_view key, Sequence end) {
    Sequence next = SF_TRY(packer_.next_sequence(key));
    for (KeyCursor cursor{source_, key, {next}}; next < end; cursor.pop()) {
        const BlockRef* block = SF_TRY(cursor.peek());
        if (block == nullptr || block->last() >= end) return lose(key, end - next);
        if (block->first > next) SF_TRY(lose(key, block->first - next));
        SF_TRY(copy(key, *block, std::max(next, block->first), {}));
        next = block->last() + 1;
    }
    return {};
}

Result<void> BlockCopier::copy(std::string_view key, const BlockRef& ref, Sequence next,
                               std::string_view stored) {
    const std::uint64_t count = ref.last() + 1 - next;
    if (ref.is_written_off()) return write_off(key, count).map([](const Loss&) {});
    if (ref.is_gap()) return lose(key, count);
    std::optional<std::uint64_t> checksum = check_block(key, ref, stored);
    if (!checksum) {
        stored = SF_TRY(reread(source_.file(), ref, reread_));
        checksum = check_block(key, ref, stored);
    }
    if (!checksum) return lose(key, count);
    if (next == ref.first) return add(key, ref, stored, *checksum);
    return SF_TRY(copy_tail(key, ref, next, stored)) ? Result<void>{} : lose(key, count);
}

Result<bool> BlockCopier::copy_tail(std::string_view key, const BlockRef& ref, Sequence first,
                                    std::string_view stored) {
    if (!decoder_.open(key, ref, stored)) return false;
    BlockBuilder tail;
    tail.reset(key, first);
    for (Record record; decoder_.remaining() > 0;) {
        if (!decoder_.next(record)) return false;
        if (record.sequence >= first) tail.add(record);
    }
    tail.seal(decoder_.is_compressed() ? &compressor_ : nullptr);
    std::string bytes(tail.ref().size_bytes, '\0');
    tail.copy_to(bytes.data());
    BlockRef tail_ref = tail.ref();
    tail_ref.age_from(ref.aged_from());
    SF_TRY(add(key, tail_ref, bytes, tail.sealed_checksum()));
    return true;
}

Result<void> BlockCopier::add(std::string_view key, BlockRef ref, std::string_view stored,
                              std::uint64_t checksum) {
    // Format 1 has no commit times, so an upgrade counts as the commit of all its records.
    if (packer_.format() != source_.header().format) ref.age_from(source_.clock().wall());
    if (repaired_ != nullptr) repaired_->saved_records += ref.count;
    Holdings share;
    share.add(key, ref);
    copied_bytes_ += share.stored_bytes;
    return packer_.add_block(key, ref, stored, checksum);
}

Result<Loss> BlockCopier::write_off(std::string_view key, std::uint64_t count) {
    const BlockRef gap{
        .first = SF_TRY(packer_.next_sequence(key)), .count = count, .latest = Timestamp::min()};
    SF_TRY(packer_.add_block(key, gap, {}, 0));
    return Loss{std::string{key}, gap.first, gap.last()};
}

Result<void> BlockCopier::lose(std::string_view key, std::uint64_t count) {
    if (repaired_ != nullptr) {
        repaired_->lost.push_back(SF_TRY(write_off(key, count)));
        return {};
    }
    const Sequence first = SF_TRY(packer_.next_sequence(key));
    return fail(ErrorCode::damaged,
                "{} is damaged: sequences {} to {} of key {} are lost; repair it",
                source_.path().native(), first, first + count - 1, quoted(key));
}

}  // namespace streamfile::detail
