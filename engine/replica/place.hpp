#pragma once

#include <streamfile/error.hpp>

#include "format/bytes/offset.hpp"

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace streamfile::detail {

/// A file that is being written for a place. It is thrown away unless `finish` succeeds.
class Upload {
public:
    virtual ~Upload() = default;

    virtual Result<void> write(Offset offset, std::string_view bytes) = 0;
    /// Stores the file durably as `path`, in place of any that has this path. A folder that the
    /// path names must have been made. Some remotes keep a part of the file after a failure.
    virtual Result<void> finish(std::string_view path) = 0;
};

/// Where a replica is stored. It holds files, and folders with files in them. Paths are relative to
/// it, and the empty one is the place itself. Not thread-safe.
class ReplicaPlace {
public:
    /// Gets the name of a file with its size, or the name of a folder with nothing.
    using OnName = std::function<void(std::string_view, std::optional<std::uint64_t>)>;
    /// Gets the index of a name, and a local path where that file is during the call, if it exists.
    using OnFile = std::function<Result<void>(std::size_t, const std::filesystem::path&)>;

    virtual ~ReplicaPlace() = default;

    /// The place as the user has named it, for messages.
    [[nodiscard]] virtual const std::string& name() const = 0;

    /// Lists a folder, in any order. One that does not exist is empty.
    virtual Result<void> list(std::string_view folder, const OnName& visit) = 0;
    /// Returns the start of a file that was listed.
    virtual Result<std::string> read(std::string_view path, std::size_t max_bytes) = 0;
    /// Calls `visit` for each of some files of a folder, in order. If they must be downloaded, the
    /// folder `scratch` is made for them, and is deleted afterwards.
    virtual Result<void> fetch(std::string_view folder, std::span<const std::string> names,
                               const std::filesystem::path& scratch, const OnFile& visit) = 0;

    /// Makes a folder, unless it exists. What `make_folder` and `upload` make is open to nobody who
    /// cannot read the file `original`.
    virtual Result<void> make_folder(std::string_view folder,
                                     const std::filesystem::path& original) = 0;
    virtual Result<std::unique_ptr<Upload>> upload(const std::filesystem::path& original) = 0;
    /// Deletes files of a folder. It is no error if some are gone already.
    virtual Result<void> remove(std::string_view folder, std::span<const std::string> names) = 0;
    /// Deletes a folder, if it is empty.
    virtual Result<void> remove_folder(std::string_view folder) = 0;
};

/// Called now and then during slow work, which ends with any error that it returns.
using CheckGoOn = std::function<Result<void>()>;

std::unique_ptr<ReplicaPlace> folder_place(std::filesystem::path folder);
inline constexpr std::string_view rclone_prefix = "rclone:";
/// `name` starts with `rclone_prefix`.
Result<std::unique_ptr<ReplicaPlace>> rclone_place(std::string name, CheckGoOn go_on);

/// Returns the kind of place that the name asks for. It does not yet use the place.
inline Result<std::unique_ptr<ReplicaPlace>> open_place(const std::filesystem::path& name,
                                                        CheckGoOn go_on) {
    if (!name.native().starts_with(rclone_prefix)) return folder_place(name);
    return rclone_place(name, std::move(go_on));
}

}  // namespace streamfile::detail
