#pragma once

/// @file
/// The types through which a program receives the log lines of an app or a store.

#include <streamfile/export.hpp>

#include <concepts>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

namespace streamfile {

/// The severity of a log line.
enum class LogLevel : std::uint8_t { info, warning, error };

/// Returns the name of the enumerator. The view is always valid.
[[nodiscard]] STREAMFILE_API std::string_view to_string(LogLevel level);

/// One log line of an app or a store. Its views are valid only during the call of the sink.
struct LogEvent {
    LogLevel level = LogLevel::info;
    /// The name of the app. Empty in a store's log lines.
    std::string_view app;
    /// The name of the subscription that the event concerns. Empty if it concerns no single
    /// subscription.
    std::string_view subscription;
    /// The text of the line. It holds no control characters: text from handlers and payloads is
    /// quoted and escaped.
    std::string_view message;
};

/// Receives log lines. Any thread of the app or the store may call it, but only one at a time.
using LogSink = std::function<void(const LogEvent&)>;

namespace detail {

/// Holds a `LogSink`, or nothing. `StoreOptions` uses this in place of a `std::function`, so that
/// options with no sink can be `constexpr`.
class OptionalLogSink {
public:
    constexpr OptionalLogSink() = default;
    template <std::convertible_to<LogSink> Function>
    OptionalLogSink(Function sink) : sink_(new LogSink(std::move(sink))) {}
    constexpr OptionalLogSink(const OptionalLogSink& other)
        : sink_(other.sink_ == nullptr ? nullptr : new LogSink(*other.sink_)) {}
    constexpr OptionalLogSink& operator=(OptionalLogSink other) noexcept {
        std::swap(sink_, other.sink_);
        return *this;
    }
    constexpr ~OptionalLogSink() {
        if (sink_ != nullptr) delete sink_;
    }

    [[nodiscard]] LogSink get() const { return sink_ == nullptr ? LogSink{} : *sink_; }

private:
    LogSink* sink_ = nullptr;
};

}  // namespace detail
}  // namespace streamfile
