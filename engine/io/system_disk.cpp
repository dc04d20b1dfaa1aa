#include "engine/io/disk.hpp"
#include "engine/io/lock_file.hpp"
#include "engine/io/permissions.hpp"
#include "engine/io/system_file.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <cstdio>

namespace streamfile::detail {
namespace {

namespace fs = std::filesystem;

using Identity = std::pair<dev_t, ino_t>;

Result<Identity> identify(const Descriptor& descriptor, const fs::path& path) {
    struct stat status{};
    if (fstat(descriptor.get(), &status) != 0) return system_failure(errno, "examine", path);
    if (S_ISDIR(status.st_mode)) return system_failure(EISDIR, "open", path);
    if (!S_ISREG(status.st_mode)) {
        return fail(ErrorCode::not_a_file, "{} is a pipe or a device, not a regular file",
                    path.native());
    }
    return Identity{status.st_dev, status.st_ino};
}

/// Gives a file the name `path`, or fails if that is taken. The old name may remain, so the caller
/// removes it.
Result<void> rename_without_replacing(const fs::path& temporary, const fs::path& path) {
    // `renameat2` is called through `syscall`, because musl 1.2.5 has no wrapper for it.
    const long status = syscall(SYS_renameat2, AT_FDCWD, temporary.c_str(), AT_FDCWD, path.c_str(),
                                RENAME_NOREPLACE);
    if (status == 0) return {};
    // EINVAL means that the file system lacks RENAME_NOREPLACE. `link` serves instead, because it
    // too fails if `path` exists.
    if (errno == EINVAL && link(temporary.c_str(), path.c_str()) == 0) return {};
    return system_failure(errno, "create", path);
}

Result<void> check_is_replaceable(const fs::path& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return system_failure(errno, "examine", path);
    if (status.st_nlink <= 1) return {};
    return fail(ErrorCode::conflict,
                "cannot replace {}: it has other hard links, which would keep the old file",
                path.native());
}

class SystemDisk final : public Disk {
public:
    Result<std::shared_ptr<File>> open(const fs::path& path, const StoreOptions& options) override {
        const int access = options.read_only ? O_RDONLY : O_RDWR;
        while (true) {
            Descriptor buffered = SF_TRY(open_without_waiting(path, access));
            const Identity identity = SF_TRY(identify(buffered, path));
            Descriptor direct = Descriptor::open(path, access | O_DIRECT);
            // EINVAL means that the file system lacks O_DIRECT. That is no error, because
            // `SystemFile` works without a direct descriptor.
            if (!direct && errno != EINVAL) return system_failure(errno, "open", path);
            // Another file may have taken the path between the two opens. If the two descriptors
            // are not of the same file, start again.
            if (direct && SF_TRY(identify(direct, path)) != identity) continue;
            return std::make_shared<SystemFile>(path, std::move(buffered), std::move(direct),
                                                options.io_path);
        }
    }

    Result<void> create(const fs::path& path, std::string_view bytes) override {
        const std::uint64_t number = SF_TRY(random());
        const fs::path temporary = path.parent_path() / fmt::format(".streamfile-{:016x}", number);
        Descriptor descriptor = Descriptor::open(temporary, O_RDWR | O_CREAT | O_EXCL, 0666);
        if (!descriptor) return system_failure(errno, "create", path);
        SystemFile file{path, std::move(descriptor), {}, IoPath::plain};
        Result<void> created =
            file.write(Offset{0}, bytes).and_then([&] { return file.sync(); }).and_then([&] {
                return rename_without_replacing(temporary, path);
            });
        const Result<void> removed = remove(temporary);
        return created ? removed : created;
    }

    Result<std::shared_ptr<File>> create_copy(const fs::path& path, const fs::path& original,
                                              CopyRole role) override {
        const bool is_successor = role == CopyRole::successor;
        if (is_successor) SF_TRY(check_is_replaceable(original));
        Result<Descriptor> copy = create_like(
            path, original, is_successor ? Likeness::identical : Likeness::no_more_open);
        if (copy) {
            return std::make_shared<SystemFile>(path, *std::move(copy), Descriptor{},
                                                IoPath::plain);
        }
        // A failure to remove the half-made copy is ignored, since the first error says more.
        if (copy.error().code != ErrorCode::already_exists) static_cast<void>(remove(path));
        return tl::unexpected(copy.error());
    }

    Result<void> rename(const fs::path& from, const fs::path& to, CopyRole role) override {
        if (role == CopyRole::separate)
            return rename_without_replacing(from, to).and_then([&] { return remove(from); });
        SF_TRY(check_is_replaceable(to));
        if (::rename(from.c_str(), to.c_str()) != 0) return system_failure(errno, "replace", to);
        return {};
    }

    Result<void> remove(const fs::path& path) override {
        if (unlink(path.c_str()) != 0 && errno != ENOENT)
            return system_failure(errno, "remove", path);
        return {};
    }

    Result<fs::path> locate(const fs::path& path) override {
        std::error_code error;
        fs::path location = fs::canonical(path, error);
        if (error) return system_failure(error.value(), "find", path);
        return location;
    }

    Result<void> sync_directory_of(const fs::path& path) override {
        const fs::path directory = SF_TRY(locate(path)).parent_path();
        const Descriptor descriptor = Descriptor::open(directory, O_RDONLY | O_DIRECTORY);
        if (!descriptor || uninterrupted([&] { return fsync(descriptor.get()); }) != 0) {
            return system_failure(errno, "sync the directory", directory);
        }
        return {};
    }

    Result<std::unique_ptr<SharedMemory>> share(const fs::path& location, std::size_t size_bytes,
                                                bool creates) override {
        return map_lock_file(location, size_bytes, creates);
    }

    [[nodiscard]] bool has_real_files() const override { return true; }

    Result<std::uint64_t> random() override {
        std::uint64_t number = 0;
        if (getentropy(&number, sizeof number) != 0) {
            return system_failure(errno, "draw", "a random number");
        }
        return number;
    }

private:
    /// Opens with O_NONBLOCK and then clears it. Otherwise opening a named pipe would wait for its
    /// other end.
    static Result<Descriptor> open_without_waiting(const fs::path& path, int access) {
        Descriptor descriptor = Descriptor::open(path, access | O_NONBLOCK | O_NOCTTY);
        if (!descriptor || fcntl(descriptor.get(), F_SETFL, 0) != 0) {
            return system_failure(errno, "open", path);
        }
        return descriptor;
    }
};

}  // namespace

std::shared_ptr<Disk> system_disk() {
    return std::make_shared<SystemDisk>();
}

}  // namespace streamfile::detail
