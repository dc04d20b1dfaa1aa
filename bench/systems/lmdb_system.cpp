#include "bench/harness/interruption.hpp"
#include "bench/harness/raw_file.hpp"
#include "bench/systems/system.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <lmdb.h>

namespace streamfile::bench {
namespace {

class LmdbSystem final : public System {
public:
    explicit LmdbSystem(bool writes_through_map) : writes_through_map_(writes_through_map) {}

    [[nodiscard]] Traits traits() const override {
        return {{"lmdb", fmt::format("{}.{}.{}{}", MDB_VERSION_MAJOR, MDB_VERSION_MINOR,
                                     MDB_VERSION_PATCH, writes_through_map_ ? ", WRITEMAP" : "")}};
    }

    Result<void> append(Feed& feed, const std::filesystem::path& file) override {
        const Workload& workload = feed.workload();
        const Offer& offer = feed.offer();
        const unsigned flags = MDB_NOMEMINIT | (offer.is_durable() ? 0 : MDB_NOSYNC) |
                               (writes_through_map_ ? MDB_WRITEMAP : 0);
        const std::size_t map_bytes =
            3 * offer.records * (workload.record_bytes() + 32) + 64 * chunk_bytes;
        const Environment environment = SF_TRY(open(file, flags, map_bytes));
        Transaction creation = SF_TRY(begin(environment, 0));
        const std::vector<MDB_dbi> tables = SF_TRY(open_tables(creation, workload, MDB_CREATE));
        SF_TRY(checked(mdb_txn_commit(creation.release())));

        // Guarded by LMDB's write lock.
        std::vector<std::size_t> sequences(tables.size());
        SF_TRY(feed.run([&](Span records, std::size_t) -> Result<void> {
            Transaction transaction = SF_TRY(begin(environment, 0));
            const std::uint64_t keys_end = std::min(records.first + tables.size(), records.end);
            for (std::uint64_t first = records.first; first < keys_end; ++first) {
                const std::size_t key = first % tables.size();
                const Cursor cursor = SF_TRY(open_cursor(transaction, tables[key]));
                for (std::uint64_t record = first; record < records.end; record += tables.size()) {
                    const std::string_view payload = workload.payload(record);
                    MDB_val sequence{sizeof(std::size_t), &++sequences[key]};
                    MDB_val value{payload.size(), const_cast<char*>(payload.data())};
                    SF_TRY(checked(mdb_cursor_put(cursor.get(), &sequence, &value, MDB_APPEND)));
                }
            }
            return checked(mdb_txn_commit(transaction.release()));
        }));
        SF_TRY(checked(mdb_env_sync(environment.get(), 1)));

        // With `MDB_WRITEMAP` the file is as long as the map. Cut it to the pages in use, so that
        // its size can be compared.
        MDB_envinfo info{};
        MDB_stat pages{};
        SF_TRY(checked(mdb_env_info(environment.get(), &info)));
        SF_TRY(checked(mdb_env_stat(environment.get(), &pages)));
        return SF_TRY(RawFile::open(file, O_WRONLY))
            .resize((info.me_last_pgno + 1) * pages.ms_psize);
    }

    Result<Digest> scan(const Workload& workload, const std::filesystem::path& file) override {
        const Environment environment = SF_TRY(open(file, MDB_RDONLY, 0));
        const Transaction transaction = SF_TRY(begin(environment, MDB_RDONLY));
        Digest digest;
        for (const MDB_dbi table : SF_TRY(open_tables(transaction, workload, 0))) {
            const Cursor cursor = SF_TRY(open_cursor(transaction, table));
            MDB_val sequence{};
            MDB_val value{};
            int status = 0;
            while ((status = mdb_cursor_get(cursor.get(), &sequence, &value, MDB_NEXT)) == 0) {
                digest.add({static_cast<const char*>(value.mv_data), value.mv_size});
                if (digest.records % 4096 == 0) SF_TRY(check_not_interrupted());
            }
            if (status != MDB_NOTFOUND) SF_TRY(checked(status));
        }
        return digest;
    }

