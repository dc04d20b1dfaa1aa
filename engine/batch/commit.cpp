#include "engine/batch/commit.hpp"

#include <streamfile/batch.hpp>
#include <streamfile/duration.hpp>

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/file/delay.hpp"
#include "format/file/value.hpp"
#include "format/headers/header_names.hpp"
#include "format/headers/headers_access.hpp"
#include "format/text/name.hpp"

#include <bitset>

namespace streamfile {
namespace {

/// When a commit's size is counted towards `limits::commit_bytes`, an entry counts as its name and
/// value plus this many bytes. A record counts as at least its key plus this many bytes.
constexpr std::size_t overhead_bytes = 32;
constexpr std::size_t max_extension_bytes = 4096;
constexpr std::size_t min_chunk_bytes = 1024;
constexpr std::size_t max_chunk_bytes = std::size_t{256} << 10;
/// `Commit::clear` keeps the commit's buffers for reuse, unless they take more than this.
constexpr std::size_t kept_bytes = std::size_t{8} << 20;

[[gnu::noinline]] Error past_limit(std::string_view what, std::size_t size, std::size_t limit) {
    return {ErrorCode::limit_exceeded,
            fmt::format("{} is {}, and the limit is {}", what, size, limit)};
}

Result<void> within(std::string_view what, std::size_t size, std::size_t limit) {
    if (size <= limit) [[likely]]
        return {};
    return tl::unexpected(past_limit(what, size, limit));
}

/// Checks the headers against their limits, and returns the bytes that they add to the size of a
/// commit. For each name in `runtime_headers`, one header is exempt from those limits if its value
/// is no longer than `runtime_headers::max_value_bytes`.
Result<std::size_t> measure(HeadersView headers) {
    namespace own = detail::runtime_headers;
    std::bitset<own::all.size()> exempted;
    std::size_t exempted_bytes = 0;
    std::size_t count = 0;
    std::size_t bytes = 0;
    for (const Header header : headers) {
        const std::size_t size = header.name.size() + header.value.size();
        const std::size_t index = std::ranges::find(own::all, header.name) - own::all.begin();
        if (index < own::all.size() && !exempted[index] &&
            header.value.size() <= own::max_value_bytes) {
            exempted.set(index);
            exempted_bytes += size;
        } else {
            ++count;
            bytes += size;
        }
    }
    SF_TRY(within("the number of headers", count, limits::header_count));
    SF_TRY(within("the size of the headers in bytes", bytes, limits::header_bytes));
    return exempted_bytes + std::max(bytes, count);
}

/// Checks the record against its limits, and returns the bytes that it adds to the size of a
/// commit.
Result<std::size_t> measure(const NewRecord& record, std::string_view extension,
                            detail::NameCheck check_key) {
    if (!detail::is_name(record.key)) SF_TRY(check_key("key", record.key, limits::key_bytes));
    const std::size_t header_bytes = record.headers.empty() ? 0 : SF_TRY(measure(record.headers));
    SF_TRY(
        within("the size of the payload in bytes", record.payload.size(), limits::payload_bytes));
    SF_TRY(within("the size of the partition key in bytes", record.partition_key.size(),
                  limits::partition_key_bytes));
    SF_TRY(within("the size of the extension in bytes", extension.size(), max_extension_bytes));
    const std::size_t size_bytes = std::max(
        record.payload.size() + header_bytes + record.partition_key.size() + extension.size(),
        record.key.size() + overhead_bytes);
    if (record.idempotency_key.empty()) [[likely]]
        return size_bytes;
    SF_TRY(within("the size of the idempotency key in bytes", record.idempotency_key.size(),
                  limits::idempotency_key_bytes));
    return size_bytes + record.key.size() + record.idempotency_key.size() + overhead_bytes;
}

}  // namespace

[[gnu::flatten]] Result<void> check_record(const NewRecord& record) {
    SF_TRY(measure(record, {}, detail::check_name));
    return {};
}

namespace detail {

Result<void> check_value_name(std::string_view name) {
    if (name.empty()) return fail(ErrorCode::invalid_argument, "the name of a value is empty");
    return within("the size of a value's name in bytes", name.size(), limits::value_name_bytes);
}

Result<void> check_value(std::string_view name, std::string_view value,
                         std::optional<std::chrono::nanoseconds> lifetime) {
    SF_TRY(check_value_name(name));
    if (lifetime && lifetime->count() <= 0) {
        return fail(ErrorCode::invalid_argument, "the lifetime of value {} is not above zero",
                    quoted(name));
    }
    if (value.size() <= limits::value_bytes) return {};
    return within("the size in bytes of value " + quoted(name), value.size(), limits::value_bytes);
}

PendingRecord pending(const NewRecord& record, std::string_view extension) {
    return {{record.key, 0, record.timestamp.value_or(Timestamp{}), record.headers, record.payload,
             record.partition_key, extension},
            record.timestamp.has_value()};
}

[[gnu::flatten]] void Commit::add(const NewRecord& record, std::string_view extension) {
    const DelayExtension delay{record};
    if (record.deliver_at) extension = delay.view();
    const Result<std::size_t> size_bytes = measure(record, extension, check_key_);
    if (!size_bytes) {
        if (!error_) error_ = size_bytes.error();
        return;
    }
    if (!grow_by(*size_bytes)) return;
    copy(pending(record, extension));
    if (has_condition(record)) [[unlikely]] {
        conditions_.push_back(
            {records_.size() - 1, keep(record.idempotency_key), record.expected_last});
    }
}

inline void Commit::copy(const PendingRecord& added) {
    const std::string_view headers = HeadersAccess::encoded(added.record.headers);
    char* out = room(added.record.key.size() + headers.size() + added.record.payload.size() +
                     added.record.partition_key.size() + added.record.extension.size());
    Record& record = records_.emplace_back(added).record;
    const auto kept = [&](std::string_view bytes) -> std::string_view {
        return {std::exchange(out, copy_bytes(bytes, out)), bytes.size()};
    };
    record.key = kept(record.key);
    record.headers = HeadersAccess::view(kept(headers));
    record.payload = kept(record.payload);
    record.partition_key = kept(record.partition_key);
    record.extension = kept(record.extension);
}

void Commit::set(std::string_view name, std::string_view value) {
    add_entry(entries_, {name, value});
}

void Commit::erase(std::string_view name) {
    add_entry(entries_, {name, std::nullopt});
}

void Commit::require(std::string_view name, std::optional<std::string_view> value) {
    add_entry(requirements_, {name, value});
}

bool Commit::passes(const Result<void>& checked) {
    if (!checked && !error_) error_ = checked.error();
    return checked.has_value();
}

void Commit::set_value(std::string_view name, std::string_view value,
                       std::optional<std::chrono::nanoseconds> lifetime) {
    if (!passes(check_value(name, value, lifetime))) return;
    const std::chrono::milliseconds rounded = std::chrono::ceil<std::chrono::milliseconds>(
        saturated(lifetime.value_or(std::chrono::nanoseconds{0})));
    set(entry_name(Space::value, name), encode_value({value, rounded}));
}

void Commit::erase_value(std::string_view name) {
    if (passes(check_value_name(name))) erase(entry_name(Space::value, name));
}

void Commit::require_value(std::string_view name, std::optional<std::string_view> value) {
    if (passes(check_value(name, value.value_or("")))) {
        require(entry_name(Space::value, name), value);
    }
}

void Commit::add_entry(std::vector<Entry>& list, const Entry& entry) {
    if (grow_by(entry.name.size() + entry.value.value_or("").size() + overhead_bytes)) {
        list.push_back(copy(entry));
    }
}

Entry Commit::copy(const Entry& entry) {
    return {keep(entry.name), entry.value ? std::optional{keep(*entry.value)} : std::nullopt};
}

void Commit::append(const Commit& other) {
    SF_ASSERT(&other != this);
    if (!error_) error_ = other.error_;
    if (!grow_by(other.size_bytes_)) return;
    for (const auto& [record, idempotency_key, expected_last] : other.conditions_) {
        conditions_.push_back({records_.size() + record, keep(idempotency_key), expected_last});
    }
    for (const PendingRecord& record : other.records_) copy(record);
    for (const Entry& entry : other.entries_) entries_.push_back(copy(entry));
    for (const Entry& entry : other.requirements_) requirements_.push_back(copy(entry));
}

bool Commit::grow_by(std::size_t size_bytes) {
    SF_ASSERT(size_bytes_ <= limits::commit_bytes);
    if (size_bytes_ + size_bytes <= limits::commit_bytes) {
        size_bytes_ += size_bytes;
        return true;
    }
    if (!error_) {
        error_ = past_limit("the size of the commit in bytes", size_bytes_ + size_bytes,
                            limits::commit_bytes);
    }
    return false;
}

inline char* Commit::room(std::size_t size) {
    while (chunk_ < chunks_.size() && chunks_[chunk_].capacity() - chunks_[chunk_].size() < size) {
        ++chunk_;
    }
    if (chunk_ == chunks_.size()) [[unlikely]]
        add_chunk(size);
    SF_ASSERT(chunks_[chunk_].capacity() - chunks_[chunk_].size() >= size);
    return chunks_[chunk_].extend(size);
}

void Commit::add_chunk(std::size_t size) {
    chunks_.emplace_back().reserve(
        std::max(size, std::clamp(size_bytes_, min_chunk_bytes, max_chunk_bytes)));
}

std::string_view Commit::keep(std::string_view bytes) {
    char* const kept = room(bytes.size());
    copy_bytes(bytes, kept);
    return {kept, bytes.size()};
}

Commit::Mark Commit::mark() const {
    return {records_.size(),
            entries_.size(),
            requirements_.size(),
            conditions_.size(),
            chunk_,
            chunk_ < chunks_.size() ? chunks_[chunk_].size() : 0,
            size_bytes_,
            error_.has_value()};
}

void Commit::rewind(const Mark& mark) {
    records_.resize(mark.records);
    entries_.resize(mark.entries);
    requirements_.resize(mark.requirements);
    conditions_.resize(mark.conditions);
    for (std::size_t index = mark.chunk; index < chunks_.size(); ++index) {
        chunks_[index].truncate(index == mark.chunk ? mark.chunk_bytes : 0);
    }
    chunk_ = mark.chunk;
    size_bytes_ = mark.size_bytes;
    if (!mark.has_error) error_.reset();
}

void Commit::clear() {
    std::size_t capacity_bytes = 0;
    for (Buffer& chunk : chunks_) {
        capacity_bytes += chunk.capacity();
        chunk.clear();
    }
    if (capacity_bytes > kept_bytes) chunks_.clear();
    records_.clear();
    entries_.clear();
    requirements_.clear();
    conditions_.clear();
    chunk_ = size_bytes_ = 0;
    error_.reset();
}

}  // namespace detail
}  // namespace streamfile
