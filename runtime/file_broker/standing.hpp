#pragma once

#include "engine/read/place.hpp"
#include "runtime/persistence/stored_subscription.hpp"

#include <set>

namespace streamfile::detail {

/// Where a running subscription stands in one key: its position, its suspects and any seek that is
/// under way. It is a plain value, so that a `Ledger` can try a settlement out on a copy.
struct Standing {
    struct Seek {
        /// The message whose handler asked for the seek.
        std::string_view key;
        Sequence from = 0;
        Place to;
    };

    void settle(Sequence sequence);
    /// Marks the sequences from `first` up to `end` as settled, without a delivery.
    void skip(Sequence first, Sequence end);
    void seek(const Seek& seek);

    /// How many attempts at the message earlier owners have begun and never settled.
    [[nodiscard]] std::uint32_t earlier_charges(Sequence sequence) const;
    /// Charges a suspect one attempt, unless this owner has done so already.
    void charge(Sequence sequence);
    /// Takes that back. Call it when a crash could no longer be blamed on the suspect.
    void refund(Sequence sequence);
    /// Forgets the charges of a message whose attempt has ended.
    void clear_charges(Sequence sequence);

    KeyPosition position;
    /// Unsettled messages below this may have been with a handler when the process died.
    Sequence suspect_until = 0;
    std::set<Sequence> charged_by_this_owner = {};
    /// The target of a seek that is under way. Nothing more is read until the seek has ended, so
    /// any message that is settled in the meantime was read before the seek.
    std::optional<Sequence> seeking = {};
};

}  // namespace streamfile::detail
