#include "engine/log/recovery.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// Loading a checkpoint costs about as much as reading this many times its size in small frames.
constexpr std::uint64_t table_cost_factor = 6;
/// A table of format 1 does not say whether floors have changed. Loading one therefore costs
/// readers a check of all their keys, and retention its plan.
constexpr std::uint64_t far_in_format_1_bytes = std::uint64_t{128} << 20;

}  // namespace

void Recovery::suppose(const Entry& entry) {
    view_.change([&](Catalog& changed) { changed.change_entry(entry); });
}

void Recovery::apply(const Frame& frame, const RowCache* rows) {
    is_intact_ = false;
    view_.change([&](Catalog& changed) {
        changed.apply(frame);
        if (rows != nullptr && frame.kind == FrameKind::data && changed.partial_key_count() > 0) {
            rows->complete(changed, frame);
        }
    });
    is_intact_ = true;
    mark_ = std::max(mark_, frame.synced);
    confirmed_mark_ = std::max(confirmed_mark_, frame.synced);
    last_frame_ = frame.start.offset;
    last_checksum_ = frame.checksum;
}

void Recovery::set_slot(const Slot& slot) {
    slots_ = {slot, slots_[0]};
    mark_ = std::max(mark_, slot.synced.offset);
    confirmed_mark_ = std::max(confirmed_mark_, slot.synced.offset);
}

Result<std::array<std::optional<Slot>, 2>> Recovery::peek_slots() {
    std::array<char, page_bytes + slot_bytes> bytes;  // NOLINT(*-member-init): read into.
    const std::size_t size = SF_TRY(file_.read(slot_offsets[0], bytes, ReadFrom::anywhere));
    return decode_slots({bytes.data(), size});
}

Result<void> Recovery::read_slots() {
    const auto slots = SF_TRY(peek_slots());
    // What a slot said earlier stays true even if the slot is damaged now. So the slots in memory
    // are not replaced by older ones from the file.
    if (slots[0] && slots[0]->generation >= slots_[0].generation) {
        slots_ = {*slots[0], slots[1].value_or(Slot{})};
    }
    mark_ = std::max(mark_, slot().synced.offset);
    return {};
}

Result<bool> Recovery::has_last_frame() {
    return starts_frame(SF_TRY(reader_.read_prefix(last_frame_)), last_checksum_);
}

Result<void> Recovery::advance() {
    // Check whether another writer has cut off the last frame that was applied. Writers never cut
    // off a synced frame, so the check is needed only if that frame lies at or after
    // `known_synced`. The loss of a synced frame is damage, which the readers that need the frame
    // report.
    const Offset known_synced = confirmed_mark_;
    // The slots are read before the frames, so every frame below their synced mark is already
    // complete.
    SF_TRY(read_slots());
    reader_.forget();
    const bool has_vanished = last_frame_ >= known_synced && !SF_TRY(has_last_frame());
    // Retention and compaction write the slots before they remove frames. So read the slots again,
    // to learn whether it was retention or compaction that removed the vanished frame.
    if (has_vanished) SF_TRY(read_slots());
    if (is_replaced()) return {};
    if (has_vanished) ++losses_.rebuilds;
    if (has_vanished && !vanished_) vanished_ = {last_frame_, known_synced};
    if (has_vanished || !is_intact_) {
        view_.hide();
        view_.change([](Catalog& changed) { changed = Catalog{changed.format()}; });
        mark_ = slot().synced.offset;
        last_frame_ = unloadable_ = {};
        is_intact_ = true;
    }
    confirmed_mark_ = mark_;
    SF_TRY(skip_ahead());
    SF_TRY(apply_frames());
    if (const auto gone = std::exchange(vanished_, std::nullopt);
        gone && gone->frame >= catalog().hole_limit() && !is_replaced()) {
        ++losses_.rewinds;
        losses_.rewound_to = gone->known_synced;
    }
    return {};
}

Result<void> Recovery::skip_ahead() {
    const Offset end = catalog().end().offset;
    const Offset far =
        end + (catalog().format() == Format::one ? far_in_format_1_bytes
                                                 : table_cost_factor * catalog().table_bytes());
    if (suggested_ && suggested_->offset > std::max(far, slot().checkpoint) &&
        suggested_->offset < Offset{max_number} &&
        starts_frame(SF_TRY(reader_.read_prefix(suggested_->offset)), suggested_->checksum) &&
        SF_TRY(load_checkpoint(suggested_->offset))) {
        return {};
    }
    if (end == first_frame_offset || slot().checkpoint > far) SF_TRY(load_newer_checkpoint());
    return {};
}

