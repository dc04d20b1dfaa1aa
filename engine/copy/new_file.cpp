#include "engine/copy/new_file.hpp"

#include "engine/log/catalog_scan.hpp"
#include "engine/log/lookup.hpp"
#include "engine/write/checkpoint.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/file/timeline.hpp"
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

NewFile::NewFile(Environment environment, std::filesystem::path path, CopyRole role)
    : environment_(std::move(environment)),
      path_(std::move(path)),
      temporary_(temporary_path(path_)),
      role_(role) {}

NewFile::~NewFile() {
    // A failure to remove the temporary file is ignored, because the next copy to the same path
    // removes it.
    if (has_temporary_file()) static_cast<void>(environment_.disk->remove(temporary_));
}

bool NewFile::has_temporary_file() const {
    return log_ && header_at(temporary_, *environment_.disk) == log_->header();
}

Result<void> NewFile::create(const FileHeader& header, const std::filesystem::path& original) {
    SF_ASSERT(log_ == nullptr);
    Disk& disk = *environment_.disk;
    SF_TRY(disk.remove(temporary_));
    auto file = SF_TRY(disk.create_copy(temporary_, original, role_));
    if (Result<void> written = file->write(Offset{0}, encode_preamble(header)); !written) {
        SF_TRY(disk.remove(temporary_));
        return written;
    }
    log_ = std::make_shared<Log>(LogFile{temporary_, std::move(file), header}, environment_);
    return {};
}

Result<void> NewFile::begin_writing() {
    SF_TRY(log_->begin_writing(false));
    return appender_.restart(log_);
}

Result<void> NewFile::finish() {
    SF_TRY(packer_.flush());
    SF_TRY(write_checkpoint(appender_, Coverage::closing));
    SF_TRY(appender_.trim());
    SF_TRY(log_->sync());
    SF_TRY(log_->write_replacement(role_ == CopyRole::successor ? Replacement::pending
                                                                : Replacement::none));
    return log_->sync();
}

Result<void> NewFile::install() {
    if (!has_temporary_file()) {
        return fail(ErrorCode::conflict, "someone else has taken {} away", temporary_.native());
    }
    SF_TRY(environment_.disk->rename(temporary_, path_, role_));
    return environment_.disk->sync_directory_of(path_);
}

Result<void> end_timeline(Log& source, const FileId& ended, FramePacker& restored) {
    std::string timelines = SF_TRY(find_entry(source, timelines_name)).value_or("");
    const std::uint64_t index = timeline_count(timelines);
    KeyScan keys{source, {}};
    while (const KeyRow* row = SF_TRY(keys.next())) {
        if (row->is_lost) return key_is_lost(source, row->key);
        if (!row->was_used()) continue;
        std::string name = entry_name(Space::timeline, row->key);
        std::string ends = index > 0 ? SF_TRY(find_entry(source, name)).value_or("") : "";
        if (add_timeline_end(ends, index, row->next)) {
            SF_TRY(restored.add_entry(std::move(name), std::move(ends)));
        }
    }
    add_timeline(timelines, ended, source.clock().wall());
    return restored.add_entry(std::string{timelines_name}, std::move(timelines));
}

}  // namespace streamfile::detail
