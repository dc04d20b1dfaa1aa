// The functions of the C interface for readers and their records.

#include "bindings/c/arguments.hpp"
#include "bindings/c/status.hpp"
#include "engine/read/log_reader.hpp"
#include "engine/store/handle.hpp"

struct sf_reader {
    streamfile::Reader reader;
    /// The record that was handed out last.
    sf_record record = {};
};

namespace streamfile::detail::c {
namespace {

Result<HeadersView> headers_of(const sf_record* record) {
    return HeadersAccess::view(
        SF_TRY(view_of(SF_TRY(required(record, "record"))->encoded_headers, "encoded_headers")));
}

[[gnu::noinline]] sf_status read_any_record(sf_reader* reader, std::int64_t timeout_ms,
                                            const sf_record** record) {
    return status_of([&]() -> Result<sf_status> {
        SF_TRY(clear_output(record, "record"));
        Reader& source = SF_TRY(required(reader, "reader"))->reader;
        const std::optional<Record> next =
            SF_TRY(timeout_ms == 0 ? source.next() : source.next(SF_TRY(timeout_of(timeout_ms))));
        if (!next) return source.at_end_of_stream() ? SF_END : SF_NONE;
        reader->record = record_of(*next);
        *record = &reader->record;
        return SF_OK;
    });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

sf_status sf_read(sf_store* store, const char* pattern, const sf_read_options* options,
                  sf_reader** reader) {
    return status_of([&]() -> Result<void> {
        SF_TRY(clear_output(reader, "reader"));
        SF_TRY(required(store, "store"));
        SF_TRY(required(pattern, "pattern"));
        const sf_read_options given = SF_TRY(read_growing(options));
        SF_TRY(check_flags(given.flags, SF_READ_DURABLE));
        ReadOptions read_options;
        if ((given.flags & SF_READ_DURABLE) != 0) read_options.visibility = Durability::durable;
        const Position start = SF_TRY(position_of(given.start_at, given.start_value));
        Reader opened = SF_TRY(store->store.read_matching(pattern, start, read_options));
        *reader = new sf_reader{std::move(opened)};
        return {};
    });
}

sf_status sf_reader_next(sf_reader* reader, int64_t timeout_ms, const sf_record** record) {
    // Most records lie in a block that is open. Passing them through a `Result` would make reading
    // a quarter slower than in C++.
    if (reader != nullptr && record != nullptr && timeout_ms >= SF_FOREVER) [[likely]] {
        if (Record plain; Access::log_reader(reader->reader).next_if_plain(plain)) [[likely]] {
            reader->record = record_of(plain);
            *record = &reader->record;
            return SF_OK;
        }
    }
    return read_any_record(reader, timeout_ms, record);
}

void sf_reader_free(sf_reader* reader) {
    delete reader;
}

sf_status sf_find_header(const sf_record* record, const char* name, sf_bytes* value) {
    return status_of([&]() -> Result<sf_status> {
        SF_TRY(required(value, "value"));
        const std::optional<std::string_view> found =
            SF_TRY(headers_of(record)).find(SF_TRY(required(name, "name")));
        *value = bytes_of(found.value_or(std::string_view{}));
        return found ? SF_OK : SF_NONE;
    });
}

sf_status sf_get_header(const sf_record* record, size_t index, sf_header* header) {
    return status_of([&]() -> Result<sf_status> {
        *SF_TRY(required(header, "header")) = {};
        for (const Header found : SF_TRY(headers_of(record))) {
            if (index-- > 0) continue;
            *header = {bytes_of(found.name), bytes_of(found.value)};
            return SF_OK;
        }
        return SF_END;
    });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace streamfile::detail::c
