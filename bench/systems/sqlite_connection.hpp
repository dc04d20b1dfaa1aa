#pragma once

#include "format/errors/try.hpp"

#include <sqlite3.h>
#include <filesystem>
#include <memory>

namespace streamfile::bench {

/// A database that only this connection uses.
class SqliteConnection {
public:
    using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

    Result<void> open(const std::filesystem::path& file) {
        sqlite3* opened = nullptr;
        const int status = sqlite3_open_v2(
            file.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
            nullptr);
        db_.reset(opened);
        SF_TRY(checked(status));
        return execute("PRAGMA locking_mode = EXCLUSIVE");
    }

    Result<void> execute(const std::string& sql) {
        return checked(sqlite3_exec(db_.get(), sql.c_str(), nullptr, nullptr, nullptr));
    }

    Result<Statement> prepare(const std::string& sql) {
        sqlite3_stmt* prepared = nullptr;
        SF_TRY(checked(sqlite3_prepare_v3(db_.get(), sql.c_str(), -1, SQLITE_PREPARE_PERSISTENT,
                                          &prepared, nullptr)));
        return Statement{prepared, sqlite3_finalize};
    }

    /// Runs a statement that returns no rows. `sqlite3_reset` returns any error of the step.
    Result<void> run(const Statement& statement) {
        sqlite3_step(statement.get());
        return checked(sqlite3_reset(statement.get()));
    }

    Result<void> checked(int status) {
        if (status == SQLITE_OK) return {};
        return detail::fail(ErrorCode::io, "SQLite: {}", sqlite3_errmsg(db_.get()));
    }

private:
    std::unique_ptr<sqlite3, decltype(&sqlite3_close)> db_{nullptr, sqlite3_close};
};

}  // namespace streamfile::bench
