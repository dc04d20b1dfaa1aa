#pragma once

/// @file
/// Batches, which group records and changes to values into one atomic commit.

#include <streamfile/duration.hpp>
#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/record.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

namespace streamfile {

namespace detail {
class Commit;
struct Access;
}  // namespace detail

/// A group of records, on any keys, and of changes to values that is committed completely or not at
/// all. Only one thread may use a batch at a time. A batch that was moved from is empty.
class STREAMFILE_API Batch {
public:
    Batch();
    Batch(Batch&&) noexcept;
    Batch& operator=(Batch&&) noexcept;
    ~Batch();

    /// Copies a record into the batch. If `check_record` refuses the record, or it would take the
    /// batch past `limits::commit_bytes`, it is not copied, and committing the batch fails with
    /// that error.
    void add(const NewRecord& record);
    /// Copies a record with this key, payload and headers into the batch.
    void add(std::string_view key, std::string_view payload, const Headers& headers = {});

    /// Sets a value, which lives until it is changed or erased. If the batch changes a value twice,
    /// the later change wins. A name or a value that is past its limit makes the commit fail, as a
    /// bad record does. Values need format 2.
    void set(std::string_view name, std::string_view value);
    /// Sets a value that is gone once `lifetime` has passed since the commit. The lifetime must be
    /// greater than zero, and is rounded up to whole milliseconds.
    void set(std::string_view name, std::string_view value, std::chrono::nanoseconds lifetime);
    /// Sets a value with a lifetime in any unit.
    template <class Rep, class Period>
    void set(std::string_view name, std::string_view value,
             std::chrono::duration<Rep, Period> lifetime) {
        set(name, value, detail::saturated(lifetime));
    }
    /// Erases a value.
    void erase(std::string_view name);
    /// Makes the commit fail with `conflict` unless the value is `value` or, for `std::nullopt`, is
    /// absent. The check uses the value as it was before this commit.
    void require(std::string_view name, std::optional<std::string_view> value);

    /// Empties the batch. It keeps its memory for reuse, unless it had grown large.
    void clear();

    /// Returns true if nothing was added. A batch whose records were all refused is not empty, so
    /// that the caller still commits it and gets the error.
    [[nodiscard]] bool empty() const;
    /// Returns the number of records.
    [[nodiscard]] std::size_t size() const;
    /// Returns the size of the batch, as it is counted towards `limits::commit_bytes`.
    [[nodiscard]] std::size_t size_bytes() const;

private:
    friend detail::Access;
    detail::Commit& commit();

    std::unique_ptr<detail::Commit> commit_;
};

/// Checks a record without appending it. Fails with `invalid_argument` for a bad key, or with
/// `limit_exceeded` if the record exceeds one of the `limits`.
[[nodiscard]] STREAMFILE_API Result<void> check_record(const NewRecord& record);

}  // namespace streamfile