    Result<std::unique_ptr<ValueTable>> open_values(const std::filesystem::path& file,
                                                    std::uint64_t size_bytes) override {
        const unsigned flags =
            MDB_NOMEMINIT | MDB_NOSYNC | (writes_through_map_ ? MDB_WRITEMAP : 0);
        return std::make_unique<LmdbValues>(
            SF_TRY(open(file, flags, 3 * size_bytes + 64 * chunk_bytes)));
    }

private:
    using Environment = std::unique_ptr<MDB_env, decltype(&mdb_env_close)>;
    using Transaction = std::unique_ptr<MDB_txn, decltype(&mdb_txn_abort)>;
    using Cursor = std::unique_ptr<MDB_cursor, decltype(&mdb_cursor_close)>;

    class LmdbValues final : public ValueTable {
    public:
        explicit LmdbValues(Environment environment) : environment_(std::move(environment)) {}

        Result<void> set(const Values& values) override {
            Transaction transaction = SF_TRY(begin(environment_, 0));
            SF_TRY(checked(mdb_dbi_open(transaction.get(), nullptr, 0, &table_)));
            for (const auto& [name, bytes] : values) {
                MDB_val key = view(name);
                MDB_val value = view(bytes);
                SF_TRY(checked(mdb_put(transaction.get(), table_, &key, &value, 0)));
            }
            return checked(mdb_txn_commit(transaction.release()));
        }

        Result<std::optional<std::string>> get(std::string_view name) override {
            const Transaction transaction = SF_TRY(begin(environment_, MDB_RDONLY));
            MDB_val key = view(name);
            MDB_val value{};
            SF_TRY(checked(mdb_get(transaction.get(), table_, &key, &value)));
            return std::string{static_cast<const char*>(value.mv_data), value.mv_size};
        }

        Result<void> sync() override { return checked(mdb_env_sync(environment_.get(), 1)); }

    private:
        static MDB_val view(std::string_view bytes) {
            return {bytes.size(), const_cast<char*>(bytes.data())};
        }

        Environment environment_;
        MDB_dbi table_ = 0;
    };

    static Result<void> checked(int status) {
        if (status == MDB_SUCCESS) return {};
        return detail::fail(ErrorCode::io, "LMDB: {}", mdb_strerror(status));
    }

    static Result<Environment> open(const std::filesystem::path& file, unsigned flags,
                                    std::size_t map_bytes) {
        MDB_env* created = nullptr;
        SF_TRY(checked(mdb_env_create(&created)));
        Environment environment{created, mdb_env_close};
        SF_TRY(checked(mdb_env_set_maxdbs(created, max_peer_keys)));
        SF_TRY(checked(mdb_env_set_mapsize(created, map_bytes / chunk_bytes * chunk_bytes)));
        SF_TRY(checked(mdb_env_open(created, file.c_str(), flags | MDB_NOSUBDIR, 0600)));
        return environment;
    }

    static Result<Transaction> begin(const Environment& environment, unsigned flags) {
        MDB_txn* begun = nullptr;
        SF_TRY(checked(mdb_txn_begin(environment.get(), nullptr, flags, &begun)));
        return Transaction{begun, mdb_txn_abort};
    }

    static Result<std::vector<MDB_dbi>> open_tables(const Transaction& transaction,
                                                    const Workload& workload, unsigned flags) {
        std::vector<MDB_dbi> tables(workload.keys());
        for (std::size_t key = 0; key < tables.size(); ++key) {
            SF_TRY(checked(mdb_dbi_open(transaction.get(), std::string{workload.key(key)}.c_str(),
                                        flags | MDB_INTEGERKEY, &tables[key])));
        }
        return tables;
    }

    static Result<Cursor> open_cursor(const Transaction& transaction, MDB_dbi table) {
        MDB_cursor* opened = nullptr;
        SF_TRY(checked(mdb_cursor_open(transaction.get(), table, &opened)));
        return Cursor{opened, mdb_cursor_close};
    }

    bool writes_through_map_;
};

}  // namespace

std::unique_ptr<System> lmdb_system(bool writes_through_map) {
    return std::make_unique<LmdbSystem>(writes_through_map);
}

}  // namespace streamfile::bench
