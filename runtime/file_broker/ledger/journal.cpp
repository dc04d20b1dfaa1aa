#include "runtime/file_broker/ledger/journal.hpp"

#include "format/errors/try.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile::detail {
namespace {

/// Applies each kind of event to one key.
struct Poster {
    Result<void> operator()(const Journal::Settled& event) const {
        return edit.settle(key, event.sequences);
    }

    Result<void> operator()(const Journal::Skipped& event) const {
        // What was read before a seek is read again after it.
        return edit.seeks().contains(key) ? Result<void>{} : edit.settle(key, event.sequences);
    }

    Result<void> operator()(const Journal::Waiting& event) const {
        const WaitClock& clock = edit.waiting().clock();
        Wait wait = event.wait;
        wait.due = clock.reading_at(event.due);
        if (wait.reason == WaitReason::delay) {
            wait.due = std::min(wait.due, clock.reading_at_wall_time(wait.deliver_at));
        }
        return edit.start_wait(key, wait, event.error);
    }

    Result<void> operator()(const Journal::Released& /*event*/) const { return {}; }

    Result<void> operator()(const Journal::Charged& event) const {
        auto& charges = SF_TRY(edit.change(key))->position.charges;
        std::uint32_t& count = charges[event.sequence];
        count = event.is_refund ? count - std::min(count, 1U) : saturating_add(count, 1);
        if (count == 0) charges.erase(event.sequence);
        return {};
    }

    Result<void> operator()(const Journal::Sought& event) const {
        return edit.seek(key, event.from, event.to);
    }

    Result<void> operator()(const Journal::Found& event) const {
        Sequence& limit = SF_TRY(edit.change(key))->position.delivery_limit;
        limit = std::max(limit, event.end);
        return {};
    }

    Result<void> operator()(const Journal::Started& /*event*/) const {
        if (!edit.seeks().contains(key)) SF_TRY(edit.change(key))->position.start_time.reset();
        return {};
    }

    SubscriptionEdit& edit;
    std::string_view key;
};

/// The messages that a member no longer has after this event.
Sequences ended_by(const Journal::Event& event) {
    if (const auto* settled = std::get_if<Journal::Settled>(&event)) return settled->sequences;
    if (const auto* skipped = std::get_if<Journal::Skipped>(&event)) return skipped->sequences;
    if (const auto* released = std::get_if<Journal::Released>(&event)) return released->sequences;
    // A retry in order goes back to its lane first, and is released from there.
    const auto* waiting = std::get_if<Journal::Waiting>(&event);
    if (waiting == nullptr || waiting->wait.kind == Wait::Kind::unsettled) return {};
    return {waiting->wait.sequence, waiting->wait.sequence + 1};
}

}  // namespace

void Journal::add(std::string_view key, Event event) {
    const Sequences ended = ended_by(event);
    if (!std::holds_alternative<Released>(event)) counts_.settled += ended.end - ended.first;
    if (const auto* waiting = std::get_if<Waiting>(&event)) {
        ++(waiting->wait.kind == Wait::Kind::unsettled ? counts_.waiting_in_order
                                                       : counts_.waiting);
    }
    if (std::holds_alternative<Skipped>(event) && !lines_.empty() && lines_.back().key == key) {
        Skipped* const last = std::get_if<Skipped>(&lines_.back().event);
        if (last != nullptr && last->sequences.end == ended.first) {
            last->sequences.end = ended.end;
            return;
        }
    }
    lines_.push_back({std::string{key}, std::move(event)});
}

Result<void> Journal::post(SubscriptionEdit& edit, std::string_view key, const Event& event) {
    return std::visit(Poster{edit, key}, event);
}

Result<void> Journal::post(SubscriptionEdit& edit, std::optional<MemberId> member) const {
    for (const auto& [key, event] : lines_) {
        SF_TRY(post(edit, key, event));
        if (const Sequences ended = member ? ended_by(event) : Sequences{};
            member && ended.end > 0) {
            SF_TRY(edit.claims())->change(*member).remove(key, ended);
        }
    }
    std::optional<PatternPosition>& pattern = edit.entry().pattern;
    // Another member's search may have come further.
    if (pattern && place &&
        (place->salt != pattern->place.salt || place->frame > pattern->place.frame)) {
        pattern->place = *place;
        edit.mark_changed();
    }
    return {};
}

Result<void> Journal::post_reading(SubscriptionEdit& edit) const {
    for (const auto& [key, event] : lines_) {
        if (std::holds_alternative<Found>(event) || std::holds_alternative<Started>(event)) {
            SF_TRY(post(edit, key, event));
        }
    }
    return {};
}

}  // namespace streamfile::detail
