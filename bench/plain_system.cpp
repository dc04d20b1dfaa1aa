#include "bench/interruption.hpp"
#include "bench/raw_file.hpp"
#include "bench/system.hpp"

#include <fcntl.h>

namespace streamfile::bench {
namespace {

class PlainSystem final : public System {
public:
    [[nodiscard]] Traits traits() const override { return {"raw", "plain calls"}; }

    Result<void> append(const Workload& work, const std::filesystem::path& path) override {
        const RawFile file = SF_TRY(RawFile::open(path, O_WRONLY | O_CREAT | O_EXCL));
        for (std::uint64_t index = 0; index < work.chunks(); ++index) {
            SF_TRY(check_not_interrupted());
            const ssize_t size = ::pwrite(file.descriptor(), work.chunk(index).bytes.data(),
                                          chunk_bytes, static_cast<off_t>(index * chunk_bytes));
            SF_TRY(file.check_whole(size < 0 ? -errno : size, "write"));
        }
        return file.sync();
    }

    Result<Digest> scan(const std::filesystem::path& path) override {
        const RawFile file = SF_TRY(RawFile::open(path, O_RDONLY));
        if (const int number = ::posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_SEQUENTIAL)) {
            return file.failure(number, "ask for read-ahead on");
        }
        const std::uint64_t chunks = SF_TRY(file.chunks());
        Digest digest;
        for (std::uint64_t index = 0; index < chunks; ++index) {
            SF_TRY(check_not_interrupted());
            const ssize_t size = ::pread(file.descriptor(), buffer_->bytes.data(), chunk_bytes,
                                         static_cast<off_t>(index * chunk_bytes));
            SF_TRY(file.check_whole(size < 0 ? -errno : size, "read"));
            digest.add(*buffer_);
        }
        return digest;
    }

private:
    std::unique_ptr<Chunk> buffer_ = std::make_unique<Chunk>();
};

}  // namespace

std::unique_ptr<System> plain_system() {
    return std::make_unique<PlainSystem>();
}

}  // namespace streamfile::bench
