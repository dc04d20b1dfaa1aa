#include "bench/harness/interruption.hpp"
#include "bench/harness/raw_file.hpp"
#include "bench/systems/system.hpp"
#include "engine/io/transfer_memory.hpp"
#include "format/bytes/offset.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>

namespace streamfile::bench {
namespace {

class PlainSystem final : public System {
public:
    [[nodiscard]] Traits traits() const override { return {{"raw", "plain calls"}}; }

    Result<void> append(Feed& feed, const std::filesystem::path& path) override {
        const RawFile file = SF_TRY(RawFile::open(path, O_WRONLY | O_CREAT | O_EXCL));
        const Workload& workload = feed.workload();
        const Offer& offer = feed.offer();
        const std::size_t record_bytes = workload.record_bytes();
        if (offer.is_durable() && offer.per_commit == 1) {
            SF_TRY(fill(file, offer.records * record_bytes));
        }
        SF_TRY(feed.run([&](Span records, std::size_t) -> Result<void> {
            SF_TRY(file.write(records.first * record_bytes, workload.payloads(records)));
            return offer.is_durable() ? file.sync() : Result<void>{};
        }));
        if (feed.records() < offer.records) SF_TRY(file.resize(feed.records() * record_bytes));
        return file.sync();
    }

    Result<Digest> scan(const Workload& workload, const std::filesystem::path& path) override {
        const RawFile file = SF_TRY(RawFile::open(path, O_RDONLY));
        if (const int number = ::posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_SEQUENTIAL)) {
            return file.failure(number, "ask for read-ahead on");
        }
        Digest digest;
        for (std::uint64_t at = 0;; at += chunk_bytes) {
            SF_TRY(check_not_interrupted());
            const std::string_view bytes = SF_TRY(file.read(at, buffer_.buffer(0)));
            if (bytes.empty()) return digest;
            digest.add_each(bytes, workload.record_bytes());
        }
    }

private:
    /// Fills the file with zeros, a page at a time, so that later syncs are as quick as they can
    /// be. A sync is quickest if the disk blocks have been written before, and if the kernel caches
    /// the file in single pages and not in larger units.
    static Result<void> fill(const RawFile& file, std::uint64_t size_bytes) {
        const std::string page(detail::page_bytes, '\0');
        for (std::uint64_t at = 0; at < size_bytes; at += page.size()) {
            SF_TRY(file.write(at, std::string_view{page}.substr(0, size_bytes - at)));
        }
        return file.sync();
    }

    detail::TransferMemory buffer_{1, chunk_bytes};
};

}  // namespace

std::unique_ptr<System> plain_system() {
    return std::make_unique<PlainSystem>();
}

}  // namespace streamfile::bench
