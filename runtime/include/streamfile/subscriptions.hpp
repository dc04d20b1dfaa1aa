#pragma once

/// @file
/// Functions that describe a file's subscriptions and their waiting messages from outside the apps
/// that run them. They are thread-safe. They neither write nor take a lock, so a read-only store is
/// enough.

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/record.hpp>
#include <streamfile/store.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile {

/// The stored state of one subscription.
struct SubscriptionInfo {
    std::string name;
    /// The key or the pattern that the subscription reads. The counts cover all its keys.
    std::string key;
    /// Records of the key that the subscription has not settled.
    std::uint64_t lag = 0;
    /// Messages that wait for a time: retries, and those that are postponed or delayed.
    std::uint64_t waiting_retries = 0;
    /// How many records the subscription has settled or moved past, including those that retention
    /// has since freed. Only a seek lowers this.
    std::uint64_t settled = 0;
    /// The oldest sequence that the file still keeps and that the subscription, or one of its
    /// waiting retries, still needs. Empty for a pattern.
    std::optional<Sequence> oldest_needed = {};
    /// Whether any process runs the subscription now. Empty if `FILE.lock` cannot be read.
    std::optional<bool> running = {};
    /// Whether an operator has paused it.
    bool paused = false;
};

/// Returns the file's subscriptions, sorted by name.
[[nodiscard]] STREAMFILE_API Result<std::vector<SubscriptionInfo>> subscriptions(
    const Store& store);

/// Returns the time at which the subscription's oldest unsettled message became ready for it. That
/// time is the record's timestamp, or its `deliver_at`. Returns nothing if no message is ready by
/// `now`. It reads a record of each key that the subscription has begun on.
[[nodiscard]] STREAMFILE_API Result<std::optional<Timestamp>> oldest_unsettled(
    const Store& store, std::string_view subscription,
    Timestamp now = std::chrono::system_clock::now());

/// Why a message waits: its handler has failed or has postponed it, or it has a `deliver_at`.
enum class WaitReason : std::uint8_t { retry, postponed, delay };

/// Returns the name of the reason, such as "retry". The view is valid for ever.
[[nodiscard]] STREAMFILE_API std::string_view to_string(WaitReason reason);

/// A message that is put off until a later time.
struct WaitingMessage {
    std::string subscription;
    std::string key;
    Sequence sequence = 0;
    /// When the message is due. The time can be in the past if the subscription is stopped, paused
    /// or busy.
    Timestamp due;
    /// How many attempts the message has used up.
    std::uint32_t attempts = 0;
    WaitReason reason = WaitReason::retry;
    /// What the last attempt has given as its reason, if anything.
    std::string error;
};

/// Calls `visit` for each message that waits for the subscription, or for any subscription if none
/// is named. The listing ends when `visit` returns false. Messages are sorted by subscription, key
/// and sequence. A delayed message is listed once the subscription has come to it.
[[nodiscard]] STREAMFILE_API Result<void> list_waiting(
    const Store& store, std::optional<std::string_view> subscription,
    const std::function<bool(const WaitingMessage&)>& visit);

/// If the record is a retry copy, returns the name of the subscription that asked for it. The view
/// points into the record.
[[nodiscard]] STREAMFILE_API std::optional<std::string_view> retry_for(const Record& record);

}  // namespace streamfile
