#include "engine/copy/copier.hpp"

#include "engine/diagnostics/progress.hpp"
#include "engine/log/catalog_scan.hpp"
#include "engine/log/lookup.hpp"
#include "engine/write/checkpoint.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {

std::filesystem::path temporary_path(const std::filesystem::path& path) {
    return path.native() + ".streamfile-tmp";
}

Result<void> check_copy_path(Disk& disk, const std::filesystem::path& path,
                             const std::filesystem::path& original) {
    if (!path.has_filename()) {
        return fail(ErrorCode::invalid_argument, "{} is not the name of a file",
                    quoted(path.native()));
    }
    if (disk.locate(path)) {
        return fail(ErrorCode::already_exists, "{} already exists; choose a new name for the copy",
                    path.native());
    }
    if (disk.locate(temporary_path(path)) == original) {
        return fail(ErrorCode::invalid_argument,
                    "{} would first be written as {}, which is the original; choose another name",
                    path.native(), temporary_path(path).native());
    }
    return {};
}

Copier::OnProgress Copier::reporting_to(Progress progress) {
    return [progress = std::move(progress)](std::uint64_t done_bytes, std::uint64_t total_bytes) {
        if (progress) progress(done_bytes, total_bytes);
        return Result<void>{};
    };
}

Copier::Copier(const LiveLog& live, std::shared_ptr<Log> source, Job job)
    : live_(live),
      source_(std::move(source)),
      job_(std::move(job)),
      temporary_(temporary_path(job_.path)) {}

Copier::~Copier() {
    // A failure to remove the temporary file is ignored, because the next copy to the same path
    // removes it.
    if (has_temporary_file()) static_cast<void>(live_.disk().remove(temporary_));
}

bool Copier::has_temporary_file() const {
    return copy_ && header_at(temporary_, live_.disk()) == copy_->header();
}

Result<void> Copier::create() {
    SF_ASSERT(copy_ == nullptr);
    Disk& disk = live_.disk();
    FileHeader header = source_->header();
    header.format = job_.format.value_or(header.format);
    header.salt = SF_TRY(disk.random());
    SF_TRY(disk.remove(temporary_));
    auto file = SF_TRY(disk.create_copy(temporary_, live_.location(), job_.role));
    if (Result<void> written = file->write(Offset{0}, encode_preamble(header)); !written) {
        SF_TRY(disk.remove(temporary_));
        return written;
    }
    copy_ =
        std::make_shared<Log>(LogFile{temporary_, std::move(file), header}, live_.environment());
    SF_TRY(copy_->begin_writing(false));
    return appender_.restart(copy_);
}

Result<void> Copier::add_new_keys() {
    const auto add = [&](const KeyRow& row) -> Result<void> {
        if (row.is_lost) return key_is_lost(*source_, row.key);
        if (places_.find(row.key) != nullptr) return {};
        places_.add({row.key, Place{row.floor}});
        if (row.floor == 1) return {};
        return packer_.add_entry(entry_name(Space::floor, row.key),
                                 encode_floor_change({row.floor, {}}));
    };
    const std::vector<Error> lost_pages = SF_TRY(for_each_key(*source_, add));
    return lost_pages.empty() ? Result<void>{} : tl::unexpected(lost_pages.front());
}

Result<std::uint64_t> Copier::copy_blocks(const OnProgress& on_progress) {
    SF_ASSERT(copy_ != nullptr);
    SF_TRY(complete_keys(*source_));
    const Doubt& doubt = source_->own_catalog().doubt();
    if (job_.repaired == nullptr && (doubt.sequences > 0 || doubt.entries > 0)) {
        return fail(ErrorCode::damaged, "{} is damaged or truncated; repair it",
                    live_.path().native());
    }
    SF_TRY(add_new_keys());
    const std::uint64_t before_bytes = copied_bytes_;
    const std::uint64_t total_bytes = source_->own_catalog().sums().stored_bytes;
    ReadAhead blocks{make_index_source(*source_, places_)};
    for (; const auto block = SF_TRY(blocks.peek()); blocks.pop()) {
        SF_TRY(copy(*block));
        if (copied_bytes_ - reported_bytes_ < progress_step_bytes) continue;
        reported_bytes_ = copied_bytes_;
        SF_TRY(on_progress(std::min(copied_bytes_, total_bytes), total_bytes));
    }
    SF_TRY(packer_.flush());
    SF_TRY(copy_->sync());
    return copied_bytes_ - before_bytes;
}

