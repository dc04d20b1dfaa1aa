#include "engine/log/path_check.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

tl::unexpected<Error> file_is_gone(const std::filesystem::path& path, PathState state) {
    std::string_view how = "overwritten";
    if (state == PathState::deleted) how = "deleted";
    if (state == PathState::replaced) how = "replaced by another file";
    return fail(ErrorCode::not_found, "{} was {} while it was open", path.native(), how);
}

PathCheck::PathCheck(std::filesystem::path given, std::filesystem::path absolute,
                     std::shared_ptr<Monitor> monitor)
    : given_(std::move(given)), absolute_(std::move(absolute)), monitor_(std::move(monitor)) {}

Result<void> PathCheck::run(File& file, const FileHeader& header, const Slot& known) {
    const PathState state = SF_TRY(file.state_of(absolute_));
    std::array<char, to_bytes(slot_offsets[1]) + slot_bytes> buffer;  // NOLINT(*-member-init)
    const std::string_view preamble{buffer.data(),
                                    SF_TRY(file.read(Offset{0}, buffer, ReadFrom::anywhere))};
    const auto [newest, older] =
        decode_slots(preamble.substr(std::min(page_bytes, preamble.size())));
    if (state == PathState::deleted || state == PathState::replaced) {
        // The file is not lost if it was compaction that replaced it. The slots show that, because
        // compaction sets their `replacement` before it renames the successor over the file.
        if (newest && newest->replacement != Replacement::none) return {};
        return file_is_gone(given_, state);
    }
    // Detect a file that was overwritten in place. If another file was copied over it, the header
    // differs. If an older copy of the same file was, the newest slot has a lower generation than
    // `known`. The generations are compared only if both slots are readable, since an unreadable
    // slot may be the newer one.
    if (decode_preamble(preamble) != header ||
        (newest && older && newest->generation < known.generation)) {
        return file_is_gone(given_, state);
    }
    if (state == PathState::renamed && !has_reported_rename_.exchange(true)) {
        monitor_->report(LogLevel::warning,
                         fmt::format("{} was renamed or moved while it was open; it stays in use "
                                     "until another file is put at that path",
                                     given_.native()));
    }
    return {};
}

}  // namespace streamfile::detail
