#pragma once

#include "engine/store/handle.hpp"
#include "runtime/delivery/delivery.hpp"
#include "runtime/persistence/entries.hpp"
#include "runtime/subscription/spec.hpp"

// These functions build the records that a settlement appends: retry copies and dead letters.
namespace streamfile::detail {

/// The subscription that appends a copy or a dead letter.
struct Sender {
    SubscriptionId id{};
    std::string_view name;
};

/// The key under which a retry copy of the record goes.
inline std::string_view copy_key(const Settings& settings, const Record& record) {
    return settings.out_retry_key ? *settings.out_retry_key : record.key;
}

/// Whether a copy of the record would stay within the byte limit of `key`, after `earlier_bytes` of
/// other records that are not yet committed.
bool has_room_for_copy(const Handle& handle, std::string_view key, const Record& record,
                       std::size_t earlier_bytes);

/// Adds to `commit` a retry copy of `record`, which has been delivered `attempts` times. The copy
/// goes under `key`. If that is the record's own key, the copy is delivered only to `sender`, and
/// otherwise to every subscription of `key`.
void add_copy(Commit& commit, const Sender& sender, std::string_view key, const Record& record,
              std::uint32_t attempts);

/// Adds the dead letter of a delivery under `key`, and exempts that key from the file's retention
/// rule.
void add_dead_letter(Commit& commit, const Sender& sender, std::string_view key,
                     const Delivery& delivery);

}  // namespace streamfile::detail
