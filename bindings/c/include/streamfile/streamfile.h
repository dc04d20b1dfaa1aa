/// @file
/// The C interface of streamfile. It needs C11, and docs/c.md introduces it.
///
/// These rules hold for every function, unless its comment says otherwise.
///
/// - **Errors.** A function returns a status, which is negative for an error. `sf_last_error` then
///   gives the message. A null pointer, or a number that is out of range, is
///   `SF_INVALID_ARGUMENT`.
/// - **Arguments** stay the caller's. The library copies what it needs before it returns.
/// - **Handles** that a function hands out belong to the caller, who passes each to the one
///   function that ends it. That function does nothing for a null handle. Unless the status is
///   `SF_OK`, the handle that a function hands out is null.
/// - **Structs that can grow** begin with `struct_size`. Set it to the `sizeof` of the struct, and
///   leave the fields that you do not need zero, which selects their defaults. A pointer to options
///   may be null.
/// - **Threads.** A store is thread-safe. Any other handle may be used by one thread at a time.
///   Do not cancel a thread that is inside a call.
/// - **Forks.** A child must not use the handles of its parent, and opens the file again.
/// - **Times** are nanoseconds since 1970 in UTC, and durations are milliseconds.
#ifndef STREAMFILE_STREAMFILE_H
#define STREAMFILE_STREAMFILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// Statuses

/// The status that a function returns. The errors are those of `streamfile::ErrorCode`. A commit
/// that fails with any error but `SF_OUTCOME_UNKNOWN` or `SF_NO_MEMORY` was not written. Later
/// releases may add errors.
typedef enum sf_status {
    SF_OK = 0,
    SF_NONE = 1,  ///< There is no such value, or no record or message has come in time.
    SF_END = 2,   ///< No more is coming: the stream, the subscription or the list has ended.

    SF_INVALID_ARGUMENT = -1,   ///< A bad key, name, option or pointer.
    SF_LIMIT_EXCEEDED = -2,     ///< A payload, a value or a commit is too large.
    SF_NOT_FOUND = -3,          ///< There is no such file.
    SF_ALREADY_EXISTS = -4,     ///< A file already exists at the path of a new one.
    SF_PERMISSION_DENIED = -5,  ///< Access to the file or its directory is denied.
    SF_NOT_A_FILE = -6,         ///< The path names a directory, a pipe or a device.
    SF_EMPTY_FILE = -7,         ///< The file has no bytes.
    SF_FOREIGN_FILE = -8,       ///< It is some other program's file.
    SF_NEWER_FORMAT = -9,       ///< A later streamfile wrote it, in a way this one cannot read.
    SF_READ_ONLY = -10,         ///< A write through a store that was opened read-only.
    SF_CLOSED = -11,            ///< The store or the subscription is closed, or is a parent's.
    SF_TIMEOUT = -12,           ///< The write lock could not be had, or an answer came too late.
    SF_CONFLICT = -13,          ///< Someone else has changed what the call relied on.
    SF_NO_SPACE = -14,          ///< The disk, a quota or a retention policy's limit is full.
    SF_IO = -15,                ///< Any other failure of the system.
    SF_DAMAGED = -16,           ///< Stored bytes are wrong or missing.
    SF_FREED = -17,             ///< Retention has freed the records.
    SF_OUTCOME_UNKNOWN = -18,   ///< The commit may or may not have been made.
    SF_NO_MEMORY = -100,        ///< Memory ran out.
} sf_status;

/// Returns the message of the last call on this thread that failed, or "" if none has. The library
/// owns the text, which is valid until another call fails on this thread.
const char* sf_last_error(void);

/// A timeout that never passes. A timeout of 0 does not wait.
enum { SF_FOREVER = -1 };

// Records

/// Bytes that someone else owns. They do not end in a NUL. `data` may be null if `size` is 0.
typedef struct sf_bytes {
    const void* data;
    size_t size;
} sf_bytes;

/// Returns the bytes of a string, without its NUL and without copying. Null gives no bytes.
sf_bytes sf_text(const char* text);

