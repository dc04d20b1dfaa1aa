#include "bench/harness/interruption.hpp"
#include "bench/systems/sqlite_connection.hpp"
#include "bench/systems/system.hpp"
#include "engine/threads/mutex.hpp"
#include "format/errors/try.hpp"

namespace streamfile::bench {
namespace {

class SqliteValues final : public ValueTable {
public:
    Result<void> open(const std::filesystem::path& file) {
        SF_TRY(db_.open(file));
        SF_TRY(db_.execute(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA cache_size = -65536;"
            "PRAGMA mmap_size = 1099511627776;"
            "CREATE TABLE state (name BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID"));
        replace_ = SF_TRY(db_.prepare("REPLACE INTO state VALUES (?, ?)"));
        select_ = SF_TRY(db_.prepare("SELECT value FROM state WHERE name = ?"));
        return {};
    }

    Result<void> set(const Values& values) override {
        if (values.size() > 1) SF_TRY(db_.execute("BEGIN"));
        for (const auto& [name, value] : values) {
            SF_TRY(bind(replace_, 1, name));
            SF_TRY(bind(replace_, 2, value));
            SF_TRY(db_.run(replace_));
        }
        return values.size() > 1 ? db_.execute("COMMIT") : Result<void>{};
    }

    Result<std::optional<std::string>> get(std::string_view name) override {
        SF_TRY(bind(select_, 1, name));
        std::optional<std::string> value;
        if (sqlite3_step(select_.get()) == SQLITE_ROW) {
            value.emplace(static_cast<const char*>(sqlite3_column_blob(select_.get(), 0)),
                          sqlite3_column_bytes(select_.get(), 0));
        }
        SF_TRY(db_.checked(sqlite3_reset(select_.get())));
        return value;
    }

    Result<void> sync() override {
        return db_.execute(
            "PRAGMA synchronous = FULL; PRAGMA user_version = 1; PRAGMA wal_checkpoint(TRUNCATE);"
            "PRAGMA synchronous = OFF");
    }

private:
    Result<void> bind(const SqliteConnection::Statement& statement, int index,
                      std::string_view bytes) {
        return db_.checked(
            sqlite3_bind_blob64(statement.get(), index, bytes.data(), bytes.size(), SQLITE_STATIC));
    }

    SqliteConnection db_;
    SqliteConnection::Statement replace_{nullptr, sqlite3_finalize};
    SqliteConnection::Statement select_{nullptr, sqlite3_finalize};
};

class SqliteSystem final : public System {
public:
    [[nodiscard]] Traits traits() const override {
        return {{"sqlite", fmt::format("{}, WAL", sqlite3_libversion())}};
    }

    Result<std::unique_ptr<ValueTable>> open_values(const std::filesystem::path& file,
                                                    std::uint64_t /*size_bytes*/) override {
        auto values = std::make_unique<SqliteValues>();
        SF_TRY(values->open(file));
        return values;
    }

    Result<void> append(Feed& feed, const std::filesystem::path& file) override {
        const Workload& workload = feed.workload();
        const Offer& offer = feed.offer();
        SqliteConnection db;
        SF_TRY(db.open(file));
        // A commit writes whole pages, so large pages help only large commits.
        SF_TRY(db.execute(
            fmt::format("PRAGMA page_size = {}; PRAGMA journal_mode = WAL; PRAGMA synchronous = {};"
                        "PRAGMA cache_size = -65536",
                        offer.per_commit > 1 ? 16384 : 4096, offer.is_durable() ? "FULL" : "OFF")));
        std::vector<SqliteConnection::Statement> inserts;
        for (std::size_t key = 0; key < workload.keys(); ++key) {
            SF_TRY(db.execute(
                fmt::format("CREATE TABLE k{} (sequence INTEGER PRIMARY KEY, payload BLOB)", key)));
            inserts.push_back(
                SF_TRY(db.prepare(fmt::format("INSERT INTO k{} (payload) VALUES (?)", key))));
        }
        const auto begin = SF_TRY(db.prepare("BEGIN"));
        const auto commit = SF_TRY(db.prepare("COMMIT"));

        /// Serialises the threads' use of `db` and its statements. SQLite allows one writer at a
        /// time anyway, and a mutex is quicker than its busy handler.
        detail::Mutex db_mutex;
        SF_TRY(feed.run([&](Span records, std::size_t) -> Result<void> {
            const detail::Lock lock{db_mutex};
            if (offer.per_commit > 1) SF_TRY(db.run(begin));
            for (std::uint64_t record = records.first; record < records.end; ++record) {
                const auto& insert = inserts[record % workload.keys()];
                const std::string_view payload = workload.payload(record);
                SF_TRY(db.checked(
                    sqlite3_bind_blob64(insert.get(), 1, payload.data(), payload.size(), nullptr)));
                SF_TRY(db.run(insert));
            }
            return offer.per_commit > 1 ? db.run(commit) : Result<void>{};
        }));
        // SQLite's checkpoint syncs the database only if the write-ahead log has a page to copy
        // into it. Setting `user_version` makes sure that there is such a page.
        return db.execute(
            "PRAGMA synchronous = FULL; PRAGMA user_version = 1; PRAGMA wal_checkpoint(TRUNCATE)");
    }

    Result<Digest> scan(const Workload& workload, const std::filesystem::path& file) override {
        SqliteConnection db;
        SF_TRY(db.open(file));
        SF_TRY(db.execute("PRAGMA mmap_size = 1099511627776"));
        Digest digest;
        for (std::size_t key = 0; key < workload.keys(); ++key) {
            const auto select = SF_TRY(db.prepare(fmt::format("SELECT payload FROM k{}", key)));
            while (sqlite3_step(select.get()) == SQLITE_ROW) {
                digest.add({static_cast<const char*>(sqlite3_column_blob(select.get(), 0)),
                            static_cast<std::size_t>(sqlite3_column_bytes(select.get(), 0))});
                if (digest.records % 4096 == 0) SF_TRY(check_not_interrupted());
            }
            SF_TRY(db.checked(sqlite3_reset(select.get())));
        }
        return digest;
    }
};

}  // namespace

std::unique_ptr<System> sqlite_system() {
    return std::make_unique<SqliteSystem>();
}

}  // namespace streamfile::bench
