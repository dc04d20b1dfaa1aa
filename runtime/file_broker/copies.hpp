#pragma once

#include "engine/commit/commit.hpp"
#include "runtime/delivery/delivery.hpp"
#include "runtime/persistence/entries.hpp"

// The records that settling a message appends.
namespace streamfile::detail {

/// The subscription that writes them.
struct Sender {
    SubscriptionId id{};
    std::string_view name;
};

/// Adds a retry copy after so many deliveries. Under the record's own key it is for `sender` alone.
void add_copy(Commit& commit, const Sender& sender, std::string_view key, const Record& record,
              std::uint32_t attempts);

/// Also takes `key` out of the file's policy of retention.
void add_dead_letter(Commit& commit, const Sender& sender, std::string_view key,
                     const Delivery& delivery);

}  // namespace streamfile::detail