/// One header of a record. Its name and its value may hold any bytes.
typedef struct sf_header {
    sf_bytes name;
    sf_bytes value;
} sf_header;

/// The flags of an `sf_new_record`.
enum {
    /// Fail the commit with `SF_CONFLICT` unless the key's last sequence is `expected_last`.
    SF_RECORD_EXPECTS_LAST = 1,
};

/// A record to append. Set `struct_size`, because the struct can grow. Of the other fields, only
/// `key` is required.
typedef struct sf_new_record {
    size_t struct_size;
    const char* key;
    sf_bytes payload;
    const sf_header* headers;
    size_t header_count;
    sf_bytes partition_key;
    /// Makes it safe to send the record again: a repeat is acknowledged, and is not appended.
    sf_bytes idempotency_key;
    /// The record's time. By default the record gets the time of its commit.
    int64_t timestamp_ns;
    /// Delays the message. Readers see the record at once, but subscriptions get it no earlier than
    /// this.
    int64_t deliver_at_ns;
    /// Either 0 or `SF_RECORD_EXPECTS_LAST`.
    uint64_t flags;
    /// The last sequence that the key must have, if `SF_RECORD_EXPECTS_LAST` is set. The value 0
    /// stands for a key that is not in use.
    uint64_t expected_last;
} sf_new_record;

/// A stored record. The library owns it and its bytes, and later releases may add fields.
typedef struct sf_record {
    sf_bytes key;
    uint64_t sequence;
    int64_t timestamp_ns;
    sf_bytes payload;
    sf_bytes partition_key;
    /// The headers in the library's own form. Use `sf_find_header` or `sf_get_header`.
    sf_bytes encoded_headers;
} sf_record;

/// Finds the first header with this name, whatever its ASCII case, or returns `SF_NONE`. `value`
/// points into the record.
sf_status sf_find_header(const sf_record* record, const char* name, sf_bytes* value);
/// Gives the header at `index`, counted from 0, or returns `SF_END`. It points into the record.
sf_status sf_get_header(const sf_record* record, size_t index, sf_header* header);

// Stores

/// An open stream file, which `sf_open` makes.
typedef struct sf_store sf_store;

/// The flags of `sf_store_options`.
enum {
    /// Never write to the file or create it.
    SF_OPEN_READ_ONLY = 1,
    /// Fail with `SF_NOT_FOUND` rather than create the file.
    SF_OPEN_MUST_EXIST = 2,
    /// Acknowledge a commit once the kernel has it, rather than once it is synced.
    SF_OPEN_WRITTEN = 4,
    /// Compress what this store writes, with zstd.
    SF_OPEN_COMPRESSED = 8,
    /// Use memory maps, as `StoreOptions::mapped` describes.
    SF_OPEN_MAPPED = 16,
    /// Use plain system calls rather than io_uring.
    SF_OPEN_PLAIN_IO = 32,
};

/// Settings of `sf_open`, which match those of `streamfile::StoreOptions`. The struct can grow.
typedef struct sf_store_options {
    size_t struct_size;
    /// Any of the `SF_OPEN_...` flags, combined with `|`.
    uint64_t flags;
    int64_t sync_interval_ms;
    int64_t lock_timeout_ms;
    int64_t wait_for_space_ms;
    int64_t idempotency_window_ms;
    size_t buffer_bytes;
} sf_store_options;

/// Opens the file, or creates it. End the store with `sf_close`. It logs to standard error.
sf_status sf_open(const char* path, const sf_store_options* options, sf_store** store);
/// Makes all commits durable, and frees the store even if that fails. Close its subscriptions
/// first. Its readers and cursors go on working. No other thread may be using the store.
sf_status sf_close(sf_store* store);
/// Makes all that the store has committed durable.
sf_status sf_flush(sf_store* store);
/// Tells followers and subscriptions that no more is coming. The next append removes the mark.
sf_status sf_mark_end_of_stream(sf_store* store);

