#pragma once

/// @file
/// Publishers, which send records to a broker from outside a handler.

#include <streamfile/codec.hpp>
#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/record.hpp>
#include <streamfile/store.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace streamfile {

namespace detail {
class ConnectionHolder;
struct RuntimeAccess;
}  // namespace detail

/// The optional parts of a record that is published from a value.
struct PublishOptions {
    Headers headers = {};
    /// Sets `NewRecord::partition_key`.
    std::string partition_key = {};
    /// Sets `NewRecord::idempotency_key`. Any broker but a file refuses a record that has it.
    std::string idempotency_key = {};
    /// Sets `NewRecord::expected_last`. Any broker but a file refuses a record that has it.
    std::optional<Sequence> expected_last = {};
    /// Sets `NewRecord::deliver_at`. Any broker but a file refuses a record that has it.
    std::optional<Timestamp> deliver_at = {};
};

namespace detail {
/// The record that is published. It is a view of the three arguments.
inline NewRecord record_of(std::string_view key, std::string_view payload,
                           const PublishOptions& options) {
    return {key,
            payload,
            options.headers,
            options.partition_key,
            {},
            options.idempotency_key,
            options.expected_last,
            options.deliver_at};
}
}  // namespace detail

/// Publishes to one broker from outside a handler. A publisher is thread-safe and cheap to copy. It
/// may be made before its app starts and may outlive it, and fails with `closed` while the app is
/// not running. One that was moved from may only be assigned to or destroyed.
class STREAMFILE_API Publisher {
public:
    /// The callback that receives the result of `submit`.
    using Completion = std::function<void(Result<Appended>)>;

    /// Publishes a record, and blocks until the broker has acknowledged it. The error codes are
    /// those of `Store::commit`: after `outcome_unknown`, for example, the record may have been
    /// published.
    [[nodiscard]] Result<Appended> publish(const NewRecord& record) const;

    /// Encodes a value, publishes it, and blocks until the broker has acknowledged the record.
    /// Fails if either the encoding or the publishing does.
    template <class T, Encoder<T> Codec = DefaultCodec<T>>
    [[nodiscard]] Result<Appended> publish(std::string_view key, const T& value,
                                           const PublishOptions& options = {},
                                           const Codec& codec = {}) const {
        const auto payload = codec.encode(value);
        if (!payload) return tl::unexpected(payload.error());
        return publish(detail::record_of(key, *payload, options));
    }

    /// Publishes without waiting for the result. It may block while many earlier records have no
    /// result yet. Records land in the order of the calls, but on Pub/Sub that holds only within a
    /// partition key. `done` is called exactly once, before the app has stopped. It may run on any
    /// thread, including the caller's, and at the same time as a handler.
    void submit(const NewRecord& record, Completion done) const;

    /// Encodes a value, and publishes it without waiting for the result. If the encoding fails,
    /// `done` is called at once with the error.
    template <class T, Encoder<T> Codec = DefaultCodec<T>>
    void submit(std::string_view key, const T& value, Completion done,
                const PublishOptions& options = {}, const Codec& codec = {}) const {
        const auto payload = codec.encode(value);
        if (payload) {
            submit(detail::record_of(key, *payload, options), std::move(done));
        } else if (done) {
            done(tl::unexpected(payload.error()));
        }
    }

private:
    friend detail::RuntimeAccess;
    explicit Publisher(std::shared_ptr<detail::ConnectionHolder> holder)
        : holder_(std::move(holder)) {}
    std::shared_ptr<detail::ConnectionHolder> holder_;
};

}  // namespace streamfile
