#include "tests/support/temp_dir.hpp"

#include <gtest/gtest.h>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

namespace streamfile::testing {
namespace {

[[noreturn]] void throw_errno(const std::string& action, const std::filesystem::path& path) {
    throw std::system_error(errno, std::generic_category(), action + " " + path.string());
}

}  // namespace

TempDir::TempDir() {
    std::string name = std::filesystem::temp_directory_path() / "streamfile-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw_errno("create", name);
    path_ = name;
}

TempDir::~TempDir() {
    std::error_code error;
    std::filesystem::remove_all(path_, error);
    EXPECT_FALSE(error) << "cannot remove " << path_ << ": " << error.message();
}

std::string read_file(const std::filesystem::path& path) {
    const std::ifstream file{path, std::ios::binary};
    if (!file) throw_errno("open", path);
    std::ostringstream bytes;
    bytes << file.rdbuf();
    return std::move(bytes).str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
    std::ofstream file{path, std::ios::binary};
    file << bytes;
    file.close();
    if (!file) throw_errno("write", path);
}

}  // namespace streamfile::testing