/// The sequence that a commit gave to one record.
typedef struct sf_appended {
    uint64_t sequence;
    /// Whether the record was a repeat. `sequence` is then that of the first record.
    bool duplicate;
} sf_appended;

/// Commits one record. `appended` may be null.
sf_status sf_append(sf_store* store, const sf_new_record* record, sf_appended* appended);

// Batches

/// Records, and changes to values, that are committed together or not at all. If one of them has a
/// bad key or name, or is too large, it is `sf_commit` that fails.
typedef struct sf_batch sf_batch;

/// Makes an empty batch. End it with `sf_batch_free`.
sf_status sf_batch_new(sf_batch** batch);
/// Frees a batch.
void sf_batch_free(sf_batch* batch);
/// Empties a batch, so that it can be used again.
sf_status sf_batch_clear(sf_batch* batch);
/// Copies a record into the batch.
sf_status sf_batch_add(sf_batch* batch, const sf_new_record* record);
/// Sets a value. With a `lifetime_ms` of 0 it lives until it is changed or erased.
sf_status sf_batch_set(sf_batch* batch, const char* name, sf_bytes value, int64_t lifetime_ms);
/// Erases a value when the batch is committed.
sf_status sf_batch_erase(sf_batch* batch, const char* name);
/// Makes the commit fail with `SF_CONFLICT` unless the value called `name` equals `value`.
sf_status sf_batch_require(sf_batch* batch, const char* name, sf_bytes value);
/// Makes the commit fail with `SF_CONFLICT` if there is a value called `name`.
sf_status sf_batch_require_absent(sf_batch* batch, const char* name);

/// Commits the batch, which stays as it is. `appended` may be null. Otherwise it has room for
/// `capacity` items, and gets one for each record. Too little room is an error, and commits
/// nothing.
sf_status sf_commit(sf_store* store, const sf_batch* batch, sf_appended* appended, size_t capacity);

// Values

/// Gives a copy of a value, or returns `SF_NONE`. The copy is followed by a NUL, which `size` does
/// not count. It belongs to the caller, who passes it to `free`. `size` may be null.
sf_status sf_get(sf_store* store, const char* name, char** value, size_t* size);
/// Sets a value, in a commit of its own. With a `lifetime_ms` of 0 it does not expire.
sf_status sf_set(sf_store* store, const char* name, sf_bytes value, int64_t lifetime_ms);
/// Erases a value, in a commit of its own.
sf_status sf_erase(sf_store* store, const char* name);

/// A value that a cursor has found. The library owns it, and later releases may add fields.
typedef struct sf_named_value {
    sf_bytes name;
    sf_bytes value;
    /// When its lifetime ends, or 0 if it has none.
    int64_t expires_ns;
} sf_named_value;

/// A cursor over values, which `sf_scan` makes.
typedef struct sf_cursor sf_cursor;

/// Lists the values whose names start with `prefix`, in order. End it with `sf_cursor_free`.
sf_status sf_scan(sf_store* store, const char* prefix, sf_cursor** cursor);
/// Gives the next value, or returns `SF_END`. It is valid until the next call on the cursor.
sf_status sf_cursor_next(sf_cursor* cursor, const sf_named_value** value);
/// Frees a cursor.
void sf_cursor_free(sf_cursor* cursor);

// Readers

/// The kinds of position at which a reader or a subscription starts.
enum {
    /// Reading starts at the oldest record that is kept.
    SF_START_BEGINNING = 0,
    /// Only the records that are appended later are read.
    SF_START_END = 1,
    /// `start_value` is a sequence.
    SF_START_SEQUENCE = 2,
    /// `start_value` is a time.
    SF_START_TIME = 3,
    /// The last `start_value` records are read.
    SF_START_LAST = 4,
};

/// The flags of `sf_read_options`.
enum {
    /// Return a record only once it is synced, so that a power cut cannot take it back.
    SF_READ_DURABLE = 1,
};

