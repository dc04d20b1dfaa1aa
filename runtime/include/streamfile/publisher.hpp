#pragma once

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
    std::string partition_key = {};
    /// These three are those of `NewRecord`. Only a file honours them: any other broker refuses the
    /// record.
    std::string idempotency_key = {};
    std::optional<Sequence> expected_last = {};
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

/// Publishes to one broker from outside a handler. Thread-safe and cheap to copy. It may be made
/// before its app starts and may outlive it, and fails with `closed` while the app is not running.
/// One that was moved from may only be assigned to or destroyed.
class STREAMFILE_API Publisher {
public:
    using Completion = std::function<void(Result<Appended>)>;

    /// Blocks until the broker has acknowledged the record. The error codes are those of
    /// `Store::commit`: after `outcome_unknown`, for example, the record may have been published.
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
