#include "engine/io/disk.hpp"
#include "engine/io/system_file.hpp"
#include "format/try.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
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

/// Gives a file a name that nothing has yet.
Result<void> publish(const fs::path& draft, const fs::path& path) {
    if (renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) == 0)
        return {};
    // EINVAL: the file system has no such rename.
    if (errno == EINVAL && link(draft.c_str(), path.c_str()) == 0) return {};
    return system_failure(errno, "create", path);
}

class SystemDisk final : public Disk {
public:
    Result<std::shared_ptr<File>> open(const fs::path& path, const Options& options) override {
        const int access = options.read_only ? O_RDONLY : O_RDWR;
        while (true) {
            Descriptor buffered = SF_TRY(open_without_waiting(path, access));
            const Identity identity = SF_TRY(identify(buffered, path));
            Descriptor direct = Descriptor::open(path, access | O_DIRECT);
            // EINVAL: the file system has no O_DIRECT.
            if (!direct && errno != EINVAL) return system_failure(errno, "open", path);
            // The name may have passed to another file between the two calls.
            if (direct && SF_TRY(identify(direct, path)) != identity) continue;
            return std::make_shared<SystemFile>(path, std::move(buffered), std::move(direct),
                                                options.io_path);
        }
    }

    Result<void> create(const fs::path& path, std::string_view bytes) override {
        const std::uint64_t number = SF_TRY(random());
        const fs::path draft = path.parent_path() / fmt::format(".streamfile-{:016x}", number);
        Descriptor descriptor = Descriptor::open(draft, O_RDWR | O_CREAT | O_EXCL, 0666);
        if (!descriptor) return system_failure(errno, "create", path);
        SystemFile file{path, std::move(descriptor), {}, IoPath::plain};
        Result<void> created =
            file.write(Offset{0}, bytes).and_then([&] { return file.sync(); }).and_then([&] {
                return publish(draft, path);
            });
        if (unlink(draft.c_str()) != 0 && errno != ENOENT && created) {
            return system_failure(errno, "remove", draft);
        }
        return created;
    }

    Result<void> sync_directory_of(const fs::path& path) override {
        std::error_code error;
        const fs::path directory = fs::canonical(path, error).parent_path();
        if (error) return system_failure(error.value(), "find the directory of", path);
        const Descriptor descriptor = Descriptor::open(directory, O_RDONLY | O_DIRECTORY);
        if (!descriptor || uninterrupted([&] { return fsync(descriptor.get()); }) != 0) {
            return system_failure(errno, "sync the directory", directory);
        }
        return {};
    }

    Result<std::uint64_t> random() override {
        std::uint64_t number = 0;
        if (getentropy(&number, sizeof number) != 0) {
            return system_failure(errno, "draw", "a random number");
        }
        return number;
    }

private:
    /// Opening a pipe would otherwise wait for its other end.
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
