#include "bench/harness/interruption.hpp"
#include "bench/harness/raw_file.hpp"
#include "bench/systems/system.hpp"
#include "engine/io/transfer_memory.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <fcntl.h>
#include <liburing.h>

namespace streamfile::bench {
namespace {

constexpr unsigned depth = 8;

class UringSystem final : public System {
public:
    UringSystem() = default;
    UringSystem(const UringSystem&) = delete;
    UringSystem& operator=(const UringSystem&) = delete;
    ~UringSystem() override {
        if (ring_is_set_up_) ::io_uring_queue_exit(&ring_);
    }

    Result<void> set_up() {
        const int result = ::io_uring_queue_init(depth, &ring_, 0);
        if (result < 0) return tools::errno_failure(-result, "set up io_uring");
        ring_is_set_up_ = true;
        return {};
    }

    [[nodiscard]] Traits traits() const override {
        return {.method = {"raw", "io_uring, O_DIRECT"}, .uses_cache = false};
    }

    Result<void> append(Feed& feed, const std::filesystem::path& path) override {
        const Workload& workload = feed.workload();
        const std::uint64_t size_bytes = feed.offer().records * workload.record_bytes();
        const RawFile file = SF_TRY(RawFile::open(path, O_WRONLY | O_CREAT | O_EXCL | O_DIRECT));
        // Allocate the whole file first, because file systems run direct writes one at a time if
        // each makes the file longer.
        if (::fallocate(file.descriptor(), 0, 0, static_cast<off_t>(size_bytes)) < 0 &&
            errno != EOPNOTSUPP) {
            return file.failure(errno, "allocate");
        }
        const auto prepare = [&](io_uring_sqe* request, std::uint64_t index, char*) {
            const std::uint64_t at = index * chunk_bytes;
            ::io_uring_prep_write(request, file.descriptor(),
                                  workload.payload(workload.records_in(at)).data(), chunk_bytes,
                                  at);
        };
        SF_TRY(transfer(file, "write", size_bytes / chunk_bytes, prepare, [](const char*) {}));
        return file.sync();
    }

    Result<Digest> scan(const Workload& workload, const std::filesystem::path& path) override {
        const RawFile file = SF_TRY(RawFile::open(path, O_RDONLY | O_DIRECT));
        const std::uint64_t chunks = SF_TRY(file.size()) / chunk_bytes;
        const auto prepare = [&](io_uring_sqe* request, std::uint64_t index, char* buffer) {
            ::io_uring_prep_read(request, file.descriptor(), buffer, chunk_bytes,
                                 index * chunk_bytes);
        };
        Digest digest;
        SF_TRY(transfer(file, "read", chunks, prepare, [&](const char* buffer) {
            digest.add_each({buffer, chunk_bytes}, workload.record_bytes());
        }));
        return digest;
    }

private:
    /// Transfers `chunks` chunks, with up to `depth` requests outstanding, each with its own
    /// buffer. After a failure it starts no more, and waits for those that are outstanding.
    template <class Prepare, class Finish>
    Result<void> transfer(const RawFile& file, std::string_view action, std::uint64_t chunks,
                          const Prepare& prepare, const Finish& finish) {
        Result<void> outcome;
        std::uint64_t next = 0;
        unsigned outstanding = 0;
        const auto start = [&](char* buffer) {
            if (outcome) outcome = check_not_interrupted();
            if (!outcome || next == chunks) return;
            io_uring_sqe* const request = ::io_uring_get_sqe(&ring_);
            SF_ASSERT(request != nullptr);
            prepare(request, next++, buffer);
            ::io_uring_sqe_set_data(request, buffer);
            if (const int submitted = ::io_uring_submit(&ring_); submitted == 1) {
                ++outstanding;
            } else {
                outcome = file.failure(submitted < 0 ? -submitted : EAGAIN, action);
            }
        };

        for (unsigned index = 0; index < depth; ++index) start(buffers_.buffer(index).data());
        while (outstanding > 0) {
            io_uring_cqe* completion = nullptr;
            const int waited = ::io_uring_wait_cqe(&ring_, &completion);
            if (waited == -EINTR) continue;
            if (waited < 0) return file.failure(-waited, action);
            char* const buffer = static_cast<char*>(::io_uring_cqe_get_data(completion));
            if (outcome) outcome = file.check_whole(completion->res, chunk_bytes, action);
            ::io_uring_cqe_seen(&ring_, completion);
            --outstanding;
            if (outcome) finish(buffer);
            start(buffer);
        }
        return outcome;
    }

    io_uring ring_{};
    bool ring_is_set_up_ = false;
    detail::TransferMemory buffers_{depth, chunk_bytes};
};

}  // namespace

Result<std::unique_ptr<System>> uring_system(const std::filesystem::path& probe) {
    SF_TRY(RawFile::open(probe, O_WRONLY | O_CREAT | O_DIRECT));
    auto system = std::make_unique<UringSystem>();
    SF_TRY(system->set_up());
    return system;
}

}  // namespace streamfile::bench
