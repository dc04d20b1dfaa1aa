#pragma once

/// @file
/// The harness that runs an app inside a test.

#include <streamfile/app.hpp>
#include <streamfile/codec.hpp>
#include <streamfile/duration.hpp>
#include <streamfile/export.hpp>
#include <streamfile/store.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile {

namespace detail {
class TestRun;
}

/// A record that owns its bytes.
struct TestMessage {
    std::string key;
    std::string payload;
    Headers headers = {};
    std::string partition_key = {};
    /// The record's time. It is optional in `TestAppOptions::records`, and always set in a message
    /// that `TestApp` returns.
    std::optional<Timestamp> timestamp = {};
    /// The record's sequence, which is ignored in `TestAppOptions::records`.
    Sequence sequence = 0;

    /// Decodes the payload as a `T`.
    template <class T, Decoder<T> Codec = DefaultCodec<T>>
    [[nodiscard]] Result<T> as(const Codec& codec = {}) const {
        return codec.decode(payload);
    }
};

/// One settled delivery that a `TestApp` has recorded.
struct TestDelivery {
    /// The subscription's name, or `replay:KEY` for a replay, as `SubscriptionStats::name` gives
    /// it.
    std::string subscription;
    TestMessage message;
    std::uint32_t attempt = 0;
    Outcome outcome;
    /// When it was settled, counted from the start of the test.
    std::chrono::nanoseconds elapsed{0};
};

/// Settings of a `TestApp`.
struct TestAppOptions {
    /// If one call of a `TestApp` method leads to more deliveries than this, it fails with
    /// `limit_exceeded`.
    std::size_t max_deliveries = 50'000;
    /// Records that the first broker holds before the app starts, for example for a replay to read.
    std::vector<TestMessage> records = {};
    /// Values that the first broker holds before the app starts. That broker must be a file.
    std::map<std::string, std::string> values = {};
};

/// Runs an unchanged `App` inside a test, with the real engine and runtime. The app's own files are
/// not touched. Handlers run on the calling thread, one at a time. Calls fail once the app or one
/// of its subscriptions has failed. Destroying the `TestApp` stops the app. Only one thread may use
/// it at a time.
///
/// A call that takes no broker uses the first broker that was added to the app.
class STREAMFILE_API TestApp {
public:
    /// Starts the app on files in memory, with a clock that moves only in `advance`, and jitter
    /// from a fixed seed.
    [[nodiscard]] static Result<TestApp> start(App& app, const TestAppOptions& options = {});
    /// Starts the app with the real clock, on real files in a new temporary directory. The
    /// directory is removed when the `TestApp` is destroyed.
    [[nodiscard]] static Result<TestApp> start_live(App& app, const TestAppOptions& options = {});

    TestApp(TestApp&&) noexcept;
    TestApp& operator=(TestApp&&) noexcept;
    ~TestApp();

    /// Publishes a record, and then calls `settle`.
    [[nodiscard]] Result<void> publish(const NewRecord& record);
    /// Publishes a record to `broker`, and then calls `settle`.
    [[nodiscard]] Result<void> publish(const Broker& broker, const NewRecord& record);

    /// Encodes a value, publishes it, and then calls `settle`.
    template <class T, Encoder<T> Codec = DefaultCodec<T>>
    [[nodiscard]] Result<void> publish(std::string_view key, const T& value,
                                       const PublishOptions& options = {},
                                       const Codec& codec = {}) {
        const auto payload = codec.encode(value);
        if (!payload) return tl::unexpected(payload.error());
        return publish(detail::record_of(key, *payload, options));
    }

    /// Runs handlers until the only work left is waiting for time to pass or for a token to be
    /// settled. Call it after using a `Publisher` or settling a token.
    [[nodiscard]] Result<void> settle();
    /// Calls `settle` repeatedly until `done` returns true, which is useful when other threads
    /// settle tokens. Fails with `timeout` once `timeout` has passed in real time.
    [[nodiscard]] Result<void> settle_until(
        const std::function<bool()>& done,
        std::chrono::milliseconds timeout = std::chrono::seconds{10});
    /// Lets time pass, and calls `settle` at each moment on the way at which something falls due.
    [[nodiscard]] Result<void> advance(std::chrono::nanoseconds duration);
    /// Lets time pass by a duration in any unit.
    template <class Rep, class Period>
    [[nodiscard]] Result<void> advance(std::chrono::duration<Rep, Period> duration) {
        return advance(detail::saturated(duration));
    }

    /// Returns the settled deliveries of this key's messages, to any subscription, in order.
    [[nodiscard]] std::vector<TestDelivery> deliveries(std::string_view key) const;
    /// Returns the outcomes of `deliveries(key)`.
    [[nodiscard]] std::vector<Outcome> outcomes(std::string_view key) const;
    /// Returns every record under the key, except the retry copies that a subscription sent to
    /// itself.
    [[nodiscard]] Result<std::vector<TestMessage>> published(std::string_view key) const;
    /// Returns the records under a key of `broker`, with the same exception for retry copies.
    [[nodiscard]] Result<std::vector<TestMessage>> published(const Broker& broker,
                                                             std::string_view key) const;

    /// Returns the store that stands in for the first broker's file. Use it to read and change
    /// values.
    [[nodiscard]] Result<Store> store() const;
    /// Returns the store that stands in for the file of `broker`.
    [[nodiscard]] Result<Store> store(const Broker& broker) const;

private:
    explicit TestApp(std::unique_ptr<detail::TestRun> run);
    std::unique_ptr<detail::TestRun> run_;
};

}  // namespace streamfile
