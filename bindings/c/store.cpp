// The functions of the C interface for stores, batches and values.

#include "bindings/c/arguments.hpp"
#include "bindings/c/status.hpp"

#include <memory>

struct sf_batch {
    streamfile::Batch batch;
};

struct sf_cursor {
    streamfile::Cursor<streamfile::NamedValue> cursor;
    std::optional<streamfile::NamedValue> found = {};
    /// Points into `found`.
    sf_named_value value = {};
};

namespace streamfile::detail::c {
namespace {

Result<StoreOptions> store_options_of(const sf_store_options* pointer) {
    const sf_store_options given = SF_TRY(read_growing(pointer));
    SF_TRY(check_flags(given.flags, SF_OPEN_READ_ONLY | SF_OPEN_MUST_EXIST | SF_OPEN_WRITTEN |
                                        SF_OPEN_COMPRESSED | SF_OPEN_MAPPED | SF_OPEN_PLAIN_IO));
    const auto has = [&](std::uint64_t flag) { return (given.flags & flag) != 0; };
    StoreOptions options{.read_only = has(SF_OPEN_READ_ONLY),
                         .must_exist = has(SF_OPEN_MUST_EXIST),
                         .mapped = has(SF_OPEN_MAPPED)};
    if (has(SF_OPEN_WRITTEN)) options.durability = Durability::written;
    if (has(SF_OPEN_COMPRESSED)) options.compression = Compression::zstd;
    if (has(SF_OPEN_PLAIN_IO)) options.io_path = IoPath::plain;
    if (given.buffer_bytes > 0) options.buffer_bytes = given.buffer_bytes;
    const auto set = [](std::chrono::milliseconds& option, std::int64_t milliseconds,
                        const char* name) -> Result<void> {
        option = SF_TRY(duration_of(milliseconds, name)).value_or(option);
        return {};
    };
    SF_TRY(set(options.sync_interval, given.sync_interval_ms, "sync_interval_ms"));
    SF_TRY(set(options.lock_timeout, given.lock_timeout_ms, "lock_timeout_ms"));
    SF_TRY(set(options.wait_for_space, given.wait_for_space_ms, "wait_for_space_ms"));
    SF_TRY(set(options.idempotency_window, given.idempotency_window_ms, "idempotency_window_ms"));
    return options;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

sf_status sf_open(const char* path, const sf_store_options* options, sf_store** store) {
    return status_of([&]() -> Result<void> {
        SF_TRY(clear_output(store, "store"));
        SF_TRY(required(path, "path"));
        Store opened = SF_TRY(Store::open(path, SF_TRY(store_options_of(options))));
        *store = new sf_store{std::move(opened)};
        return {};
    });
}

sf_status sf_close(sf_store* store) {
    const std::unique_ptr<sf_store> owned{store};
    return status_of([&] { return owned ? owned->store.close() : Result<void>{}; });
}

sf_status sf_flush(sf_store* store) {
    return status_of(
        [&]() -> Result<void> { return SF_TRY(required(store, "store"))->store.flush(); });
}

sf_status sf_mark_end_of_stream(sf_store* store) {
    return status_of([&]() -> Result<void> {
        return SF_TRY(required(store, "store"))->store.mark_end_of_stream();
    });
}

sf_status sf_append(sf_store* store, const sf_new_record* record, sf_appended* appended) {
    return status_of([&]() -> Result<void> {
        SF_TRY(required(store, "store"));
        RecordArgument argument;
        SF_TRY(argument.read(record));
        const Appended at = SF_TRY(store->store.append(argument.view()));
        if (appended != nullptr) *appended = {at.sequence, at.duplicate};
        return {};
    });
}

sf_status sf_batch_new(sf_batch** batch) {
    return status_of([&]() -> Result<void> {
        SF_TRY(clear_output(batch, "batch"));
        *batch = new sf_batch;
        return {};
    });
}

void sf_batch_free(sf_batch* batch) {
    delete batch;
}

sf_status sf_batch_clear(sf_batch* batch) {
    return status_of([&]() -> Result<void> {
        SF_TRY(required(batch, "batch"))->batch.clear();
        return {};
    });
}

sf_status sf_batch_add(sf_batch* batch, const sf_new_record* record) {
    return status_of([&]() -> Result<void> {
        SF_TRY(required(batch, "batch"));
        RecordArgument argument;
        SF_TRY(argument.read(record));
        batch->batch.add(argument.view());
        return {};
    });
}

sf_status sf_batch_set(sf_batch* batch, const char* name, sf_bytes value, int64_t lifetime_ms) {
    return status_of([&]() -> Result<void> {
        return set_value(SF_TRY(required(batch, "batch"))->batch, name, value, lifetime_ms);
    });
}

sf_status sf_batch_erase(sf_batch* batch, const char* name) {
    return status_of([&]() -> Result<void> {
        SF_TRY(required(batch, "batch"))->batch.erase(SF_TRY(required(name, "name")));
        return {};
    });
}

sf_status sf_batch_require(sf_batch* batch, const char* name, sf_bytes value) {
    return status_of([&]() -> Result<void> {
        const std::string_view bytes = SF_TRY(view_of(value, "value"));
        SF_TRY(required(batch, "batch"))->batch.require(SF_TRY(required(name, "name")), bytes);
        return {};
    });
}

sf_status sf_batch_require_absent(sf_batch* batch, const char* name) {
    return status_of([&]() -> Result<void> {
        SF_TRY(required(batch, "batch"))
            ->batch.require(SF_TRY(required(name, "name")), std::nullopt);
        return {};
    });
}

sf_status sf_commit(sf_store* store, const sf_batch* batch, sf_appended* appended,
                    size_t capacity) {
    return status_of([&]() -> Result<void> {
        SF_TRY(required(store, "store"));
        const std::size_t count = SF_TRY(required(batch, "batch"))->batch.size();
        if (appended != nullptr && capacity < count) {
            return fail(ErrorCode::invalid_argument, "capacity is {}, and the batch has {} records",
                        capacity, count);
        }
        const Committed committed = SF_TRY(store->store.commit(batch->batch));
        if (appended == nullptr) return {};
        for (std::size_t index = 0; index < count; ++index)
            appended[index] = {committed.sequences[index], false};
        for (const std::size_t index : committed.duplicates) appended[index].duplicate = true;
        return {};
    });
}

sf_status sf_get(sf_store* store, const char* name, char** value, size_t* size) {
    return status_of([&]() -> Result<sf_status> {
        SF_TRY(clear_output(value, "value"));
        SF_TRY(required(store, "store"));
        return copy_value(SF_TRY(store->store.get(SF_TRY(required(name, "name")))), value, size);
    });
}

sf_status sf_set(sf_store* store, const char* name, sf_bytes value, int64_t lifetime_ms) {
    return status_of([&]() -> Result<void> {
        return set_value(SF_TRY(required(store, "store"))->store, name, value, lifetime_ms);
    });
}

sf_status sf_erase(sf_store* store, const char* name) {
    return status_of([&]() -> Result<void> {
        return SF_TRY(required(store, "store"))->store.erase(SF_TRY(required(name, "name")));
    });
}

sf_status sf_scan(sf_store* store, const char* prefix, sf_cursor** cursor) {
    return status_of([&]() -> Result<void> {
        SF_TRY(clear_output(cursor, "cursor"));
        SF_TRY(required(store, "store"));
        Cursor<NamedValue> opened = SF_TRY(store->store.scan(SF_TRY(required(prefix, "prefix"))));
        *cursor = new sf_cursor{std::move(opened)};
        return {};
    });
}

sf_status sf_cursor_next(sf_cursor* cursor, const sf_named_value** value) {
    return status_of([&]() -> Result<sf_status> {
        SF_TRY(clear_output(value, "value"));
        SF_TRY(required(cursor, "cursor"));
        cursor->found = SF_TRY(cursor->cursor.next());
        if (!cursor->found) return SF_END;
        const NamedValue& found = *cursor->found;
        cursor->value = {bytes_of(found.name), bytes_of(found.value),
                         found.expires.value_or(Timestamp{}).time_since_epoch().count()};
        *value = &cursor->value;
        return SF_OK;
    });
}

void sf_cursor_free(sf_cursor* cursor) {
    delete cursor;
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace streamfile::detail::c
