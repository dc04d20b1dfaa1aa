#include "bench/harness/scratch_dir.hpp"

#include "bench/harness/interruption.hpp"
#include "bench/harness/raw_file.hpp"
#include "bench/harness/workload.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/text/quantity.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <cstdlib>
#include <vector>

namespace streamfile::bench {
namespace {

namespace fs = std::filesystem;
using detail::system_failure;

/// Lists all that is in the directory and below it, each folder before its contents.
Result<std::vector<fs::path>> list(const fs::path& directory) {
    std::vector<fs::path> files;
    std::error_code error;
    for (fs::recursive_directory_iterator entry{directory, error}, end; entry != end;
         entry.increment(error)) {
        files.push_back(entry->path());
    }
    if (error) return system_failure(error.value(), "list", directory);
    return files;
}

}  // namespace

Result<ScratchDir> ScratchDir::create(const fs::path& parent, std::uint64_t needed_bytes) {
    std::string name = parent / "ssbench-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) {
        return system_failure(errno, "create a directory in", parent);
    }
    ScratchDir created{name};
    std::error_code error;
    const std::uint64_t free_bytes = fs::space(parent, error).available;
    if (error) return system_failure(error.value(), "find the free space of", parent);
    if (free_bytes < needed_bytes) {
        return detail::fail(ErrorCode::no_space,
                            "{} has {} free and needs {}: use a smaller --size", parent.string(),
                            tools::format_size(free_bytes), tools::format_size(needed_bytes));
    }
    return created;
}

ScratchDir::ScratchDir(fs::path path) : path_(std::move(path)) {}

ScratchDir::ScratchDir(ScratchDir&& other) noexcept : path_(std::exchange(other.path_, {})) {}

ScratchDir::~ScratchDir() {
    if (path_.empty()) return;
    std::error_code error;
    fs::remove_all(path_, error);
    if (error) tools::note(system_failure(error.value(), "remove", path_).value().message);
}

Result<void> ScratchDir::clear() const {
    for (const fs::path& file : SF_TRY(list(path_))) {
        std::error_code error;
        fs::remove_all(file, error);
        if (error) return system_failure(error.value(), "remove", file);
    }
    const RawFile directory = SF_TRY(RawFile::open(path_, O_RDONLY | O_DIRECTORY));
    if (::fsync(directory.descriptor()) < 0) return directory.failure(errno, "sync");
    return {};
}

Result<void> ScratchDir::make_cold() const {
    for (const fs::path& path : SF_TRY(list(path_))) {
        const RawFile file = SF_TRY(RawFile::open(path, O_RDONLY));
        if (const int number = ::posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED)) {
            return file.failure(number, "drop the cached pages of");
        }
    }
    return {};
}

Result<void> ScratchDir::make_warm() const {
    std::vector<char> buffer(chunk_bytes);
    for (const fs::path& path : SF_TRY(list(path_))) {
        // If the path cannot be examined, opening it says why.
        if (std::error_code ignored; is_directory(path, ignored)) continue;
        const RawFile file = SF_TRY(RawFile::open(path, O_RDONLY));
        for (std::uint64_t at = 0; !SF_TRY(file.read(at, buffer)).empty(); at += buffer.size()) {
            SF_TRY(check_not_interrupted());
        }
    }
    return {};
}

Result<std::uint64_t> ScratchDir::size_bytes() const {
    std::uint64_t sum = 0;
    for (const fs::path& path : SF_TRY(list(path_))) {
        sum += SF_TRY(SF_TRY(RawFile::open(path, O_RDONLY)).size());
    }
    return sum;
}

}  // namespace streamfile::bench