/// Settings of `sf_read`. The struct can grow.
typedef struct sf_read_options {
    size_t struct_size;
    /// Either 0 or `SF_READ_DURABLE`.
    uint32_t flags;
    /// One of `SF_START_...`.
    uint32_t start_at;
    /// The sequence, time or count that `start_at` calls for.
    int64_t start_value;
} sf_read_options;

/// A reader of records, which `sf_read` makes.
typedef struct sf_reader sf_reader;

/// Reads one key, or all that match a pattern, in which `*` stands for any run of characters. End
/// the reader with `sf_reader_free`.
sf_status sf_read(sf_store* store, const char* pattern, const sf_read_options* options,
                  sf_reader** reader);
/// Gives the next record, which is valid until the next call on the reader. At the end of the file
/// it waits up to `timeout_ms` for any process to append, and then returns `SF_NONE`. If the file
/// has the end-of-stream mark, it returns `SF_END` instead, without waiting.
///
/// After `SF_DAMAGED` or `SF_FREED`, the next call goes on after the records that are gone. After
/// any other error it tries the same place again.
sf_status sf_reader_next(sf_reader* reader, int64_t timeout_ms, const sf_record** record);
/// Frees a reader.
void sf_reader_free(sf_reader* reader);

// Subscriptions

/// The flags of `sf_subscribe_options`.
enum {
    /// The processes that run this subscription divide its messages, rather than stand by.
    SF_SUBSCRIBE_SHARED = 1,
    /// A lane waits for the retry of its message.
    SF_SUBSCRIBE_RETRY_IN_ORDER = 2,
    /// Damaged records are logged and skipped, rather than stop the subscription.
    SF_SUBSCRIBE_SKIP_DAMAGE = 4,
    /// A record is delivered once it is written, rather than once it is synced.
    SF_SUBSCRIBE_WRITTEN = 8,
};

/// Which messages are held back until those before them are settled.
enum { SF_ORDERING_NONE = 0, SF_ORDERING_PER_PARTITION = 1, SF_ORDERING_PER_KEY = 2 };

/// When a subscription ends. With `SF_UNTIL_END_OF_STREAM` it ends once it has settled everything
/// and the file has the end-of-stream mark. With `SF_UNTIL_IDLE` it ends as soon as it has settled
/// everything, and with `SF_UNTIL_STOPPED` only when it is closed.
enum { SF_UNTIL_END_OF_STREAM = 0, SF_UNTIL_IDLE = 1, SF_UNTIL_STOPPED = 2 };

/// Settings of `sf_subscribe`, which match those of `streamfile::Subscription`. The struct can
/// grow.
typedef struct sf_subscribe_options {
    size_t struct_size;
    /// Any of the `SF_SUBSCRIBE_...` flags, combined with `|`.
    uint32_t flags;
    /// One of `SF_START_...`. It says where the first run starts.
    uint32_t start_at;
    /// The sequence, time or count that `start_at` calls for.
    int64_t start_value;
    /// One of `SF_UNTIL_...`.
    uint32_t until;
    /// One of `SF_ORDERING_...`.
    uint32_t ordering;
    /// How often one message may be delivered. By default there is no limit.
    uint32_t max_attempts;
    /// How many messages may be read and not settled. The default is 1,024.
    uint32_t max_in_flight;
    /// The key for the messages that are given up. It needs `max_attempts`.
    const char* dead_letter;
    /// The wait after the first `SF_RETRY`, which then doubles up to the ceiling. If this and
    /// `backoff_ceiling_ms` are both 0, there is no wait. If only this is 0, the wait is 100 ms.
    int64_t backoff_initial_ms;
    /// The longest wait before a retry. If only this is 0, the ceiling is at least a minute.
    int64_t backoff_ceiling_ms;
    /// The attempt fails if a message is not settled this long after it was received.
    int64_t timeout_ms;
    /// At most this many messages are received in any stretch of time as long as
    /// `rate_limit_period_ms`. One that comes again after `SF_CONFLICT` counts only once.
    uint64_t rate_limit_count;
    /// The period to which `rate_limit_count` applies.
    int64_t rate_limit_period_ms;
} sf_subscribe_options;

