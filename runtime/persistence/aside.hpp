#pragma once

#include "runtime/delivery/owned_record.hpp"
#include "runtime/persistence/key_reader.hpp"
#include "runtime/persistence/subscription_edit.hpp"

// Retention frees a key from its oldest record on, so one waiting message would hold back all later
// records. Its bytes are therefore *moved aside*, into an entry, and the pin then passes it.
namespace streamfile::detail {

/// Moves aside the waiting messages that alone keep the policy of their key from freeing at least
/// as many other records. One call moves a limited number. Returns whether more may be left.
Result<bool> move_waits_aside(SubscriptionEdit& edit, std::string_view key, KeyReader& reader);

/// Reads the record of a message whose bytes are aside, or returns nothing if they no longer are.
Result<std::optional<OwnedRecord>> find_aside(const StoredSubscription& subscription,
                                              std::string_view key, Sequence sequence);
/// Does `find_aside` for a message that must be there.
Result<OwnedRecord> read_aside(const StoredSubscription& subscription, std::string_view key,
                               Sequence sequence);

/// Reads the record of a waiting message, wherever it is.
Result<OwnedRecord> read_waiting(const StoredSubscription& subscription, std::string_view key,
                                 const Wait& wait, KeyReader& reader);

}  // namespace streamfile::detail
