#include "engine/io/disk.hpp"
#include "engine/io/permissions.hpp"
#include "engine/io/range_lock.hpp"
#include "engine/replica/place.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <cstdio>
#include <utility>
#include <vector>

namespace streamfile::detail {
namespace {

namespace fs = std::filesystem;

/// An upload has a name with this start until it is complete. Its writer holds a lock on it.
constexpr std::string_view unfinished_prefix = ".streamfile-upload-";

class FolderUpload final : public Upload {
public:
    FolderUpload(Disk& disk, fs::path temporary) : disk_(disk), temporary_(std::move(temporary)) {}
    FolderUpload(const FolderUpload&) = delete;
    FolderUpload& operator=(const FolderUpload&) = delete;
    // A failure to remove the file is ignored, because the next replicator to start removes it.
    ~FolderUpload() override { static_cast<void>(disk_.remove(temporary_)); }

    Result<void> create(const fs::path& original) {
        file_ = SF_TRY(create_like(temporary_, original, Likeness::no_more_open));
        // Some network file systems have no locks. Nobody then removes what a kill leaves behind.
        static_cast<void>(set_range_lock(file_, one_byte_at(0), F_WRLCK, temporary_));
        return {};
    }

    Result<void> write(Offset offset, std::string_view bytes) override {
        return write_at(file_, offset, bytes, temporary_);
    }

    Result<void> finish(std::string_view path) override {
        if (uninterrupted([&] { return ::fdatasync(file_.get()); }) != 0) {
            return system_failure(errno, "sync", temporary_);
        }
        // Nobody will read the file soon. This is only advice, so a failure is ignored.
        ::posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED);
        const fs::path finished = temporary_.parent_path() / path;
        if (::rename(temporary_.c_str(), finished.c_str()) != 0) {
            return system_failure(errno, "create", finished);
        }
        return disk_.sync_directory_of(finished);
    }

private:
    Disk& disk_;
    fs::path temporary_;
    Descriptor file_;
};

class FolderPlace final : public ReplicaPlace {
public:
    explicit FolderPlace(fs::path root) : root_(std::move(root)) {}

    [[nodiscard]] const std::string& name() const override { return root_.native(); }

    Result<void> list(std::string_view folder, const OnName& visit) override {
        const fs::path path = path_to(folder);
        std::error_code error;
        for (fs::directory_iterator entry{path, error}, end; !error && entry != end;
             entry.increment(error)) {
            const std::uint64_t size_bytes = entry->file_size(error);
            const std::string name = entry->path().filename();
            if (!error) visit(name, size_bytes);
            if (error == std::errc::is_a_directory) visit(name, std::nullopt);
            // What has just been deleted, and what is neither a file nor a folder, is left out.
            if (error == std::errc::is_a_directory || error == std::errc::not_supported ||
                error == std::errc::no_such_file_or_directory) {
                error.clear();
            }
            if (error) break;
        }
        if (!error || error == std::errc::no_such_file_or_directory) return {};
        return system_failure(error.value(), "list", path);
    }

    Result<std::string> read(std::string_view path, std::size_t max_bytes) override {
        const auto file = SF_TRY(disk_->open(path_to(path), {.read_only = true}));
        std::string bytes(max_bytes, '\0');
        bytes.resize(SF_TRY(file->read(Offset{0}, bytes, ReadFrom::anywhere)));
        return bytes;
    }

    Result<void> fetch(std::string_view folder, std::span<const std::string> names,
                       const fs::path& /*scratch*/, const OnFile& visit) override {
        for (std::size_t index = 0; index < names.size(); ++index) {
            SF_TRY(visit(index, path_to(folder) / names[index]));
        }
        return {};
    }

    Result<void> make_folder(std::string_view folder, const fs::path& original) override {
        const Result<void> made = create_folder_like(path_to(folder), original);
        if (!made && made.error().code != ErrorCode::already_exists) return made;
        return made ? disk_->sync_directory_of(path_to(folder)) : Result<void>{};
    }

    Result<std::unique_ptr<Upload>> upload(const fs::path& original) override {
        if (!std::exchange(has_tidied_, true)) SF_TRY(remove_unfinished());
        const std::uint64_t number = SF_TRY(disk_->random());
        auto upload = std::make_unique<FolderUpload>(
            *disk_, root_ / fmt::format("{}{:016x}", unfinished_prefix, number));
        SF_TRY(upload->create(original));
        return upload;
    }

    Result<void> remove(std::string_view folder, std::span<const std::string> names) override {
        for (const std::string& name : names) SF_TRY(disk_->remove(path_to(folder) / name));
        return {};
    }

    Result<void> remove_folder(std::string_view folder) override {
        const fs::path path = path_to(folder);
        SF_TRY(disk_->remove(path / umask_probe_name));
        if (::rmdir(path.c_str()) == 0 || errno == ENOENT || errno == ENOTEMPTY) return {};
        return system_failure(errno, "remove", path);
    }

private:
    [[nodiscard]] fs::path path_to(std::string_view path) const {
        return path.empty() ? root_ : root_ / path;
    }

    /// Removes the uploads of replicators that were killed. One that is empty may be so new that
    /// its writer has yet to lock it, and one that cannot be opened belongs to another user.
    Result<void> remove_unfinished() {
        std::vector<std::string> left;
        SF_TRY(list("", [&](std::string_view name, std::optional<std::uint64_t> size_bytes) {
            if (!name.starts_with(unfinished_prefix) || size_bytes.value_or(0) == 0) return;
            const Descriptor file = Descriptor::open(root_ / name, O_RDWR);
            if (file && set_range_lock(file, one_byte_at(0), F_WRLCK, name).value_or(false)) {
                left.emplace_back(name);
            }
        }));
        return remove("", left);
    }

    fs::path root_;
    std::shared_ptr<Disk> disk_ = system_disk();
    bool has_tidied_ = false;
};

}  // namespace

std::unique_ptr<ReplicaPlace> folder_place(fs::path folder) {
    return std::make_unique<FolderPlace>(std::move(folder));
}

}  // namespace streamfile::detail
