#include "bench/interruption.hpp"
#include "bench/system.hpp"
#include "format/try.hpp"

#include <streamfile/store.hpp>

#include <algorithm>

namespace streamfile::bench {
namespace {

class StreamfileSystem final : public System {
public:
    explicit StreamfileSystem(IoPath io_path) : io_path_(io_path) {}

    [[nodiscard]] Traits traits() const override {
        return {"streamfile", io_path_ == IoPath::io_uring ? "io_uring" : "plain calls"};
    }

    Result<void> append(const Workload& work, const std::filesystem::path& file) override {
        Store store =
            SF_TRY(Store::open(file, {.durability = Durability::written, .io_path = io_path_}));
        Batch batch;
        for (std::uint64_t record = 0; record < work.records(); batch.clear()) {
            SF_TRY(check_not_interrupted());
            const std::uint64_t end = std::min(record + records_per_commit, work.records());
            for (; record < end; ++record) batch.add(work.key(record), work.payload(record));
            SF_TRY(store.submit(batch));
        }
        return store.close();
    }

    Result<Digest> scan(const std::filesystem::path& file) override {
        Reader reader = SF_TRY(read_all(file));
        Digest digest;
        while (const auto record = SF_TRY(reader.next())) {
            digest.add(record->payload);
            if (digest.records % 4096 == 0) SF_TRY(check_not_interrupted());
        }
        return digest;
    }

    Result<void> check(const Workload& work, const std::filesystem::path& file) override {
        std::array<std::uint64_t, key_count> seen{};
        Reader reader = SF_TRY(read_all(file));
        std::size_t key = 0;
        while (const auto record = SF_TRY(reader.next())) {
            SF_TRY(check_not_interrupted());
            for (std::size_t tried = 0; tried < key_count && work.key(key) != record->key;
                 ++tried) {
                key = (key + 1) % key_count;
            }
            const std::uint64_t index = seen[key]++ * key_count + key;
            if (record->key != work.key(index) || record->sequence != seen[key] ||
                record->payload != work.payload(index)) {
                return detail::fail(ErrorCode::damaged, "record {} of {} is not what was written",
                                    record->sequence, record->key);
            }
        }
        return {};
    }

private:
    [[nodiscard]] Result<Reader> read_all(const std::filesystem::path& file) const {
        return SF_TRY(Store::open(file, {.read_only = true, .io_path = io_path_})).read_all();
    }

    IoPath io_path_;
};

}  // namespace

Result<std::unique_ptr<System>> streamfile_system(IoPath io_path,
                                                  const std::filesystem::path& probe) {
    const Store store = SF_TRY(Store::open(probe, {.io_path = io_path}));
    return std::make_unique<StreamfileSystem>(store.io_path());
}

}  // namespace streamfile::bench
