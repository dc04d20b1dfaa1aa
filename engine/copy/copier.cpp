#include "engine/copy/copier.hpp"

#include "engine/diagnostics/progress.hpp"
#include "engine/log/catalog_scan.hpp"
#include "engine/log/lookup.hpp"
#include "engine/threads/interruption.hpp"
#include "engine/write/checkpoint.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/file/value.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

tl::unexpected<Error> is_damaged(const std::filesystem::path& path) {
    return fail(ErrorCode::damaged, "{} is damaged or truncated; repair it", path.native());
}

/// Describes a lost page that held this name and no other.
LostPage page_of_only(const std::string& name) {
    std::string before = name + '\xFF';
    --before[name.size() - 1];
    return {{}, before, name, {}};
}

}  // namespace

Copier::OnProgress Copier::reporting_to(Progress progress) {
    return [progress = std::move(progress)](std::uint64_t done_bytes, std::uint64_t total_bytes) {
        if (progress) progress(done_bytes, total_bytes);
        return check_interruption();
    };
}

Copier::Copier(const LiveLog& live, std::shared_ptr<Log> source, Job job)
    : live_(live),
      source_(std::move(source)),
      job_(std::move(job)),
      copy_(live.environment(), job_.path, job_.role) {}

Result<void> Copier::create() {
    Disk& disk = live_.disk();
    FileHeader header = source_->header();
    // The copy would claim the feature, without keeping to its rules.
    if (header.optional_features != 0) {
        return fail(ErrorCode::newer_format,
                    "{} uses a feature that this streamfile cannot copy; upgrade streamfile",
                    source_->path().native());
    }
    header.format = job_.format.value_or(header.format);
    header.salt = SF_TRY(disk.random());
    if (job_.starts_timeline) header.id = SF_TRY(new_header(disk)).id;
    SF_TRY(copy_.create(header, live_.location()));
    return copy_.begin_writing();
}

Result<void> Copier::for_each_row(const std::function<Result<void>(const KeyRow&)>& visit) {
    // Damage may also have hidden the newest blocks, and their sequences, from the catalog.
    const Catalog& catalog = source_->own_catalog();
    const Sequence bound =
        std::min(catalog.blocks().greatest_next + catalog.doubt().sequences, max_number);
    lost_rows_.clear();
    for (KeyScan keys{*source_, {}};;) {
        const Result<KeyRow*> row = keys.next();
        if (!row && row.error().code == ErrorCode::damaged && job_.repaired != nullptr) {
            add_lost_rows(lost_rows_, keys.lost_page(), bound);
        } else if (SF_TRY(row) == nullptr) {
            return {};
        } else if (!(*row)->is_lost) {
            if ((*row)->was_used()) SF_TRY(visit(**row));
        } else if (job_.repaired == nullptr) {
            return key_is_lost(*source_, (*row)->key);
        } else {
            add_lost_rows(lost_rows_, page_of_only(entry_name(Space::row, (*row)->key)), bound);
        }
    }
}

Result<void> Copier::report_progress(const OnProgress& on_progress) {
    if (blocks_.copied_bytes() - reported_bytes_ < progress_step_bytes) return {};
    reported_bytes_ = blocks_.copied_bytes();
    const std::uint64_t total_bytes = source_->own_catalog().sums().stored_bytes;
    return on_progress(std::min(reported_bytes_, total_bytes), total_bytes);
}

Result<void> Copier::copy_blocks(FrameReader& reader) {
    // The gaps between landmarks grow with the copy, so that there are never very many.
    const Offset last = landmarks_.empty() ? Offset{} : landmarks_.rbegin()->second;
    if (copy_.appender().end() - last > to_bytes(last) / 4096) {
        landmarks_.emplace(reader.frame().start.offset, copy_.appender().end());
    }
    return blocks_.copy_frame(reader);
}

Result<void> Copier::copy_retention_progress() {
    const RetentionProgress progress = decode_progress(
        source_->own_catalog().entry_in_memory(retention_progress_name).value_or(""));
    const auto after = landmarks_.upper_bound(progress.frame);
    if (progress.frame == first_frame_offset || after == landmarks_.begin()) return {};
    return packer_.add_entry(std::string{retention_progress_name},
                             encode_progress({std::prev(after)->second, progress.is_shrinking}));
}

Result<void> Copier::copy_snapshot(const OnProgress& on_progress) {
    SF_TRY(complete_keys(*source_));
    const Doubt& doubt = source_->own_catalog().doubt();
    if (job_.repaired == nullptr && (doubt.sequences > 0 || doubt.entries > 0)) {
        return is_damaged(live_.path());
    }
    // With the floors in place, the copy lacks exactly the blocks that are kept.
    SF_TRY(for_each_row([&](const KeyRow& row) {
        if (row.floor == 1) return Result<void>{};
        return packer_.add_entry(entry_name(Space::floor, row.key),
                                 encode_floor_change({row.floor, {}, row.is_removed}));
    }));
    SF_TRY(packer_.flush());

    copied_end_ = source_->end();
    FrameWalk walk{source_->file(), source_->header().salt, first_frame_offset};
    for (FrameWalk::Step step{}; (step = SF_TRY(walk.next(copied_end_))) != FrameWalk::Step::end;) {
        if (step == FrameWalk::Step::frame) SF_TRY(copy_blocks(walk.reader()));
        SF_TRY(report_progress(on_progress));
    }
    SF_TRY(for_each_row([&](const KeyRow& row) { return blocks_.fill_up(row.key, row.next); }));
    if (job_.repaired != nullptr) SF_TRY(write_off_doubt());
    SF_TRY(copy_entries());
    if (!job_.starts_timeline) return {};
    return end_timeline(*source_, source_->header().id, packer_);
}

