#pragma once

#include "runtime/persistence/subscription_edit.hpp"

#include <variant>

namespace streamfile::detail {

/// A list of what has happened to a subscription's messages, with the records to append for that.
/// *Posting* it applies it to the subscription's state. It can be posted again to a newer state, if
/// an operator or another member has got in between. One thread at a time.
class Journal {
public:
    /// Messages were acked, dropped, given up or copied.
    struct Settled {
        Sequences sequences;
    };
    /// Messages are lost, or are not meant for this subscription.
    struct Skipped {
        Sequences sequences;
    };
    /// A message waits. `Wait::due` is worked out from `due` when it is posted.
    struct Waiting {
        Wait wait;
        Instant due;
        std::string error = {};
    };
    /// A member leaves claimed messages to the others.
    struct Released {
        Sequences sequences;
    };
    /// A suspect is charged one attempt, or that is taken back.
    struct Charged {
        Sequence sequence = 0;
        bool is_refund = false;
    };
    /// The handler of the message `from` has asked for a seek.
    struct Sought {
        Sequence from = 0;
        Place to;
    };
    /// A pattern's search has found the key's records up to `end`.
    struct Found {
        Sequence end = 0;
    };
    /// A record has reached the key's start time.
    struct Started {};
    using Event =
        std::variant<Settled, Skipped, Waiting, Released, Charged, Sought, Found, Started>;

    void add(std::string_view key, Event event);
    /// Does `add` for `Settled`, and is quick for the message after the last one.
    void add_settled(std::string_view key, Sequence sequence) {
        Settled* const last = lines_.empty() ? nullptr : std::get_if<Settled>(&lines_.back().event);
        if (last == nullptr || last->sequences.end != sequence || lines_.back().key != key) {
            return add(key, Settled{{sequence, sequence + 1}});
        }
        ++last->sequences.end;
        ++counts_.settled;
    }

    /// `member` is the caller, if the subscription is shared. Its claim loses what has ended.
    Result<void> post(SubscriptionEdit& edit, std::optional<MemberId> member) const;
    /// Posts only `Found` and `Started`, which the reader has to see before they are committed.
    /// Posting those twice does no harm.
    Result<void> post_reading(SubscriptionEdit& edit) const;
    static Result<void> post(SubscriptionEdit& edit, std::string_view key, const Event& event);

    struct Counts {
        std::uint64_t settled = 0;
        std::uint64_t waiting = 0;
        std::uint64_t waiting_in_order = 0;
    };
    [[nodiscard]] const Counts& counts() const { return counts_; }
    [[nodiscard]] std::size_t size() const { return lines_.size(); }

    /// What handlers have published, retry copies and dead letters.
    Commit records{Purpose::settlement};
    /// How far a pattern's search had come after the last of the events.
    std::optional<WalkPlace> place;

private:
    struct Line {
        std::string key;
        Event event;
    };

    std::vector<Line> lines_;
    Counts counts_;
};

}  // namespace streamfile::detail