Result<void> Recovery::follow() {
    SF_TRY(advance());
    // A hole that retention punched after the slots were read looks like the end of the log. But
    // before it punches, retention writes slots whose synced mark lies past the hole. So read the
    // slots again, and go on if the mark is beyond the catalog's end.
    const std::optional<Slot> newest = SF_TRY(peek_slots())[0];
    return newest && newest->synced.offset > catalog().end().offset ? advance() : Result<void>{};
}

Result<Verdict> Recovery::examine(bool was_reread) {
    const LogEnd& end = catalog().end();
    const ReadFrom from = was_reread ? ReadFrom::device : ReadFrom::anywhere;
    Evidence evidence{Finding::bad_header, end.offset < mark_, was_reread};
    if (SF_TRY(reader_.read_header(end.offset, from)) && reader_.frame().start == end) {
        const bool is_whole = evidence.was_synced || SF_TRY(reader_.check_body());
        evidence.finding = is_whole ? Finding::whole : Finding::bad_body;
    }
    return judge(evidence);
}

Result<void> Recovery::apply_frames() {
    while (!is_replaced()) {
        Verdict verdict = SF_TRY(examine(false));
        if (verdict == Verdict::reread) verdict = SF_TRY(examine(true));
        if (verdict == Verdict::torn_tail) return {};
        if (verdict == Verdict::damage) {
            SF_TRY(pass_damage());
            continue;
        }
        const Offset at = catalog().end().offset;
        // Other threads must not see a part of a wide commit.
        const bool is_gate = reader_.frame().is_gate();
        if (is_gate) view_.hide();
        apply(reader_.frame());
        // What was read ahead may be from before the frames behind the gate were written.
        if (is_gate) reader_.forget();
        // If the frame just applied completes a checkpoint, and this catalog has met damage, the
        // catalog may differ from that of the checkpoint's writer. Later frames build on the
        // writer's catalog, so load the checkpoint in place of this one.
        if (catalog().checkpoint().frame == at && catalog().has_met_damage()) {
            SF_TRY(load_checkpoint(at));
        }
    }
    return {};
}

void Recovery::skip_hole(const LogEnd& to) {
    // Which keys have lost records in the hole is not known until the later frames, or a
    // checkpoint, have been read. So the catalog is hidden from readers until then.
    view_.hide();
    view_.change([&](Catalog& changed) { changed.skip_hole(to); });
}

Result<void> Recovery::pass_damage() {
    if (SF_TRY(load_newer_checkpoint())) return {};
    // No checkpoint past the unreadable bytes could be loaded. But those bytes need not be damage:
    // since the slots were read, retention may have freed both them and the checkpoints. So read
    // the slots again. If they now name another checkpoint, or say that compaction has replaced the
    // file, return and let the caller look again.
    const Offset tried = slot().checkpoint;
    SF_TRY(read_slots());
    if (slot().checkpoint != tried || is_replaced()) return {};
    const Offset at = catalog().end().offset;
    const bool slot_is_ahead = at < slot().synced.offset;
    const Offset limit = slot_is_ahead ? slot().synced.offset : Offset{max_number};
    // Short frames after the synced mark cannot be read if the damage is in their page. They are
    // then part of the hole, and no torn tail.
    const bool takes_short_frames = slot_is_ahead && page_floor(limit) <= at &&
                                    short_header_bound(SF_TRY(reader_.read_prefix(limit)));
    if (SF_TRY(reader_.find_header({at + 1, takes_short_frames ? Offset{max_number} : limit}))) {
        skip_hole(reader_.frame().start);
    } else if (slot_is_ahead) {
        skip_hole(slot().synced);
    } else {
        // The bytes at `at` counted as damage because they lie below the synced mark. But no slot
        // says that they were synced, and no frame follows them, so the mark came from a frame that
        // is no longer in the file. Lowering the mark makes them count as a torn tail.
        mark_ = at;
        confirmed_mark_ = std::min(confirmed_mark_, at);
    }
    return {};
}

