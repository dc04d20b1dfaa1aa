#include <streamfile/inspect.hpp>

#include "engine/handle.hpp"
#include "engine/inspect/findings.hpp"
#include "engine/read/key_cursor.hpp"
#include "format/checksum.hpp"
#include "format/name.hpp"
#include "format/try.hpp"

namespace streamfile {
namespace detail {
namespace {

constexpr std::uint64_t progress_step_bytes = std::uint64_t{4} << 20;

/// Sums up a key's blocks, so that the frames and the index can be compared in little memory.
struct Digest {
    Sequence next = 1;
    std::uint64_t sum = 0;

    void add(const BlockRef& ref) {
        next = ref.last() + 1;
        if (ref.is_gap()) return;
        const std::array numbers{
            to_bytes(ref.frame), to_bytes(ref.offset),  ref.first,
            ref.count,           time_bits(ref.latest), std::uint64_t{ref.size_bytes}};
        sum = checksum({reinterpret_cast<const char*>(numbers.data()), sizeof numbers}, sum);
    }
};

class Verifier {
public:
    explicit Verifier(Log& log)
        : log_(log), walk_(log.file(), log.header().salt, first_frame_offset) {}

    Result<Verification> run(const Progress& progress) {
        found_.torn_tail_bytes = SF_TRY(log_.catch_up_thoroughly());
        found_.damage = SF_TRY(known_damage(log_));
        log_.inspect([&](const Catalog& catalog) {
            end_ = catalog.end().offset;
            entries_ = catalog.entries();
            for (const KeyState& key : catalog.keys()) digests_.try_emplace(key.row.key);
        });
        for (Offset told{}; SF_TRY(check_next());) {
            const Offset at = walk_.extent().end;
            if (progress && (at - told >= progress_step_bytes || at >= end_)) {
                progress(to_bytes(at), to_bytes(end_));
                told = at;
            }
        }
        for (const auto& [key, digest] : digests_) SF_TRY(check_index(key, digest));
        if (!has_hole_ && replayed_.entries() != entries_) {
            report("the stored state differs from what the commits add up to");
        }
        return std::move(found_);
    }

private:
    void report(std::string sentence) { found_.damage.push_back(std::move(sentence)); }

    Result<bool> check_next() {
        const FrameWalk::Step step = SF_TRY(walk_.next(end_));
        if (step == FrameWalk::Step::hole) {
            std::string sentence = describe_hole(walk_.extent());
            if (std::ranges::count(found_.damage, sentence) == 0) report(std::move(sentence));
            has_hole_ = true;
        }
        if (step == FrameWalk::Step::frame) SF_TRY(check_frame(walk_.frame()));
        return step != FrameWalk::Step::end;
    }

    Result<void> check_frame(const Frame& frame) {
        ++found_.frames;
        const std::size_t faults = found_.damage.size();
        std::uint32_t contents = 0;
        for (const auto& [key, ref] : frame.blocks) {
            contents = fold_contents(contents, SF_TRY(check_block(key, ref)));
        }
        if (frame.kind == FrameKind::index) {
            contents = fold_contents(contents, checksum(SF_TRY(walk_.reader().bytes(frame.body))));
        }
        const bool is_sound =
            (contents == frame.contents || found_.damage.size() > faults) &&
            (has_hole_ || frame.start == replayed_.end()) &&
            (frame.kind != FrameKind::table || decode_table(frame.table, frame.start.offset));
        if (!is_sound) {
            report(fmt::format("the frame at byte {} is damaged", to_bytes(frame.start.offset)));
        }
        replayed_.apply(frame);
        return {};
    }

    /// Gives the checksum that the block has stored.
    Result<std::uint64_t> check_block(std::string_view key, const BlockRef& ref) {
        Digest& digest = digests_[std::string{key}];
        if (ref.first < digest.next) {
            report(fmt::format("key {} repeats sequence {}", quoted(key), ref.first));
        }
        digest.add(ref);
        if (ref.is_gap()) return 0;
        ++found_.blocks;
        std::string_view stored = SF_TRY(walk_.reader().bytes(ref.extent()));
        bool is_sound = decoder_.open(key, ref, stored);
        if (!is_sound) {
            stored = SF_TRY(walk_.reader().bytes(ref.extent(), ReadFrom::device));
            is_sound = decoder_.open(key, ref, stored);
        }
        for (Record record; is_sound && decoder_.remaining() > 0;) is_sound = decoder_.next(record);
        if (is_sound) {
            found_.records += ref.count;
        } else {
            report(fmt::format(
                "the block at byte {} is damaged: sequences {} to {} of key {} are lost",
                to_bytes(ref.offset), ref.first, ref.last(), quoted(key)));
        }
        return Parser{stored}.fixed<std::uint64_t>();
    }

    Result<void> check_index(std::string_view key, const Digest& expected) {
        Digest digest;
        KeyCursor cursor{log_, key, {}};
        for (;; cursor.pop()) {
            const BlockRef* block = SF_TRY(cursor.peek());
            if (block == nullptr || block->frame >= end_) break;
            digest.add(*block);
        }
        if (const auto run = cursor.damaged_run()) {
            report(fmt::format("the index of key {} is damaged at byte {}; reads scan around it",
                               quoted(key), to_bytes(run->begin)));
        } else if (!has_hole_ && (digest.sum != expected.sum || digest.next != expected.next)) {
            report(fmt::format("the index of key {} differs from its data", quoted(key)));
        }
        return {};
    }

    Log& log_;
    FrameWalk walk_;
    Offset end_{};
    Catalog::Entries entries_;
    Catalog replayed_;
    std::map<std::string, Digest> digests_;
    BlockDecoder decoder_;
    bool has_hole_ = false;
    Verification found_;
};

}  // namespace
}  // namespace detail

Result<Verification> verify(const Store& store, const Progress& progress) {
    const auto log = SF_TRY(detail::Access::handle(store).log());
    return detail::Verifier{*log}.run(progress);
}

}  // namespace streamfile