/// A running subscription, which `sf_subscribe` makes.
typedef struct sf_subscription sf_subscription;
/// One delivery of a message, which `sf_receive` gives and `sf_settle` ends.
typedef struct sf_message sf_message;

/// Subscribes to a key or a pattern. The position is stored under `name`. Threads of the library
/// commit settlements and end waits, whether or not the caller is in `sf_receive`. End the
/// subscription with `sf_subscription_close`.
sf_status sf_subscribe(sf_store* store, const char* key, const char* name,
                       const sf_subscribe_options* options, sf_subscription** subscription);
/// Commits and syncs the settlements, and frees the subscription even if that fails. It returns the
/// first error that the subscription has had. Messages that are not settled yet will be delivered
/// again, and must still be passed to `sf_settle`, which frees them.
sf_status sf_subscription_close(sf_subscription* subscription);

/// Waits up to `timeout_ms` for the next message, and then returns `SF_NONE`. Returns `SF_END` once
/// the subscription has ended, or the error that has stopped it. End the message with `sf_settle`.
/// Several may be out at once, and each may go to another thread.
sf_status sf_receive(sf_subscription* subscription, int64_t timeout_ms, sf_message** message);

/// Returns the record, which is valid until the message is settled. Null gives null.
const sf_record* sf_message_record(const sf_message* message);
/// Returns the number of this delivery, from 1. Null gives 0.
uint32_t sf_message_attempt(const sf_message* message);
/// Gives a text that names the message through all its retries. It is valid until the message is
/// settled.
sf_status sf_message_id(sf_message* message, const char** id);

/// Adds a record to the commit that settles the message. The record is written exactly once if the
/// outcome is `SF_ACK` or `SF_DROP`, and otherwise never. If this call fails, or an `expected_last`
/// does not hold at the commit, the attempt fails even with those outcomes, although `sf_settle`
/// succeeds.
sf_status sf_publish(sf_message* message, const sf_new_record* record);
/// Sets a value in the commit that settles the message, under the same rules as `sf_publish`.
sf_status sf_message_set(sf_message* message, const char* name, sf_bytes value,
                         int64_t lifetime_ms);
/// Erases a value in the commit that settles the message, under the same rules as `sf_publish`.
sf_status sf_message_erase(sf_message* message, const char* name);
/// Reads a value as `sf_get` does, with the changes that were made for this message. If someone
/// else changes the value before the message is settled, `sf_settle` returns `SF_CONFLICT`.
sf_status sf_message_get(sf_message* message, const char* name, char** value, size_t* size);

/// The outcomes of a message.
enum {
    /// The message is done.
    SF_ACK = 1,
    /// The message is done, and is counted as dropped.
    SF_DROP = 2,
    /// Deliver it again after the back-off. After the last attempt it is given up.
    SF_RETRY = 3,
    /// Deliver it again after `delay_ms`. After the last attempt it is given up.
    SF_RETRY_AFTER = 4,
    /// Deliver it again after `delay_ms`, as the same attempt.
    SF_POSTPONE = 5,
    /// Give it up at once.
    SF_DEAD_LETTER = 6,
};

/// Settles the message, and frees it. The caller still owns the message only if the call returns
/// `SF_INVALID_ARGUMENT`. `delay_ms` must be 0 for an outcome that has no delay. `reason` may be
/// null. It is logged, and goes into a dead letter.
///
/// The settlement is committed within milliseconds. If the process dies before that, or the call
/// returns `SF_CONFLICT` or `SF_CLOSED`, nothing is published and the message is delivered again.
/// `SF_TIMEOUT` says that the subscription's timeout has already failed the attempt.
///
/// If the disk is full or the write lock is stuck, the commit is tried again later. For a message
/// that has used values or `expected_last`, that happens only inside `sf_receive`.
sf_status sf_settle(sf_message* message, int outcome, int64_t delay_ms, const char* reason);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
