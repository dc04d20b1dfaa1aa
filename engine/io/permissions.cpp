#include "engine/io/permissions.hpp"

#include "format/errors/try.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace streamfile::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* access_list_name = "system.posix_acl_access";
constexpr mode_t all_permissions = 0777;
constexpr mode_t read_and_write = 0666;
constexpr mode_t owner_reads_and_writes = 0600;

struct Permissions {
    uid_t owner = 0;
    gid_t group = 0;
    /// The permission bits. If the file has an access list, the group's bits hold that list's mask,
    /// which caps what the list grants to groups and to named users.
    mode_t mode = 0;
    /// The POSIX access list as the kernel encodes it, or empty if the file has none.
    std::string access_list;
};

Result<Permissions> permissions_of(const fs::path& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return system_failure(errno, "examine", path);
    std::string list(XATTR_SIZE_MAX, '\0');
    const ssize_t size = getxattr(path.c_str(), access_list_name, list.data(), list.size());
    if (size < 0 && errno != ENODATA && errno != ENOTSUP) {
        return system_failure(errno, "read the access list of", path);
    }
    list.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    return Permissions{status.st_uid, status.st_gid, status.st_mode & all_permissions,
                       std::move(list)};
}

Result<Descriptor> create_new(const fs::path& path, mode_t mode) {
    Descriptor created = Descriptor::open(path, O_RDWR | O_CREAT | O_EXCL, mode);
    if (!created) return system_failure(errno, "create", path);
    return created;
}

/// Returns the bits of `mode` that the umask lets through. umask(2) cannot read the mask without
/// setting it for all threads. So this creates an empty file at `path`, looks at the mode that it
/// got, and removes it.
Result<mode_t> after_umask(const fs::path& path, mode_t mode) {
    const Descriptor probe = SF_TRY(create_new(path, mode));
    struct stat status{};
    if (fstat(probe.get(), &status) != 0) return system_failure(errno, "examine", path);
    if (unlink(path.c_str()) != 0) return system_failure(errno, "remove", path);
    return status.st_mode & mode;
}

/// Returns the mode for a copy that could not be given the original's group or access list. The
/// copy's group and "others" get a right only if the original's mode gives it to both its group and
/// "others". If the original has an access list, they get no rights.
mode_t mode_for_any_group(const Permissions& wanted) {
    const mode_t for_all = wanted.access_list.empty() ? wanted.mode & (wanted.mode >> 3) & 7 : 0;
    return (wanted.mode & S_IRWXU) | for_all << 3 | for_all;
}

/// Gives a new file the wanted owner, group, access list and mode, as far as `likeness` asks.
Result<void> grant(const Descriptor& created, const fs::path& path, const Permissions& wanted,
                   Likeness likeness) {
    const int file = created.get();
    // The file may have inherited an access list from its directory. Setting the group's bits below
    // would make that list take effect, so it is removed first.
    if (fremovexattr(file, access_list_name) != 0 && errno != ENODATA && errno != ENOTSUP) {
        return system_failure(errno, "clear the access list of", path);
    }
    // Setting the owner and the group together may fail, since only root can change an owner.
    // Setting the group alone works for any group that the user belongs to.
    const bool is_identical = likeness == Likeness::identical;
    const bool has_group =
        (likeness != Likeness::no_more_open && fchown(file, wanted.owner, wanted.group) == 0) ||
        (!is_identical && fchown(file, static_cast<uid_t>(-1), wanted.group) == 0);
    const std::string& list = wanted.access_list;
    const bool is_alike =
        has_group &&
        (list.empty() || fsetxattr(file, access_list_name, list.data(), list.size(), 0) == 0);
    if (is_identical && !is_alike) {
        return system_failure(errno, "give the original's owner and access list to", path);
    }
    // A file system such as FAT has no modes, so its refusal of `fchmod` is ignored unless the
    // permissions must be identical.
    if (fchmod(file, is_alike ? wanted.mode : mode_for_any_group(wanted)) != 0 &&
        (is_identical || (errno != EPERM && errno != ENOTSUP && errno != ENOSYS))) {
        return system_failure(errno, "set the permissions of", path);
    }
    return {};
}

}  // namespace

Result<Descriptor> create_like(const fs::path& path, const fs::path& original, Likeness likeness) {
    Permissions wanted = SF_TRY(permissions_of(original));
    if (likeness != Likeness::identical) wanted.mode &= read_and_write;
    if (likeness == Likeness::no_more_open) {
        wanted.mode = SF_TRY(after_umask(path, wanted.mode)) | owner_reads_and_writes;
    }
    Descriptor created = SF_TRY(create_new(path, owner_reads_and_writes));
    SF_TRY(grant(created, path, wanted, likeness));
    return created;
}

Result<void> create_folder_like(const fs::path& path, const fs::path& original) {
    Permissions wanted = SF_TRY(permissions_of(original));
    if (mkdir(path.c_str(), S_IRWXU) != 0) return system_failure(errno, "create", path);
    const Descriptor created = Descriptor::open(path, O_RDONLY | O_DIRECTORY);
    if (!created) return system_failure(errno, "open", path);
    // Whoever may read the file may search the directory.
    const mode_t may_search = (wanted.mode & (S_IRUSR | S_IRGRP | S_IROTH)) >> 2;
    const mode_t mode = (wanted.mode & read_and_write) | may_search;
    wanted.mode = SF_TRY(after_umask(path / umask_probe_name, mode)) | S_IRWXU;
    return grant(created, path, wanted, Likeness::no_more_open);
}

}  // namespace streamfile::detail