Result<void> Copier::copy(const ReadAhead::Block& block) {
    const BlockRef& ref = block.wanted.ref;
    auto& [key, place] = *block.wanted.key;
    if (ref.first > place.next) SF_TRY(lose(*block.wanted.key, ref.first - 1));
    if (ref.is_written_off()) return write_off(*block.wanted.key, ref.last());
    if (ref.is_gap()) return lose(*block.wanted.key, ref.last());

    std::string_view stored = block.stored;
    std::optional<std::uint64_t> checksum = check_block(key, ref, stored);
    if (!checksum) {
        stored = SF_TRY(reread(source_->file(), ref, reread_));
        checksum = check_block(key, ref, stored);
    }
    if (!checksum) return lose(*block.wanted.key, ref.last());
    if (job_.repaired != nullptr) job_.repaired->saved_records += ref.last() + 1 - place.next;
    place.next = ref.last() + 1;
    Holdings share;
    share.add(key, ref);
    copied_bytes_ += share.stored_bytes;
    return packer_.add_block(key, ref, stored, *checksum);
}

Result<void> Copier::write_off(KeyPlace& key, Sequence last) {
    const Sequence first = std::exchange(key.place.next, last + 1);
    return packer_.add_block(
        key.name, {.first = first, .count = last + 1 - first, .latest = Timestamp::min()}, {}, 0);
}

Result<void> Copier::lose(KeyPlace& key, Sequence last) {
    const Sequence first = key.place.next;
    if (job_.repaired == nullptr) {
        return fail(ErrorCode::damaged,
                    "{} is damaged: sequences {} to {} of key {} are lost; repair it",
                    live_.path().native(), first, last, quoted(key.name));
    }
    job_.repaired->lost.push_back({key.name, first, last});
    return write_off(key, last);
}

Result<void> Copier::write_off_doubt() {
    SF_ASSERT(job_.repaired != nullptr);
    const Catalog& catalog = source_->own_catalog();
    job_.repaired->unplaced_records = catalog.doubt().sequences;
    job_.repaired->lost_state_changes = catalog.doubt().entries;
    // The catalog may not list a key whose records were all lost to damage, yet subscriptions may
    // still refer to that key's sequences. The key's name may survive in a pin, or in the entry
    // that exempts a dead-letter key from retention. Add the keys that those entries name to
    // `places_`, so that the next loop writes off the sequences that they may have lost.
    for (const Space space : {Space::pin, Space::exempt}) {
        SF_TRY(for_each_entry(*source_, entry_name(space), [&](const OwnedEntry& entry) {
            const std::string key = entry.name.substr(1, entry.name.find('/') - 1);
            if (is_name(key)) find_or_add(places_, key);
            return Result<void>{};
        }));
    }
    for (auto& key : places_) {
        const std::uint64_t doubted =
            catalog.doubted_sequences(SF_TRY(find_key(*source_, key.name)));
        if (doubted == 0) continue;
        const Sequence last = key.place.next + doubted - 1;
        job_.repaired->perhaps_lost.push_back({key.name, key.place.next, last});
        SF_TRY(write_off(key, last));
    }
    return {};
}

Result<void> Copier::finish() {
    SF_ASSERT(copy_ != nullptr);
    if (job_.repaired != nullptr) SF_TRY(write_off_doubt());
    SF_TRY(for_each_entry(*source_, {}, [&](const OwnedEntry& entry) {
        if (entry.name == hole_limit_name) return Result<void>{};
        return packer_.add_entry(entry.name, entry.value);
    }));
    SF_TRY(packer_.flush());
    SF_TRY(write_checkpoint(appender_, Coverage::closing));
    SF_TRY(appender_.trim());
    SF_TRY(copy_->sync());
    SF_TRY(copy_->write_replacement(job_.role == CopyRole::successor ? Replacement::pending
                                                                     : Replacement::none));
    return copy_->sync();
}

Result<void> Copier::install() {
    if (!has_temporary_file()) {
        return fail(ErrorCode::conflict, "someone else has taken {} away", temporary_.native());
    }
    SF_TRY(live_.disk().rename(temporary_, job_.path, job_.role));
    return live_.disk().sync_directory_of(job_.path);
}

}  // namespace streamfile::detail
