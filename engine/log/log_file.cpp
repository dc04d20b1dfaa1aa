#include "engine/log/log_file.hpp"

#include "engine/io/polling.hpp"
#include "format/errors/try.hpp"

#include <functional>

namespace streamfile::detail {
namespace {

Result<std::shared_ptr<File>> open_or_create(const std::filesystem::path& path,
                                             const StoreOptions& options,
                                             const Environment& environment) {
    Disk& disk = *environment.disk;
    auto file = disk.open(path, options);
    if (file || file.error().code != ErrorCode::not_found || options.read_only ||
        options.must_exist) {
        return file;
    }
    FileHeader header = SF_TRY(new_header(disk));
    header.format = environment.tuning.format;
    const Result<void> created = disk.create(path, encode_preamble(header));
    // `already_exists` means that another handle has just created the file, so open that one.
    if (!created && created.error().code != ErrorCode::already_exists) {
        return tl::unexpected(created.error());
    }
    return disk.open(path, options);
}

Result<FileHeader> read_header(File& file, const std::filesystem::path& path,
                               const StoreOptions& options) {
    std::string bytes(to_bytes(first_frame_offset), '\0');
    bytes.resize(SF_TRY(file.read(Offset{0}, bytes, ReadFrom::anywhere)));
    const Result<FileHeader> header = decode_preamble(bytes);
    if (!header) return fail(header.error().code, "{} {}", path.native(), header.error().message);
    if (header->optional_features != 0 && !options.read_only) {
        return fail(ErrorCode::newer_format,
                    "{} is in a newer format: writing to it needs features {:#x}; upgrade "
                    "streamfile, or open it read-only",
                    path.native(), header->optional_features);
    }
    if (bytes.size() < to_bytes(slot_offsets[0]) + slot_bytes) {
        return fail(ErrorCode::damaged,
                    "{} is truncated: it ends after {} bytes, before any record", path.native(),
                    bytes.size());
    }
    return *header;
}

}  // namespace

Result<FileHeader> new_header(Disk& disk) {
    FileHeader header;
    header.id[0] = SF_TRY(disk.random());
    header.id[1] = SF_TRY(disk.random());
    header.salt = SF_TRY(disk.random());
    return header;
}

Result<LogFile> open_log_file(const std::filesystem::path& path, const StoreOptions& options,
                              const Environment& environment) {
    std::shared_ptr<File> file = SF_TRY(open_or_create(path, options, environment));
    const FileHeader header = SF_TRY(read_header(*file, path, options));
    // The last commit of a killed process may still be on its way to the device. A program that
    // restarts and goes on from what it reads must see that commit, or it would make it again. If
    // the wait times out, the file opens without that commit, so that it can at least be read.
    SF_TRY(poll_for(*environment.clock, options.lock_timeout,
                    [&] { return file->has_orphaned_writes().map(std::logical_not{}); }));
    const Offset size = SF_TRY(file->size()).end;
    return LogFile{path, std::move(file), header, size};
}

Result<FileHeader> header_at(const std::filesystem::path& path, Disk& disk) {
    const StoreOptions options{.read_only = true};
    return read_header(*SF_TRY(disk.open(path, options)), path, options);
}

}  // namespace streamfile::detail
