#include "bindings/c/arguments.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

namespace streamfile::detail::c {
namespace {

/// No struct will ever grow to this size, so a larger `struct_size` was never set.
constexpr std::size_t max_struct_bytes = 4096;

Timestamp time_of(std::int64_t nanoseconds) {
    return Timestamp{std::chrono::nanoseconds{nanoseconds}};
}

}  // namespace

tl::unexpected<Error> is_null(const char* name) {
    return fail(ErrorCode::invalid_argument, "{} must not be null", name);
}

tl::unexpected<Error> is_too_large(std::size_t size_bytes, const char* name) {
    return fail(ErrorCode::limit_exceeded, "{} has {} bytes, which is more than a commit holds",
                name, size_bytes);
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
    if (timeout_ms >= 0) return saturated(std::chrono::milliseconds{timeout_ms});
    return fail(ErrorCode::invalid_argument,
                "timeout_ms is {}, and must be 0 or more, or SF_FOREVER", timeout_ms);
}

Result<Position> position_of(std::uint32_t start_at, std::int64_t start_value) {
    const auto number = static_cast<std::uint64_t>(start_value);
    if (start_at == SF_START_BEGINNING && start_value == 0) return Position::beginning();
    if (start_at == SF_START_END && start_value == 0) return Position::end();
    if (start_at == SF_START_SEQUENCE && start_value >= 0) return Position::sequence(number);
    if (start_at == SF_START_LAST && start_value >= 0) return Position::last(number);
    if (start_at == SF_START_TIME) return Position::time(time_of(start_value));
    return fail(ErrorCode::invalid_argument, "start_at {} with start_value {} is no position",
                start_at, start_value);
}

Result<void> check_flags(std::uint64_t flags, std::uint64_t known) {
    if ((flags & ~known) == 0) return {};
    return fail(ErrorCode::invalid_argument,
                "flags has bits that this release does not know: {:#x}", flags & ~known);
}

Result<void> copy_growing(const void* given, void* known, std::size_t known_size,
                          std::size_t least_size) {
    const std::size_t size = *static_cast<const std::size_t*>(given);
    if (size < least_size || size % sizeof size != 0 || size > max_struct_bytes) {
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

Result<void> RecordArgument::read(const sf_new_record* given) {
    if (SF_TRY(required(given, "record"))->struct_size == sizeof *given) [[likely]]
        return read_whole(*given);
    return read_whole(SF_TRY(read_growing(given)));
}

Result<void> RecordArgument::read_whole(const sf_new_record& given) {
    record_.key = SF_TRY(required(given.key, "key"));
    record_.payload = SF_TRY(view_of(given.payload, "payload"));
    record_.partition_key = SF_TRY(view_of(given.partition_key, "partition_key"));
    record_.idempotency_key = SF_TRY(view_of(given.idempotency_key, "idempotency_key"));
    if (given.timestamp_ns != 0) record_.timestamp = time_of(given.timestamp_ns);
    if (given.deliver_at_ns != 0) record_.deliver_at = time_of(given.deliver_at_ns);
    if (given.flags != 0) {
        SF_TRY(check_flags(given.flags, SF_RECORD_EXPECTS_LAST));
        record_.expected_last = given.expected_last;
    } else if (given.expected_last != 0) {
        return fail(ErrorCode::invalid_argument,
                    "expected_last needs the flag SF_RECORD_EXPECTS_LAST");
    }
    if (given.header_count > 0) return read_headers(given);
    return {};
}

Result<void> RecordArgument::read_headers(const sf_new_record& given) {
    if (given.header_count > limits::header_count) {
        return fail(ErrorCode::limit_exceeded, "header_count is {}, and the limit is {}",
                    given.header_count, limits::header_count);
    }
    for (const sf_header& header :
         std::span{SF_TRY(required(given.headers, "headers")), given.header_count}) {
        const std::string_view name = SF_TRY(view_of(header.name, "a header's name"));
        headers_.add(name, SF_TRY(view_of(header.value, "a header's value")));
    }
    record_.headers = headers_;
    return {};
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

}  // namespace streamfile::detail::c

sf_bytes sf_text(const char* text) {
    return {text, text == nullptr ? 0 : std::strlen(text)};
}
