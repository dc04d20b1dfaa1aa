#include "bench/harness/interruption.hpp"
#include "bench/systems/relay.hpp"
#include "bench/systems/sqlite_connection.hpp"

namespace streamfile::bench {

Result<Relayed> relay_in_sqlite(const RelayJob& job) {
    SqliteConnection db;
    SF_TRY(db.open(job.folder / "relay.db"));
    SF_TRY(db.execute(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
        "PRAGMA cache_size = -65536; PRAGMA mmap_size = 1099511627776;"
        "CREATE TABLE input (sequence INTEGER PRIMARY KEY, payload BLOB);"
        "CREATE TABLE output (sequence INTEGER PRIMARY KEY, payload BLOB);"
        "CREATE TABLE position (sequence INTEGER); INSERT INTO position VALUES (0); BEGIN"));
    const auto insert = [&](const SqliteConnection::Statement& into,
                            std::string_view payload) -> Result<void> {
        SF_TRY(db.checked(
            sqlite3_bind_blob64(into.get(), 1, payload.data(), payload.size(), SQLITE_STATIC)));
        return db.run(into);
    };
    const auto input = SF_TRY(db.prepare("INSERT INTO input (payload) VALUES (?)"));
    for (std::uint64_t record = 0; record < job.records; ++record) {
        SF_TRY(insert(input, job.workload.payload(record)));
    }
    SF_TRY(db.execute("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)"));

    const auto select = SF_TRY(db.prepare(fmt::format(
        "SELECT payload FROM input WHERE sequence > (SELECT sequence FROM position) LIMIT {}",
        records_per_commit)));
    const auto output = SF_TRY(db.prepare("INSERT INTO output (payload) VALUES (?)"));
    Relayed relayed;
    const Clock::time_point start = Clock::now();
    while (relayed.seen.records < job.records) {
        SF_TRY(check_not_interrupted());
        SF_TRY(db.execute("BEGIN"));
        while (sqlite3_step(select.get()) == SQLITE_ROW) {
            const std::string_view payload{
                static_cast<const char*>(sqlite3_column_blob(select.get(), 0)),
                static_cast<std::size_t>(sqlite3_column_bytes(select.get(), 0))};
            relayed.seen.add(payload);
            SF_TRY(insert(output, payload));
        }
        SF_TRY(db.checked(sqlite3_reset(select.get())));
        SF_TRY(db.execute(
            fmt::format("UPDATE position SET sequence = {}; COMMIT", relayed.seen.records)));
    }
    relayed.took = Clock::now() - start;

    const auto count = SF_TRY(db.prepare("SELECT count(*) FROM output"));
    if (sqlite3_step(count.get()) == SQLITE_ROW) {
        relayed.stored = static_cast<std::uint64_t>(sqlite3_column_int64(count.get(), 0));
    }
    SF_TRY(db.checked(sqlite3_reset(count.get())));
    return relayed;
}

}  // namespace streamfile::bench
