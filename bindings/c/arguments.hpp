#pragma once

#include <streamfile/streamfile.h>
#include <streamfile/limits.hpp>
#include <streamfile/position.hpp>
#include <streamfile/store.hpp>

#include "format/errors/try.hpp"
#include "format/headers/headers_access.hpp"

#include <chrono>
#include <optional>
#include <string>
#include <type_traits>

struct sf_store {
    streamfile::Store store;
};

// Checks what a C program passes in, and converts between its types and the library's. `name` is
// always that of the argument, for the error's message.
//
// The checks that run for each record are always inlined. A call that returns a `Result` would be a
// good part of the time that adding a record to a batch takes.
namespace streamfile::detail::c {

[[gnu::cold]] tl::unexpected<Error> is_null(const char* name);

template <class T>
[[gnu::always_inline]] inline Result<T*> required(T* pointer, const char* name) {
    if (pointer == nullptr) [[unlikely]]
        return is_null(name);
    return pointer;
}

/// Checks the place for a pointer that a function hands out, and sets that pointer to null.
template <class T>
[[gnu::always_inline]] inline Result<void> clear_output(T** place, const char* name) {
    *SF_TRY(required(place, name)) = nullptr;
    return {};
}

[[gnu::cold]] tl::unexpected<Error> is_too_large(std::size_t size_bytes, const char* name);

[[gnu::always_inline]] inline Result<std::string_view> view_of(sf_bytes bytes, const char* name) {
    if (bytes.size == 0) return std::string_view{};
    if (bytes.data == nullptr) return is_null(name);
    // Nothing may be larger than a commit. This also refuses a negative size that was converted.
    if (bytes.size > limits::commit_bytes) return is_too_large(bytes.size, name);
    return std::string_view{static_cast<const char*>(bytes.data), bytes.size};
}

inline sf_bytes bytes_of(std::string_view view) {
    return {view.data(), view.size()};
}

/// Returns nothing for 0, which selects a default.
Result<std::optional<std::chrono::milliseconds>> duration_of(std::int64_t milliseconds,
                                                             const char* name);
Result<std::chrono::nanoseconds> timeout_of(std::int64_t timeout_ms);
Result<Position> position_of(std::uint32_t start_at, std::int64_t start_value);
Result<void> check_flags(std::uint64_t flags, std::uint64_t known);

/// The size that a struct had in the first release with this interface. Specialise it when one
/// grows.
template <class Struct>
inline constexpr std::size_t first_size = sizeof(Struct);

/// Copies a struct that can grow from `given` to `known`, which is zero and has `known_size` bytes.
Result<void> copy_growing(const void* given, void* known, std::size_t known_size,
                          std::size_t least_size);

/// Reads a struct that can grow, whichever release the caller was compiled against. Null gives the
/// defaults.
template <class Struct>
Result<Struct> read_growing(const Struct* given) {
    // A program need not zero padding, which a later release would then take for a field.
    static_assert(std::has_unique_object_representations_v<Struct>);
    Struct known{};
    if (given != nullptr) SF_TRY(copy_growing(given, &known, sizeof known, first_size<Struct>));
    return known;
}

/// A record to append, which points into the caller's memory.
class RecordArgument {
public:
    /// Call it once.
    Result<void> read(const sf_new_record* given);
    [[nodiscard]] const NewRecord& view() const { return record_; }

private:
    Result<void> read_whole(const sf_new_record& given);
    Result<void> read_headers(const sf_new_record& given);

    Headers headers_;
    NewRecord record_;
};

[[gnu::always_inline]] inline sf_record record_of(const Record& record) {
    return {bytes_of(record.key),
            record.sequence,
            record.timestamp.time_since_epoch().count(),
            bytes_of(record.payload),
            bytes_of(record.partition_key),
            bytes_of(HeadersAccess::encoded(record.headers))};
}

/// Hands out a value as `sf_get` does.
Result<sf_status> copy_value(const std::optional<std::string>& found, char** value,
                             std::size_t* size);

/// Calls `set` on a batch, a store or a context, with the arguments of `sf_set`.
template <class Target>
Result<void> set_value(Target& target, const char* name, sf_bytes value, std::int64_t lifetime_ms) {
    SF_TRY(required(name, "name"));
    const std::string_view bytes = SF_TRY(view_of(value, "value"));
    const auto lifetime = SF_TRY(duration_of(lifetime_ms, "lifetime_ms"));
    const auto set = [&] {
        return lifetime ? target.set(name, bytes, *lifetime) : target.set(name, bytes);
    };
    if constexpr (std::is_void_v<decltype(set())>) {
        set();
        return {};
    } else {
        return set();
    }
}

}  // namespace streamfile::detail::c
