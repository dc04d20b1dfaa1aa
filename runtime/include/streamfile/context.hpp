#pragma once

/// @file
/// The context, through which a handler reads its message, publishes and uses values, and the token
/// that settles a message later.

#include <streamfile/codec.hpp>
#include <streamfile/cursor.hpp>
#include <streamfile/duration.hpp>
#include <streamfile/export.hpp>
#include <streamfile/outcome.hpp>
#include <streamfile/position.hpp>
#include <streamfile/publisher.hpp>
#include <streamfile/record.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile {

namespace detail {
struct Delivery;
struct Deferral;
}  // namespace detail

/// Names a message through all its retry copies and dead letters. Use it as an idempotency key.
struct STREAMFILE_API MessageId {
    /// Where the message comes from.
    /// - On a file, it is the file's id, as `FileInfo::id` gave it when the message was appended.
    /// - In a pipeline, it is a random value for each run of the stage. A pipe carries no ids, so
    ///   every line gets a new `MessageId`, even a retry copy.
    /// - On Pub/Sub, it is `projects/ID`. A dead letter there gets a new `MessageId`.
    std::string origin;
    /// The key under which the message was first appended.
    std::string key;
    /// The sequence that the message got when it was first appended.
    Sequence sequence = 0;

    /// Returns `ORIGIN/KEY/SEQUENCE`.
    [[nodiscard]] std::string to_string() const;
    auto operator<=>(const MessageId&) const = default;
};

class Token;

/// One delivery of one message, as its handler sees it. The context, and every view that it gives,
/// is valid until the handler returns. Only one thread may use a context at a time.
///
/// Only a file has values. On any other broker `get`, `scan`, `require`, `set` and `erase` fail. As
/// with `publish`, an `ack` or a `drop` after a failed call is treated as if the handler had
/// thrown.
class STREAMFILE_API Context {
public:
    /// A context can be moved but not copied, since a copy that outlived the handler's call would
    /// refer to a later message. Use `defer` to keep a message.
    Context(Context&&) noexcept = default;
    Context& operator=(Context&&) noexcept = default;

    [[nodiscard]] const Record& record() const { return *record_; }
    [[nodiscard]] HeadersView headers() const { return record_->headers; }
    /// Returns the record's position in its key. A seek to this position delivers the record again,
    /// unless it is a retry copy.
    [[nodiscard]] Position position() const { return Position::sequence(record_->sequence); }
    /// Returns the number of this delivery, counted from 1.
    [[nodiscard]] std::uint32_t attempt() const;
    /// Returns the id that names the message through all its retries. In a restored file, this may
    /// have to read the file. If that fails, the id is empty, and an `ack` or a `drop` is treated
    /// as if the handler had thrown.
    [[nodiscard]] MessageId id() const;
    /// Returns the subscription's name, which is empty in a replay.
    [[nodiscard]] std::string_view subscription() const;
    /// Returns a stop token that is signalled when the app or the subscription begins to stop, or
    /// when the `timeout` is up.
    [[nodiscard]] std::stop_token stop_token() const;

    /// Adds a record to the commit that settles this message. The record is written exactly once if
    /// the outcome is `ack` or `drop`, and otherwise never. The result need not be checked: after a
    /// failed call, an `ack` or a `drop` is treated as if the handler had thrown.
    ///
    /// There are two exceptions to "exactly once". Pub/Sub has no commits, so there the record is
    /// published at least once, before the message is settled. A replay stores no position, so it
    /// publishes the record again in every run.
    Result<void> publish(const NewRecord& record) { return stage(nullptr, record); }

    /// Encodes a value, and adds it as a record to the commit that settles this message.
    template <class T, Encoder<T> Codec = DefaultCodec<T>>
    Result<void> publish(std::string_view key, const T& value, const PublishOptions& options = {},
                         const Codec& codec = {}) {
        return stage(nullptr, key, codec.encode(value), options);
    }

    /// Publishes a record to `broker` if this message's outcome is `ack` or `drop`. For the
    /// subscription's own broker, this is the same as `publish`. Any other broker must acknowledge
    /// the record before this message is settled, so it gets the record at least once.
    Result<void> publish_to(const Publisher& broker, const NewRecord& record) {
        return stage(&broker, record);
    }

