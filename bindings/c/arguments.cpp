#include "bindings/c/arguments.hpp"

#include <streamfile/limits.hpp>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

namespace streamfile::c {
namespace {

using detail::fail;

/// No struct will ever grow to this size, so a larger `struct_size` was never set.
constexpr std::size_t max_struct_bytes = 4096;
constexpr std::chrono::milliseconds longest_duration = std::chrono::years{100};

std::optional<Timestamp> time_of(std::int64_t nanoseconds) {
    if (nanoseconds == 0) return std::nullopt;
    return Timestamp{std::chrono::nanoseconds{nanoseconds}};
}

Result<void> add_headers(const sf_new_record& record, Headers& headers) {
    if (record.header_count > limits::header_count) {
        return fail(ErrorCode::limit_exceeded, "header_count is {}, and the limit is {}",
                    record.header_count, limits::header_count);
    }
    for (const sf_header& header :
         std::span{SF_TRY(required(record.headers, "headers")), record.header_count}) {
        const std::string_view name = SF_TRY(view_of(header.name, "a header's name"));
        headers.add(name, SF_TRY(view_of(header.value, "a header's value")));
    }
    return {};
}

}  // namespace

tl::unexpected<Error> is_null(const char* name) {
    return fail(ErrorCode::invalid_argument, "{} must not be null", name);
}

Result<std::string_view> view_of(sf_bytes bytes, const char* name) {
    if (bytes.size == 0) return std::string_view{};
    // Nothing may be larger than a commit. This also refuses a negative size that was converted.
    if (bytes.size > limits::commit_bytes) [[unlikely]] {
        return fail(ErrorCode::limit_exceeded, "{} has {} bytes, which is more than a commit holds",
                    name, bytes.size);
    }
    return std::string_view{static_cast<const char*>(SF_TRY(required(bytes.data, name))),
                            bytes.size};
}

Result<std::optional<std::chrono::milliseconds>> duration_of(std::int64_t milliseconds,
                                                             const char* name) {
    if (milliseconds == 0) return std::nullopt;
    if (milliseconds > 0 && milliseconds <= longest_duration.count())
        return std::chrono::milliseconds{milliseconds};
    return fail(ErrorCode::invalid_argument, "{} is {}, and must be from 0 to 100 years", name,
                milliseconds);
}

Result<std::chrono::nanoseconds> timeout_of(std::int64_t timeout_ms) {
    if (timeout_ms == SF_FOREVER) return longest_duration;
    if (timeout_ms >= 0) return detail::saturated(std::chrono::milliseconds{timeout_ms});
    return fail(ErrorCode::invalid_argument,
                "timeout_ms is {}, and must be 0 or more, or SF_FOREVER", timeout_ms);
}

Result<Position> position_of(std::uint32_t start_at, std::int64_t start_value) {
    const auto number = static_cast<std::uint64_t>(start_value);
    if (start_at == SF_START_BEGINNING && start_value == 0) return Position::beginning();
    if (start_at == SF_START_END && start_value == 0) return Position::end();
    if (start_at == SF_START_SEQUENCE && start_value >= 0) return Position::sequence(number);
    if (start_at == SF_START_LAST && start_value >= 0) return Position::last(number);
    if (start_at == SF_START_TIME)
        return Position::time(Timestamp{std::chrono::nanoseconds{start_value}});
    return fail(ErrorCode::invalid_argument, "start_at {} with start_value {} is no position",
                start_at, start_value);
}

Result<void> check_flags(std::uint64_t flags, std::uint64_t known) {
    if ((flags & ~known) == 0) return {};
    return fail(ErrorCode::invalid_argument,
                "flags has bits that this release does not know: {:#x}", flags & ~known);
}

Result<void> copy_growing(const void* given, void* known, std::size_t known_size) {
    const std::size_t size = *static_cast<const std::size_t*>(given);
    if (size == 0 || size % sizeof size != 0 || size > max_struct_bytes) {
        return fail(ErrorCode::invalid_argument,
                    "struct_size is {}: set it to the sizeof of its struct", size);
    }
    const std::string_view bytes{static_cast<const char*>(given), size};
    if (bytes.find_first_not_of('\0', known_size) != std::string_view::npos) {
        return fail(ErrorCode::invalid_argument,
                    "a field is set that only a later release of the library knows");
    }
    std::memcpy(known, given, std::min(size, known_size));
    return {};
}

Result<NewRecord> new_record_of(const sf_new_record* given, Headers& headers) {
    const sf_new_record record = SF_TRY(read_growing(SF_TRY(required(given, "record"))));
    SF_TRY(check_flags(record.flags, SF_RECORD_EXPECTS_LAST));
    const bool expects_last = (record.flags & SF_RECORD_EXPECTS_LAST) != 0;
    if (record.expected_last != 0 && !expects_last) {
        return fail(ErrorCode::invalid_argument,
                    "expected_last needs the flag SF_RECORD_EXPECTS_LAST");
    }
    if (record.header_count > 0) SF_TRY(add_headers(record, headers));
    return NewRecord{SF_TRY(required(record.key, "key")),
                     SF_TRY(view_of(record.payload, "payload")),
                     headers.empty() ? HeadersView{} : headers.view(),
                     SF_TRY(view_of(record.partition_key, "partition_key")),
                     time_of(record.timestamp_ns),
                     SF_TRY(view_of(record.idempotency_key, "idempotency_key")),
                     expects_last ? std::optional{record.expected_last} : std::nullopt,
                     time_of(record.deliver_at_ns)};
}

Result<sf_status> copy_value(const std::optional<std::string>& found, char** value,
                             std::size_t* size) {
    if (size != nullptr) *size = 0;
    if (!found) return SF_NONE;
    *value = static_cast<char*>(std::malloc(found->size() + 1));
    if (*value == nullptr) throw std::bad_alloc{};
    std::memcpy(*value, found->c_str(), found->size() + 1);
    if (size != nullptr) *size = found->size();
    return SF_OK;
}

}  // namespace streamfile::c

sf_bytes sf_text(const char* text) {
    return {text, text == nullptr ? 0 : std::strlen(text)};
}
