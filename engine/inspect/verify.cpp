#include <streamfile/inspect.hpp>

#include "engine/diagnostics/progress.hpp"
#include "engine/inspect/findings.hpp"
#include "engine/inspect/tallies.hpp"
#include "engine/log/catalog_scan.hpp"
#include "engine/log/live_log.hpp"
#include "engine/log/lookup.hpp"
#include "engine/read/key_cursor.hpp"
#include "engine/store/handle.hpp"
#include "engine/threads/interruption.hpp"
#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile {
namespace detail {
namespace {

/// Does the checks of `verify` on a log from `LiveLog::snapshot`. Nothing but this class reads new
/// frames into that log, so its catalog does not change during the checks.
class Verifier {
public:
    explicit Verifier(Log& log)
        : log_(log),
          catalog_(log.own_catalog()),
          walk_(log.file(), log.header().salt, first_frame_offset) {}

    Result<Verified> run(const Progress& progress) {
        found_.torn_tail_bytes = SF_TRY(log_.catch_up_thoroughly());
        found_.damage = SF_TRY(known_damage(log_));
        end_ = catalog_.end().offset;
        for (Offset reported{}; SF_TRY(check_next());) {
            SF_TRY(check_interruption());
            const Offset at = walk_.extent().end;
            if (progress && (at - reported >= progress_step_bytes || at >= end_)) {
                progress(to_bytes(at), to_bytes(end_));
                reported = at;
            }
        }
        RowSums sums;
        std::vector<Error> lost_pages = SF_TRY(for_each_key(log_, [&](const KeyRow& row) {
            sums.add(row);
            return check_index(row);
        }));
        if (!has_hole_ && lost_pages.empty()) {
            for (std::string& sentence : SF_TRY(blocks_.differences(log_)))
                report(std::move(sentence));
        }
        if (SF_TRY(tally_.contradicts(log_, lost_pages)) && !has_hole_) {
            report("the stored state differs from what the commits add up to");
        }
        if (!has_hole_ && lost_pages.empty()) SF_TRY(check_sums(sums));
        for (const Error& error : lost_pages) {
            if (std::ranges::count(found_.damage, error.message) == 0) report(error.message);
        }
        return std::move(found_);
    }

private:
    void report(std::string sentence) { found_.damage.push_back(std::move(sentence)); }

    Result<Sequence> floor_of(std::string_view key) {
        return look_at_key(log_, key, [](const Catalog&, const KeyRow& row) { return row.floor; });
    }

    Result<bool> check_next() {
        const FrameWalk::Step step = SF_TRY(walk_.next(end_));
        if (step == FrameWalk::Step::hole) {
            tally_.pass_hole();
            expected_.reset();
        }
        // A hole before the hole limit is not reported, because it is normally one that retention
        // has punched. If the hole has taken a block that is not freed, `blocks_` finds that
        // the block is missing.
        if (step == FrameWalk::Step::hole && walk_.extent().end > catalog_.hole_limit()) {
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
        bool is_all_kept = true;
        for (const auto& [key, ref] : frame.blocks) {
            if (ref.last() < SF_TRY(floor_of(key))) {
                is_all_kept = false;
            } else {
                contents = fold_contents(contents, SF_TRY(check_block(key, ref)));
            }
        }
        if (frame.start.offset < catalog_.hole_limit() && catalog_.has_dropped(frame)) {
            is_all_kept = false;
        } else if (frame.has_plain_body()) {
            contents = fold_contents(contents, checksum(SF_TRY(walk_.reader().bytes(frame.body))));
        }
        const bool is_sound =
            (contents == frame.contents || !is_all_kept || found_.damage.size() > faults) &&
            frame.start == expected_.value_or(frame.start) &&
            (frame.kind != FrameKind::table ||
             decode_table(frame.table, catalog_.format(), frame.start.offset));
        if (!is_sound) {
            report(fmt::format("the frame at byte {} is damaged", to_bytes(frame.start.offset)));
        }
        tally_.add(frame);
        expected_ = frame.end;
        return {};
    }

    /// Checks one block, and returns the checksum that is stored in it.
    Result<std::uint64_t> check_block(std::string_view key, const BlockRef& ref) {
        blocks_.add_from_frame(key, ref);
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
            found_.records += ref.last() + 1 - std::max(ref.first, SF_TRY(floor_of(key)));
        } else {
            report(fmt::format(
                "the block at byte {} is damaged: sequences {} to {} of key {} are lost",
                to_bytes(ref.offset), ref.first, ref.last(), quoted(key)));
        }
        return Parser{stored}.fixed<std::uint64_t>();
    }

    /// Compares the catalog's sums with `sums`, those of the keys that have been used.
    Result<void> check_sums(RowSums sums) {
        // A key may have a policy before it is used, so the policies themselves are counted.
        sums.keys_with_policy = 0;
        SF_TRY(for_each_entry(log_, entry_name(Space::policy), [&](const OwnedEntry& policy) {
            if (is_name(std::string_view{policy.name}.substr(1))) ++sums.keys_with_policy;
            return Result<void>{};
        }));
        if (catalog_.sums().damaged_keys == 0 && sums != catalog_.sums()) {
            report("the totals of the catalog differ from what its keys add up to");
        }
        return {};
    }

    Result<void> check_index(const KeyRow& row) {
        KeyCursor cursor{log_, row.key, {row.floor}};
        for (;; cursor.pop()) {
            const BlockRef* block = SF_TRY(cursor.peek());
            if (block == nullptr || block->frame >= end_) break;
            blocks_.add_from_index(row.key, *block);
        }
        if (const auto run = cursor.damaged_run()) {
            report(fmt::format("the index of key {} is damaged at byte {}; reads scan around it",
                               quoted(row.key), to_bytes(run->begin)));
        }
        return {};
    }

    Log& log_;
    const Catalog& catalog_;
    FrameWalk walk_;
    Offset end_{};
    /// The offset, chain and totals that the next frame must start with. They are unknown after a
    /// hole.
    std::optional<LogEnd> expected_ = LogEnd{};
    EntryTally tally_;
    BlockTally blocks_;
    BlockDecoder decoder_;
    bool has_hole_ = false;
    Verified found_;
};

}  // namespace
}  // namespace detail

Result<Verified> verify(const Store& store, const Progress& progress) {
    const auto log = SF_TRY(SF_TRY(detail::Access::handle(store).live())->snapshot());
    return detail::Verifier{*log}.run(progress);
}

}  // namespace streamfile
