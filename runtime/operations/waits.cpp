#include "runtime/operations/waits.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/operations/subscription_change.hpp"

// The operations on a subscription's waiting messages.
namespace streamfile {
namespace {

using namespace detail;

constexpr std::size_t waits_per_step = 8192;

Sequences sequences_of(SequenceRange range) {
    return {std::min(range.first, max_number), std::min(range.last, max_number - 1) + 1};
}

/// Whether the message still waits, and has not gone to a member's handler.
Result<bool> is_still_waiting(SubscriptionEdit& edit, std::string_view key, const Wait& wait) {
    return wait.kind != Wait::Kind::unsettled || wait.due > edit.waiting().clock().now() ||
           !SF_TRY(edit.claims())->contains(key, wait.sequence);
}

/// Returns the one key that the selection is about, or nothing if it is about all.
Result<std::optional<std::string>> selected_key(const StoredSubscription& subscription,
                                                const WaitSelection& selection) {
    const SubscriptionEntry& entry = subscription.entry;
    if (selection.key) {
        SF_TRY(check_name("key", *selection.key, limits::key_bytes));
        if (subscription.filter.matches(*selection.key)) return selection.key;
        return fail(ErrorCode::not_found, "subscription {} reads {}, and not key {}",
                    quoted(subscription.name), entry.key, quoted(*selection.key));
    }
    if (!entry.pattern) return entry.key;
    if (selection.sequences.empty()) return std::nullopt;
    return fail(ErrorCode::invalid_argument,
                "subscription {} reads the pattern {}, so sequences need a key to go with them",
                quoted(subscription.name), entry.key);
}

/// Fails unless some message in each of the ranges waits.
Result<void> check_ranges(SubscriptionEdit& edit, std::string_view key,
                          std::span<const SequenceRange> ranges) {
    for (const SequenceRange& range : ranges) {
        std::optional<Wait> first;
        SF_TRY(edit.scan_waits(key, sequences_of(range), [&](const Wait& wait) {
            first = wait;
            return false;
        }));
        if (first && (range.first < range.last || SF_TRY(is_still_waiting(edit, key, *first)))) {
            continue;
        }
        const bool is_open = range.last == SequenceRange{}.last;
        return fail(
            ErrorCode::not_found,
            "no message with {} of key {} waits for subscription {}; 'ssdump waiting' lists "
            "those that do",
            range.first == range.last ? fmt::format("sequence {}", range.first)
            : is_open                 ? fmt::format("a sequence from {} on", range.first)
                      : fmt::format("a sequence from {} to {}", range.first, range.last),
            quoted(key), quoted(edit.subscription().name));
    }
    return {};
}

using Action = std::function<Result<void>(SubscriptionEdit&, std::string_view key, const Wait&)>;

/// Does `action` for each selected message that waits now, and returns for how many. With a
/// `filter`, that alone decides, even for a message that has gone to a handler.
Result<std::uint64_t> change_waits(Store& store, std::string_view name,
                                   const WaitSelection& selection, const Action& action,
                                   const WaitFilter& filter = {}) {
    SubscriptionChange change = SF_TRY(SubscriptionChange::begin(store, name));
    const std::optional<std::string> key = SF_TRY(selected_key(change.subscription(), selection));
    SubscriptionEdit listing = SF_TRY(
        load_for_reading(SF_TRY(StoredSubscription::get(Access::handle(store), name)).first));
    if (key) SF_TRY(check_ranges(listing, *key, selection.sequences));

    std::uint64_t total = 0;
    std::vector<KeyWait> listed;
    const auto commit_listed = [&]() -> Result<void> {
        std::uint64_t count = 0;
        SF_TRY(change.step([&](SubscriptionEdit& edit) -> Result<void> {
            count = 0;
            for (const auto& [own_key, old] : listed) {
                const std::optional<Wait> wait = SF_TRY(edit.find_wait(own_key, old.sequence));
                if (!wait || (!filter && !SF_TRY(is_still_waiting(edit, own_key, *wait)))) continue;
                SF_TRY(action(edit, own_key, *wait));
                ++count;
            }
            if (edit.handle().format() != Format::one) ++edit.entry().wait_edits;
            return {};
        }));
        total += count;
        listed.clear();
        return {};
    };
    RangeSet selected;
    for (const SequenceRange& range : selection.sequences) {
        selected.add(sequences_of(range).first, sequences_of(range).end);
    }
    SF_TRY(listing.waiting().scan_all(
        key, [&](std::string_view own_key, const Wait& wait) -> Result<void> {
            if ((selection.sequences.empty() || selected.contains(wait.sequence)) &&
                (!filter || SF_TRY(filter(own_key, wait)))) {
                listed.push_back({std::string{own_key}, wait});
            }
            return listed.size() < waits_per_step ? Result<void>{} : commit_listed();
        }));
    SF_TRY(commit_listed());
    return total;
}

Result<void> cancel_wait(SubscriptionEdit& edit, std::string_view key, const Wait& wait) {
    return wait.kind == Wait::Kind::unsettled ? edit.settle(key, {wait.sequence, wait.sequence + 1})
                                              : edit.end_wait(key, wait.sequence);
}

}  // namespace

Result<std::uint64_t> hurry_waiting(Store& store, std::string_view subscription,
                                    const WaitSelection& selection) {
    return change_waits(
        store, subscription, selection,
        [](SubscriptionEdit& edit, std::string_view key, Wait wait) {
            // This has passed by the clock of whoever runs the subscription.
            const WaitClock::Stored& clock = edit.waiting().summary().clock;
            wait.due =
                std::min(wait.due, clock.epoch != 0 ? clock.reading : edit.waiting().clock().now());
            return edit.update_wait(key, wait);
        });
}

Result<std::uint64_t> cancel_waiting(Store& store, std::string_view subscription,
                                     const WaitSelection& selection) {
    return change_waits(store, subscription, selection, cancel_wait);
}

Result<std::uint64_t> detail::cancel_waiting_if(Store& store, std::string_view subscription,
                                                const WaitSelection& selection,
                                                const WaitFilter& filter) {
    return change_waits(store, subscription, selection, cancel_wait, filter);
}

}  // namespace streamfile