Result<void> Copier::copy_entries() {
    const Timestamp now = live_.clock().wall();
    for (EntryScan entries{*source_, {}};;) {
        const Result<OwnedEntry*> entry = entries.next();
        if (!entry && entry.error().code == ErrorCode::damaged && job_.repaired != nullptr) {
            // How many entries the page held is not known, so it counts as one.
            ++job_.repaired->lost_state_changes;
        } else if (SF_TRY(entry) == nullptr) {
            break;
        } else if (auto& [name, value] = **entry; name == lost_rows_name) {
            lost_rows_ += value;
        } else if (!is_physical(name) && unless_expired({name, value}, now)) {
            SF_TRY(packer_.add_entry(std::move(name), std::move(value)));
        }
    }
    return lost_rows_.empty() ? Result<void>{}
                              : packer_.add_entry(std::string{lost_rows_name}, lost_rows_);
}

Result<std::uint64_t> Copier::bytes_behind() {
    SF_TRY(source_->catch_up());
    if (source_->rewinds() == 0) return excess(to_bytes(source_->end()), to_bytes(copied_end_));
    return fail(ErrorCode::conflict, "{} has lost its unsynced end while it was copied",
                live_.path().native());
}

Result<void> Copier::copy_newer(Instant deadline, const OnProgress& on_progress) {
    FrameWalk walk{source_->file(), source_->header().salt, copied_end_};
    do {
        const FrameWalk::Step step = SF_TRY(walk.next(source_->end()));
        if (step == FrameWalk::Step::end) break;
        if (step == FrameWalk::Step::hole) {
            SF_TRY(bytes_behind());
            return is_damaged(live_.path());
        }
        if (walk.frame().kind == FrameKind::data) {
            for (const Entry& entry : walk.frame().entries) SF_TRY(copy_newer_entry(entry));
            SF_TRY(copy_blocks(walk.reader()));
        }
        copied_end_ = walk.extent().end;
        SF_TRY(report_progress(on_progress));
    } while (live_.clock().now() < deadline);
    return {};
}

Result<void> Copier::copy_newer_entry(const Entry& entry) {
    if (is_physical(entry.name)) return {};
    std::optional<std::string> value{entry.value};
    std::optional<FloorChange> change = decode_floor_change(entry.value.value_or(""));
    if (is_in(Space::floor, entry.name) && change) {
        // The copy may have only the end of the key's oldest block, and so hold less than the
        // source. Its blocks are written first, so that its row counts them.
        SF_TRY(packer_.flush_blocks());
        const std::uint64_t held_bytes =
            SF_TRY(find_key(copy_.log(), entry.name.substr(1))).held.stored_bytes;
        change->left.stored_bytes = std::min(change->left.stored_bytes, held_bytes);
        value = encode_floor_change(*change);
    }
    return packer_.add_entry(std::string{entry.name}, std::move(value));
}

Result<void> Copier::prepare_finish() {
    SF_TRY(packer_.flush());
    SF_TRY(spill_early(copy_.appender()));
    return copy_.log().sync();
}

Result<void> Copier::write_off_doubt() {
    SF_ASSERT(job_.repaired != nullptr);
    const Catalog& catalog = source_->own_catalog();
    job_.repaired->unplaced_records = catalog.doubt().sequences;
    job_.repaired->lost_state_changes = catalog.doubt().entries;
    if (catalog.doubt().sequences == 0) return {};
    const auto write_off = [&](const KeyRow& row) -> Result<void> {
        const std::uint64_t doubted = catalog.doubted_sequences(row);
        if (doubted == 0 || SF_TRY(packer_.next_sequence(row.key)) > row.next) return {};
        job_.repaired->perhaps_lost.push_back(SF_TRY(blocks_.write_off(row.key, doubted)));
        return {};
    };
    SF_TRY(for_each_row(write_off));
    // The catalog may not list a key whose records were all lost to damage, yet subscriptions may
    // still refer to that key's sequences. The key's name may survive in a pin, or in the entry
    // that exempts a dead-letter key from retention.
    for (const Space space : {Space::pin, Space::pattern_pin, Space::exempt}) {
        for (EntryScan entries{*source_, entry_name(space)};;) {
            const Result<OwnedEntry*> entry = entries.next();
            // `copy_entries` reports the damaged pages.
            if (!entry && entry.error().code == ErrorCode::damaged) continue;
            if (SF_TRY(entry) == nullptr) break;
            const std::string& name = (*entry)->name;
            const std::string key = space == Space::pattern_pin
                                        ? name.substr(name.find('/') + 1)
                                        : name.substr(1, name.find('/') - 1);
            if (is_name(key)) SF_TRY(write_off(SF_TRY(find_key(*source_, key))));
        }
    }
    return {};
}

Result<void> Copier::finish() {
    if (job_.role == CopyRole::successor) SF_TRY(copy_retention_progress());
    return copy_.finish();
}

Copier::Job restoring_to(const std::filesystem::path& path) {
    return {.path = path, .format = newest_format, .starts_timeline = true};
}

Result<void> write_copy(const LiveLog& live, const Copier::Job& job, const Progress& progress) {
    SF_TRY(check_copy_path(live.disk(), job.path, live.location()));
    const std::shared_ptr<Log> source = SF_TRY(live.snapshot());
    // If a power cut took records of the backup from the original, their ids would be given out
    // again.
    if (job.repaired == nullptr) SF_TRY(source->sync_through(source->end()));
    Copier copier{live, source, job};
    SF_TRY(copier.create());
    SF_TRY(copier.copy_snapshot(Copier::reporting_to(progress)));
    SF_TRY(copier.finish());
    return copier.install();
}

}  // namespace streamfile::detail