Result<bool> Recovery::load_newer_checkpoint() {
    for (const Slot& candidate : slots_) {
        if (candidate.checkpoint >= catalog().end().offset && candidate.checkpoint > unloadable_ &&
            SF_TRY(load_checkpoint(candidate.checkpoint))) {
            return true;
        }
    }
    unloadable_ = slot().checkpoint;
    return false;
}

Result<bool> Recovery::load_checkpoint(Offset last) {
    const Frame& frame = reader_.frame();
    std::vector<Offset> chain;
    for (Offset at = last; at != Offset{0};) {
        if (!SF_TRY(reader_.read_header(at)) || frame.kind != FrameKind::table) return false;
        const auto head = decode_table_head(frame.table, catalog().format(), at);
        if (!head) return false;
        chain.push_back(std::exchange(at, head->parent));
    }
    Catalog loaded{catalog().format()};
    for (; !chain.empty(); chain.pop_back()) {
        if (!SF_TRY(reader_.read_header(chain.back())) || !loaded.load(frame)) return false;
    }
    if (loaded.checkpoint().frame != last) return false;
    // The checkpoint may lie within a wide commit.
    view_.hide();
    // After damage, it may list blocks that readers have passed over as part of a hole. Counting a
    // rebuild makes the readers list their blocks again.
    if (catalog().has_met_damage()) ++losses_.rebuilds;
    view_.change([&](Catalog& changed) { changed = std::move(loaded); });
    last_frame_ = last;
    last_checksum_ = frame.checksum;
    return true;
}

Result<bool> Recovery::ends_at_nonzero_bytes() {
    const Offset end = catalog().end().offset;
    return SF_TRY(reader_.end_of_nonzero({end, end + frame_prefix_bytes})) > end;
}

Result<std::uint64_t> Recovery::advance_thoroughly() {
    SF_TRY(advance());
    // A live writer may add frames for ever, so the search ends where the file does now.
    const Offset size = SF_TRY(file_.size()).end;
    while (catalog().end().offset < size && !is_replaced()) {
        const Offset end = catalog().end().offset;
        const Offset tail_end = SF_TRY(reader_.end_of_nonzero({end, size}));
        for (Offset at = end + 1; mark_ <= end && SF_TRY(reader_.find_header({at, tail_end}));) {
            mark_ = std::max(mark_, reader_.frame().synced);
            at = reader_.frame().end.offset;
        }
        if (mark_ <= end) return tail_end - end;
        // A frame further on in the file says that the bytes at `end` were synced, so they are no
        // torn tail. Either they are damage, or another writer has replaced frames that are in the
        // catalog. `advance` handles both.
        SF_TRY(advance());
        if (catalog().end().offset == end) return tail_end - end;
    }
    return 0;
}

Result<std::uint64_t> Recovery::find_torn_tail() {
    const std::uint64_t tail_bytes = SF_TRY(advance_thoroughly());
    if (tail_bytes == 0 || SF_TRY(file_.is_locked())) return 0;
    // A writer may have finished its frame and released the lock since the search. So read on, and
    // report a torn tail only if no new frame has appeared.
    const Offset end = catalog().end().offset;
    SF_TRY(advance());
    return catalog().end().offset == end ? tail_bytes : 0;
}

Result<std::optional<Offset>> Recovery::find_frame_missing_on_device(Offset end) {
    reader_.forget();
    // Each frame on the device must be whole and must continue the chain. Being whole is not
    // enough: a writer that does not yet know of a failed sync may have overwritten a lost frame
    // with one of the same size, and the old frame after it is then whole but not part of the log.
    // The chain is not checked for the first frame, at `mark_`, since a writer cuts off leftover
    // frames before it moves the synced mark.
    // A hole may reach past the mark, if it has taken short frames.
    const auto first = [&] {
        return catalog().holes().empty() ? mark_ : std::max(mark_, catalog().holes().back().end);
    };
    LogEnd previous_end;
    for (Offset at = first(); at < end;) {
        if (SF_TRY(reader_.read_header(at, ReadFrom::device)) &&
            (at == first() || reader_.frame().start == previous_end) &&
            SF_TRY(reader_.check_body(ReadFrom::device))) {
            previous_end = reader_.frame().end;
            at = previous_end.offset;
            continue;
        }
        // The frame may be unreadable only because another handle has meanwhile synced it and then
        // freed it. In that case the slots now hold a synced mark past the frame.
        SF_TRY(read_slots());
        if (at >= mark_) return at;
        at = first();
    }
    return std::nullopt;
}

}  // namespace streamfile::detail
