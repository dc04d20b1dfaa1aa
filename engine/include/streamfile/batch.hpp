#pragma once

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

/// Records on any keys, and changes to values, that are committed together or not at all. Only one
/// thread may use a batch at a time. A batch that was moved from is empty.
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
    void add(std::string_view key, std::string_view payload, const Headers& headers = {});

    /// Sets a value, which lives until it is changed or erased. If the batch changes a value twice,
    /// the later change wins. A name or a value that is past its limit makes the commit fail, as a
    /// bad record does. Values need format 2.
    void set(std::string_view name, std::string_view value);
    /// Sets a value that is gone once `lifetime` has passed since the commit. The lifetime must be
    /// greater than zero, and is rounded up to whole milliseconds.
    void set(std::string_view name, std::string_view value, std::chrono::nanoseconds lifetime);
    template <class Rep, class Period>
    void set(std::string_view name, std::string_view value,
             std::chrono::duration<Rep, Period> lifetime) {
        set(name, value, detail::saturated(lifetime));
    }
    void erase(std::string_view name);
    /// Makes the commit fail with `conflict` unless the value is `value` or, for `std::nullopt`, is
    /// absent. It is the value before this commit that counts.
    void require(std::string_view name, std::optional<std::string_view> value);

    /// Empties the batch. It keeps its memory for reuse, unless it had grown large.
    void clear();

    /// Whether nothing was added. A batch whose records were all refused is not empty, so that the
    /// caller still commits it and gets the error.
    [[nodiscard]] bool empty() const;
    /// The number of records.
    [[nodiscard]] std::size_t size() const;
    /// The size of the batch, as it is counted towards `limits::commit_bytes`.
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