    /// Encodes a value, and publishes it to `broker` if this message's outcome is `ack` or `drop`.
    template <class T, Encoder<T> Codec = DefaultCodec<T>>
    Result<void> publish_to(const Publisher& broker, std::string_view key, const T& value,
                            const PublishOptions& options = {}, const Codec& codec = {}) {
        return stage(&broker, key, codec.encode(value), options);
    }

    /// Reads a value of the subscription's file, with the changes that this call of the handler has
    /// made. If someone else changes the value before the message is settled, the handler's answer
    /// and all that it did through its contexts are discarded. The handler is then called again,
    /// which does not use up an attempt.
    [[nodiscard]] Result<std::optional<std::string>> get(std::string_view name);
    /// Reads all values whose names start with `prefix`, in order of name. The handler is also
    /// called again if such a value is added. Checking that holds up the file's writers, so keep
    /// the list short.
    [[nodiscard]] Result<std::vector<NamedValue>> scan(std::string_view prefix);
    /// Reads a value, and fails with `conflict` unless it is `value` or, for `std::nullopt`,
    /// absent.
    Result<void> require(std::string_view name, std::optional<std::string_view> value);

    /// Sets a value in the commit that settles this message, if the outcome is `ack` or `drop`. It
    /// takes the same arguments as `Batch::set`.
    Result<void> set(std::string_view name, std::string_view value) {
        return change(name, value, std::nullopt);
    }
    /// Sets a value that expires after `lifetime`, if the outcome is `ack` or `drop`.
    template <class Rep, class Period>
    Result<void> set(std::string_view name, std::string_view value,
                     std::chrono::duration<Rep, Period> lifetime) {
        return change(name, value, detail::saturated(lifetime));
    }
    /// Erases a value in the commit that settles this message, if the outcome is `ack` or `drop`.
    Result<void> erase(std::string_view name) { return change(name, std::nullopt, std::nullopt); }

    /// Moves the subscription to `position` in this message's key, in the commit that settles this
    /// message. Delivery goes on from `position` once the messages in flight are settled. Waiting
    /// retries keep waiting. Only a file can seek: any other broker logs an error.
    void seek(Position position);

    /// Hands the message, with what was published and set so far, to a token that settles it later.
    /// The handler's own answer is then ignored. A second call gives an empty token.
    [[nodiscard]] Token defer();

private:
    friend detail::RuntimeAccess;
    Context(detail::Delivery* delivery, const Record* record)
        : delivery_(delivery), record_(record) {}

    template <class Payload>
    Result<void> stage(const Publisher* broker, std::string_view key, const Payload& payload,
                       const PublishOptions& options) {
        if (!payload) return refuse(payload.error());
        return stage(broker, detail::record_of(key, *payload, options));
    }
    Result<void> stage(const Publisher* broker, const NewRecord& record);
    Result<void> refuse(const Error& error);
    Result<void> change(std::string_view name, std::optional<std::string_view> value,
                        std::optional<std::chrono::nanoseconds> lifetime);

    detail::Delivery* delivery_;
    const Record* record_;
};

/// The right to settle a message later. Any thread may use a token, but only one at a time. It owns
/// a copy of the message, and may outlive the app.
///
/// Destroying an unsettled token answers `retry`. But if the app is stopping or the subscription
/// has stopped, the message is abandoned instead, which costs no attempt.
class STREAMFILE_API Token {
public:
    /// Makes an empty token.
    Token();
    Token(Token&&) noexcept;
    Token& operator=(Token&&) noexcept;
    ~Token();

    /// Returns false if the token is empty, as it is once it is settled or moved from.
    explicit operator bool() const { return deferral_ != nullptr; }

    /// Returns the context, through which to read the message, publish, use values and seek. The
    /// token must not be empty.
    [[nodiscard]] Context& context();

    /// Settles the message and empties the token. The settlement is committed soon afterwards, and
    /// if the process dies before that, the message is delivered again. Fails with `closed` if the
    /// app has stopped, and then the next run delivers the message again. Also fails if Pub/Sub
    /// refuses the answer. Fails with `conflict` if a value that was read for the message has
    /// changed, and then the handler gets the message again, as the same attempt. Fails with
    /// `timeout` if the subscription's `timeout` has already failed the attempt.
    Result<void> settle(Outcome outcome);

private:
    friend Context;
    std::unique_ptr<detail::Deferral> deferral_;
};

}  // namespace streamfile
