#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// Files for tests. A failure throws, which fails the test.
namespace streamfile::testing {

/// A new directory under `$TMPDIR`, removed with all it holds.
class TempDir {
public:
    TempDir();
    TempDir(const TempDir&) = delete;
    TempDir& operator=(const TempDir&) = delete;
    ~TempDir();

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    std::filesystem::path operator/(const std::filesystem::path& name) const {
        return path_ / name;
    }

private:
    std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// Creates the file, or replaces its contents.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace streamfile::testing
