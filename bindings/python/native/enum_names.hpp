#pragma once

#include <streamfile/file_broker.hpp>
#include <streamfile/inspect.hpp>
#include <streamfile/monitoring.hpp>
#include <streamfile/trace.hpp>

#include <array>

// Python has a text for each constant of an enum. Each list is in the order of the constants.
namespace streamfile::python {

constexpr auto names_of(Durability) {
    return std::array{"written", "durable"};
}
constexpr auto names_of(Compression) {
    return std::array{"none", "zstd"};
}
constexpr auto names_of(IoPath) {
    return std::array{"io_uring", "plain"};
}
constexpr auto names_of(FileKind) {
    return std::array{"streamfile", "seastreamer"};
}
constexpr auto names_of(LogLevel) {
    return std::array{"info", "warning", "error"};
}
constexpr auto names_of(Until) {
    return std::array{"stopped", "end_of_stream", "idle"};
}
constexpr auto names_of(Ordering) {
    return std::array{"none", "per_partition", "per_key"};
}
constexpr auto names_of(OnFailure) {
    return std::array{"retry", "dead_letter", "drop", "stop"};
}
constexpr auto names_of(WaitingRetries) {
    return std::array{"report", "wait"};
}
constexpr auto names_of(SubscriptionState) {
    return std::array{"standby", "running", "paused", "ended", "failed"};
}
constexpr auto names_of(WaitReason) {
    return std::array{"retry", "postponed", "delay"};
}
constexpr auto names_of(TracedRecord::Kind) {
    return std::array{"original", "retry_copy", "dead_letter", "redriven_copy"};
}
constexpr auto names_of(MessageStanding::State) {
    return std::array{"unsettled", "waiting", "given_up", "settled"};
}
constexpr auto names_of(Outcome::Kind) {
    return std::array{"ack",         "drop",      "retry",       "retry_after",
                      "dead_letter", "deferred",  "undecodable", "exception",
                      "crashed",     "abandoned", "timed_out",   "postponed"};
}

}  // namespace streamfile::python
