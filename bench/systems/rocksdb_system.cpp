#include "bench/harness/interruption.hpp"
#include "bench/systems/system.hpp"
#include "format/errors/try.hpp"

#include <endian.h>
#include <rocksdb/db.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>
#include <rocksdb/version.h>
#include <thread>

namespace streamfile::bench {
namespace {

/// A RocksDB key that sorts by the record's key, and then by its sequence.
struct RocksKey {
    static constexpr unsigned sequence_bits = 48;
    static constexpr std::size_t prefix_bytes = 2;

    RocksKey(const Workload& workload, std::uint64_t record)
        : bytes(htobe64((record % workload.keys()) << sequence_bits | record / workload.keys())) {}
    [[nodiscard]] rocksdb::Slice slice() const {
        return {reinterpret_cast<const char*>(&bytes), sizeof bytes};
    }

    std::uint64_t bytes;
};

class RocksdbSystem final : public System {
public:
    [[nodiscard]] Traits traits() const override {
        return {{"rocksdb", fmt::format("{}.{}.{}", ROCKSDB_MAJOR, ROCKSDB_MINOR, ROCKSDB_PATCH)}};
    }

    Result<void> append(Feed& feed, const std::filesystem::path& file) override {
        const Workload& workload = feed.workload();
        const Offer& offer = feed.offer();
        rocksdb::Options options = common_options();
        options.create_if_missing = true;
        if (offer.is_bulk()) options.PrepareForBulkLoad();
        if (offer.is_durable()) {
            options.recycle_log_file_num = 4;
            // RocksDB recycles its write-ahead logs only in this recovery mode.
            options.wal_recovery_mode = rocksdb::WALRecoveryMode::kSkipAnyCorruptedRecords;
        }
        options.memtable_insert_with_hint_prefix_extractor.reset(
            rocksdb::NewFixedPrefixTransform(RocksKey::prefix_bytes));
        options.allow_concurrent_memtable_write = false;
        rocksdb::WriteOptions writing;
        writing.sync = offer.is_durable();
        writing.disableWAL = offer.is_bulk();

        const auto db = SF_TRY(open(options, file));
        if (offer.is_durable() && offer.per_commit == 1) SF_TRY(leave_logs_to_recycle(*db));
        std::vector<rocksdb::WriteBatch> batches(offer.threads);
        SF_TRY(feed.run([&](Span records, std::size_t thread) -> Result<void> {
            rocksdb::WriteBatch& batch = batches[thread];
            batch.Clear();
            for (std::uint64_t record = records.first; record < records.end; ++record) {
                SF_TRY(checked(
                    batch.Put(RocksKey{workload, record}.slice(), workload.payload(record))));
            }
            return checked(db->Write(writing, &batch));
        }));
        SF_TRY(checked(db->Flush({})));
        return checked(db->Close());
    }

    Result<void> prepare_for_scans(const std::filesystem::path& file) override {
        const auto db = SF_TRY(open(common_options(), file));
        SF_TRY(checked(db->CompactRange({}, nullptr, nullptr)));
        return checked(db->Close());
    }

    Result<Digest> scan(const Workload& /*workload*/, const std::filesystem::path& file) override {
        rocksdb::DB* opened = nullptr;
        SF_TRY(
            checked(rocksdb::DB::OpenForReadOnly(common_options(), file.parent_path(), &opened)));
        const std::unique_ptr<rocksdb::DB> db{opened};
        rocksdb::ReadOptions reading;
        reading.fill_cache = false;
        reading.readahead_size = 4 * chunk_bytes;
        const std::unique_ptr<rocksdb::Iterator> at{db->NewIterator(reading)};
        Digest digest;
        for (at->SeekToFirst(); at->Valid(); at->Next()) {
            digest.add(at->value().ToStringView());
            if (digest.records % 4096 == 0) SF_TRY(check_not_interrupted());
        }
        return checked(at->status()).map([&] { return digest; });
    }

private:
    static Result<void> checked(const rocksdb::Status& status) {
        if (status.ok()) return {};
        return detail::fail(ErrorCode::io, "RocksDB: {}", status.ToString());
    }

    /// Leaves write-ahead logs for RocksDB to recycle. Syncs then overwrite existing disk blocks,
    /// as they do in a database that has run for a while.
    static Result<void> leave_logs_to_recycle(rocksdb::DB& db) {
        const std::string filler(chunk_bytes, 'x');
        for (int log = 0; log < 3; ++log) {
            for (int chunk = 0; chunk < 24; ++chunk) {
                SF_TRY(checked(db.Put({}, "warm-up", filler)));
            }
            SF_TRY(checked(db.Delete({}, "warm-up")));
            SF_TRY(checked(db.SyncWAL()));
            SF_TRY(checked(db.Flush({})));
        }
        return {};
    }

    static rocksdb::Options common_options() {
        rocksdb::Options options;
        options.IncreaseParallelism(
            std::max(2, static_cast<int>(std::thread::hardware_concurrency())));
        options.compression = rocksdb::kNoCompression;
        options.bytes_per_sync = chunk_bytes;
        rocksdb::BlockBasedTableOptions table;
        table.block_size = std::size_t{64} << 10;
        table.checksum = rocksdb::kXXH3;
        options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
        return options;
    }

    static Result<std::unique_ptr<rocksdb::DB>> open(const rocksdb::Options& options,
                                                     const std::filesystem::path& file) {
        rocksdb::DB* opened = nullptr;
        SF_TRY(checked(rocksdb::DB::Open(options, file.parent_path(), &opened)));
        return std::unique_ptr<rocksdb::DB>{opened};
    }
};

}  // namespace

std::unique_ptr<System> rocksdb_system() {
    return std::make_unique<RocksdbSystem>();
}

}  // namespace streamfile::bench
