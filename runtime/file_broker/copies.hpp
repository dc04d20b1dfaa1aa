#pragma once

#include "engine/batch/commit.hpp"
#include "runtime/delivery/delivery.hpp"
#include "runtime/persistence/entries.hpp"

// These functions build the records that a settlement appends: retry copies and dead letters.
namespace streamfile::detail {

/// The subscription that appends a copy or a dead letter.
struct Sender {
    SubscriptionId id{};
    std::string_view name;
};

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
