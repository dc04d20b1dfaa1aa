#pragma once

/// @file
/// The outcomes with which a handler answers a message.

#include <streamfile/duration.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace streamfile {

/// How a delivery ended. It is a plain value. Handlers make one with `streamfile::ack`,
/// `streamfile::drop`, `streamfile::retry`, `streamfile::retry_after`, `streamfile::postpone`,
/// `streamfile::dead_letter` or `streamfile::deferred`. The constructors let a test build an
/// outcome that only the runtime gives, such as `undecodable`, to compare with.
class Outcome {
public:
    /// The kinds of outcome. Only the runtime gives `undecodable`, `exception`, `crashed`,
    /// `abandoned` and `timed_out`, which middleware and `TestApp` may see. A handler gives the
    /// others.
    enum class Kind : std::uint8_t {
        ack,
        drop,
        retry,
        retry_after,
        dead_letter,
        deferred,
        undecodable,  ///< The codec refused the payload.
        exception,    ///< The handler threw, or what it published could not be sent.
        crashed,      ///< The process died in the last attempt that `max_attempts` allowed.
        abandoned,    ///< Left unsettled by a shutdown or a seek, at the cost of no attempt.
        timed_out,    ///< There was no answer within the subscription's `timeout`.
        postponed,
    };

    /// Makes an `ack`.
    Outcome() = default;
    /// Makes an outcome with no delay and no reason.
    explicit Outcome(Kind kind) : kind_(kind) {}
    /// Makes an outcome with a delay.
    Outcome(Kind kind, std::chrono::nanoseconds delay) : kind_(kind), delay_(delay) {}
    /// Makes an outcome with a reason.
    Outcome(Kind kind, std::string reason) : kind_(kind), reason_(std::move(reason)) {}

    [[nodiscard]] Kind kind() const { return kind_; }
    /// Returns the delay of a `retry_after` or `postponed` outcome.
    [[nodiscard]] std::chrono::nanoseconds delay() const { return delay_; }
    /// Returns why the delivery has failed, if that is known.
    [[nodiscard]] const std::string& reason() const { return reason_; }

    /// Returns the same outcome with a reason, which is logged. Its first 2,048 bytes are also
    /// stored with a waiting retry and, after the last attempt, in the dead letter.
    [[nodiscard]] Outcome because(std::string reason) const {
        Outcome explained{kind_, delay_};
        explained.reason_ = std::move(reason);
        return explained;
    }

    bool operator==(const Outcome&) const = default;

private:
    Kind kind_ = Kind::ack;
    std::chrono::nanoseconds delay_{0};
    std::string reason_;
};

/// What a batch handler answers: one outcome for all its messages, or one for each.
using Outcomes = std::variant<Outcome, std::vector<Outcome>>;

/// Answers that the message is done. What the handler published is kept.
[[nodiscard]] inline Outcome ack() {
    return Outcome{Outcome::Kind::ack};
}

/// Answers that the message is done, and is counted as dropped. As with `ack`, what the handler
/// published is kept.
[[nodiscard]] inline Outcome drop() {
    return Outcome{Outcome::Kind::drop};
}

/// Delivers the message again after the subscription's back-off, or at once if it has none. Without
/// `max_attempts`, only the first five retries come at once, and later ones get the default
/// `Backoff`. After the last attempt the message is given up, as if by `dead_letter`. What the
/// handler published is discarded, and only `retry_in_order` holds up later messages.
[[nodiscard]] inline Outcome retry() {
    return Outcome{Outcome::Kind::retry};
}

/// Delivers the message again after `delay`, and never earlier. On a file the wait survives a
/// crash. After the last attempt the message is given up. What the handler published is discarded,
/// and only `retry_in_order` holds up later messages. Without `max_attempts`, a delay of under 1 ms
/// is replaced by the default back-off from the sixth attempt on.
template <class Rep, class Period>
[[nodiscard]] Outcome retry_after(std::chrono::duration<Rep, Period> delay) {
    return {Outcome::Kind::retry_after, detail::saturated(delay)};
}

/// Delivers the message again after `delay`, without using up an attempt. The delay is at least 1
/// ms. A message that is only postponed never runs out of attempts. On a file the wait survives a
/// crash. What the handler published is discarded, and only `retry_in_order` holds up later
/// messages.
template <class Rep, class Period>
[[nodiscard]] Outcome postpone(std::chrono::duration<Rep, Period> delay) {
    return {Outcome::Kind::postponed, detail::saturated(delay)};
}

/// Gives the message up at once. It goes to the dead-letter key or, if there is none, is only
/// logged. What the handler published is discarded. The dead letter carries the first 2,048 bytes
/// of `reason`.
[[nodiscard]] inline Outcome dead_letter(std::string reason) {
    return {Outcome::Kind::dead_letter, std::move(reason)};
}

/// What a handler answers after `Context::defer`. The token gives the real outcome.
[[nodiscard]] inline Outcome deferred() {
    return Outcome{Outcome::Kind::deferred};
}

}  // namespace streamfile
