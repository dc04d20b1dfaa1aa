#include "runtime/file_broker/ledger/takeover.hpp"

#include "engine/read/log_reader.hpp"
#include "runtime/persistence/lag.hpp"

namespace streamfile::detail {
namespace {

/// `fix_start` commits the pins of this many keys at a time.
constexpr std::size_t start_step_keys = 4096;

bool depends_on_present_keys(Position start) {
    return start.kind() != Position::Kind::beginning && start.kind() != Position::Kind::time;
}

/// Gives each key of a new pattern a pin, if its start depends on where the keys end now.
Result<void> fix_start(Ledger& ledger) {
    const StoredSubscription subscription = SF_TRY(ledger.inspect(
        [](SubscriptionEdit& edit) { return Result<StoredSubscription>{edit.subscription()}; }));
    const Position start = subscription.entry.pattern.value_or(PatternPosition{}).start;
    if (!depends_on_present_keys(start)) return {};
    Handle& handle = *subscription.handle;
    const WalkPlace end = BlockWalk{SF_TRY(handle.live()), {}}.end();
    // If an earlier owner has died in here, records may have come since it stored some of the pins.
    const bool is_first = !SF_TRY(handle.has_entries(pattern_pin_name(subscription.name)));

    std::vector<std::pair<std::string, Sequence>> pins;
    const auto commit_step = [&](bool is_last) {
        return ledger.commit([&](SubscriptionEdit& edit, Commit&) -> Result<void> {
            std::optional<PatternPosition>& pattern = edit.entry().pattern;
            // Another member has finished this first.
            if (!pattern || pattern->start != start) return {};
            for (const auto& [name, sequence] : pins) {
                if (SF_TRY(handle.entry(pattern_pin_name(subscription.name, name)))) continue;
                edit.other_entries().set(pattern_pin_name(subscription.name, name),
                                         encode_numbers({sequence}));
            }
            if (!is_last) return {};
            pattern->start = Position::beginning();
            if (start == Position::end() && is_first && !ledger.member()) pattern->place = end;
            edit.mark_changed();
            return {};
        });
    };
    SF_TRY(for_each_key(
        handle, subscription.filter, [&](std::string_view key, KeyRange held) -> Result<void> {
            pins.emplace_back(key, std::clamp(place_of(start, held).next, held.floor, held.next));
            if (pins.size() < start_step_keys) return {};
            SF_TRY(commit_step(false));
            pins.clear();
            return {};
        }));
    return commit_step(true);
}

/// Returns the warning to log, if any.
Result<std::string> check_lost_entries(SubscriptionEdit& edit, const Settings& settings) {
    const std::uint64_t lost_entries = edit.handle().lost_entries();
    if (std::exchange(edit.entry().lost_entries, lost_entries) >= lost_entries) return "";
    std::string message = fmt::format(
        "damage to {} has taken changes to positions or waiting retries, perhaps its own, so "
        "messages may come twice or not again",
        edit.handle().path().string());
    if (settings.skip_damage) return message;
    return fail(ErrorCode::damaged, "{}; skip_damage() would go on", message);
}

}  // namespace

Result<void> check_stored_subscription(Handle& handle, std::string_view name,
                                       const Settings& settings) {
    const std::shared_ptr<Log> log = SF_TRY(handle.live())->current();
    if (settings.is_shared) SF_TRY(require_format_2(*log, "shared"));
    if (settings.retries_in_order) SF_TRY(require_format_2(*log, "retry_in_order"));
    if (is_pattern(settings.key)) SF_TRY(require_format_2(*log, "a pattern"));
    const std::optional<StoredSubscription> stored = SF_TRY(StoredSubscription::find(handle, name));
    if (!stored) return {};
    if (stored->entry.key != settings.key) {
        return fail(
            ErrorCode::invalid_argument,
            "the file has a subscription of this name on key {}, not {}; choose another name",
            stored->entry.key, settings.key);
    }
    const KeyFilter filter = SF_TRY(filter_of(settings));
    // The subscription would never come back to a key that it newly leaves out.
    for (const std::string& key : filter.excluded) {
        if (!stored->filter.matches(key)) continue;
        const LoadedKey loaded = SF_TRY(stored->load_position(key));
        const KeyRange held = SF_TRY(handle.range(key));
        if (loaded.waits.count == 0 &&
            std::max(loaded.position.settled.base(), held.floor) >= held.next) {
            continue;
        }
        return fail(ErrorCode::invalid_argument,
                    "it has unsettled messages or waiting retries in key {}, which it would no "
                    "longer read as its dead-letter key or retry key; choose another key",
                    key);
    }
    return {};
}

Result<StoredSubscription> new_subscription(SharedFile& file, std::string_view name,
                                            const Settings& settings) {
    Handle& handle = file.handle();
    StoredSubscription subscription{&handle,
                                    std::string{name},
                                    {SubscriptionId{SF_TRY(file.random())}, settings.key},
                                    SF_TRY(filter_of(settings))};
    SubscriptionEntry& entry = subscription.entry;
    if (is_pattern(settings.key)) {
        entry.pattern = {settings.start};
    } else {
        const Place start = SF_TRY(handle.resolve(settings.key, settings.start));
        entry.position.settled = RangeSet{std::min(start.next, max_number)};
        entry.position.start_time = start_time_of(start);
    }
    return subscription;
}

Result<bool> take_over(Ledger& ledger, const Settings& settings, const Status& status,
                       const Ledger::Work& also) {
    bool follows_crash = false;
    std::string warning;
    const KeyFilter filter = SF_TRY(filter_of(settings));
    SF_TRY(ledger.open([&](SubscriptionEdit& edit, Commit& commit) -> Result<void> {
        Handle& handle = edit.handle();
        SF_TRY(check_stored_subscription(handle, status.name(), settings));
        warning = SF_TRY(check_lost_entries(edit, settings));
        SF_TRY(edit.repair());
        SubscriptionEntry& entry = edit.entry();
        if (handle.format() != Format::one) {
            entry.owner = settings.is_shared ? SubscriptionEntry::members
                                             : SubscriptionEntry::owner_at(entry.serial + 1);
        }
        if (entry.pattern) {
            follows_crash = std::exchange(entry.pattern->is_running, false);
            // The search has passed over the keys that were excluded.
            KeyFilter& stored = edit.subscription().filter;
            if (std::exchange(stored, filter).excluded != filter.excluded)
                entry.pattern->place = {};
            commit.set(entry_name(Space::pattern, status.name()), encode_key_filter(filter));
        } else {
            Sequence& limit = SF_TRY(edit.change(entry.key))->position.delivery_limit;
            follows_crash = limit > 0;
            limit = settings.is_shared ? 0 : std::min(limit, SF_TRY(handle.range(entry.key)).next);
            ledger.suspect_until() = limit;
        }
        return also(edit, commit);
    }));
    if (!warning.empty()) status.log(LogLevel::warning, warning);
    SF_TRY(fix_start(ledger));
    return follows_crash;
}

}  // namespace streamfile::detail
