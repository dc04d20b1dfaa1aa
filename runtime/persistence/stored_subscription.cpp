#include "runtime/persistence/stored_subscription.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

#include <fmt/ranges.h>

namespace streamfile::detail {
namespace {

/// A set of settled sequences is stored whole while it has no more pages and bytes than this.
constexpr std::size_t most_inline_pages = 4;
constexpr std::size_t most_inline_bytes = 64;
constexpr std::size_t max_listed_names = 20;

bool is_small(const RangeSet& set) {
    if (set.pages().size() > most_inline_pages) return false;
    if (set.pages().empty()) return true;
    Buffer encoded;
    set.encode(encoded);
    return encoded.size() <= most_inline_bytes;
}

std::string encode_bits(const RangeSet::Page& page) {
    Buffer out;
    for (const std::uint64_t word : page.bits) out.fixed(word);
    return std::string{out.view()};
}

/// Adds the pages in which two sets differ.
void store_pages(Commit& commit, SubscriptionId id, std::string_view key, const RangeSet& before,
                 const RangeSet& after) {
    const auto name_of = [&](const RangeSet::Page& page) {
        return entry_name(EntryKind::settled_page, id, key, page.number);
    };
    std::span<const RangeSet::Page> old = before.pages();
    for (const RangeSet::Page& page : after.pages()) {
        bool is_stored = false;
        for (; !old.empty() && old.front().number <= page.number; old = old.subspan(1)) {
            if (old.front().number < page.number) commit.erase(name_of(old.front()));
            is_stored = old.front() == page;
        }
        if (!is_stored) commit.set(name_of(page), encode_bits(page));
    }
    for (const RangeSet::Page& page : old) commit.erase(name_of(page));
}

/// Adds the stored pages, if there are any, to a position that was loaded without them.
Result<void> load_pages(const StoredSubscription& subscription, std::string_view key,
                        LoadedKey& loaded) {
    std::vector<RangeSet::Page> pages;
    bool is_sound = true;
    SF_TRY(subscription.handle->for_each_entry(
        entry_prefix(EntryKind::settled_page, subscription.entry.id, key),
        [&](std::string_view name, std::string_view value) {
            const std::optional<std::uint64_t> number = number_of_entry(name);
            Parser parser{value};
            for (std::uint64_t& word :
                 pages.emplace_back(RangeSet::Page{number.value_or(0)}).bits) {
                word = parser.fixed<std::uint64_t>();
            }
            is_sound = is_sound && number && parser.done();
        }));
    if (pages.empty()) return {};
    RangeSet& settled = loaded.position.settled;
    std::optional<RangeSet> whole = RangeSet::from_pages(settled.base(), pages);
    if (is_sound && whole) {
        settled = loaded.stored.paged = *std::move(whole);
        return {};
    }
    // Damage that has taken a change to the pages is reported when the subscription starts. Without
    // them, messages come again, but none is lost.
    if (subscription.handle->lost_entries() == 0) return subscription.malformed();
    for (const RangeSet::Page& page : pages) {
        loaded.stored.paged.add(std::max<Sequence>(page.number * RangeSet::Page::size, 2));
    }
    return {};
}

/// The start time is stored with the subscription's id and serial, so that a stale one is noticed.
/// The reason is streamfile 1.0, which does not know about start times: when it moves or runs a
/// subscription, it raises the serial but leaves the old start time in the file.
std::string encode_start_time(const StartTime& start, const SubscriptionEntry& entry) {
    Buffer out;
    out.fixed(static_cast<std::uint64_t>(entry.id));
    out.varint(entry.serial);
    out.varint(start.first);
    out.fixed(time_bits(start.time));
    return std::string{out.view()};
}

/// Takes in the value of a pin's entry, and returns the least unsettled sequence that it tells.
Sequence load_pin(std::string value, LoadedKey& loaded) {
    Sequence base = loaded.stored.pin = decode_pin(value);
    if (const auto numbers = decode_numbers<5>(value)) {
        base = (*numbers)[1];
        loaded.waits = {(*numbers)[2], (*numbers)[3], (*numbers)[4]};
    }
    loaded.stored.pin_value = std::move(value);
    return base;
}

Result<LoadedKey> load_only_key(const StoredSubscription& subscription) {
    const SubscriptionEntry& entry = subscription.entry;
    LoadedKey loaded{entry.position, {}, {}};
    const auto pin = SF_TRY(subscription.handle->entry(pin_name(entry.key, subscription.name)));
    load_pin(pin.value_or(""), loaded);
    SF_TRY(load_pages(subscription, entry.key, loaded));
    const auto value =
        SF_TRY(subscription.handle->entry(entry_name(NamedKind::start, subscription.name)));
    if (!value) return loaded;
    loaded.stored.has_extra = true;
    Parser parser{*value};
    const SubscriptionId id{parser.fixed<std::uint64_t>()};
    const std::uint64_t serial = parser.varint();
    const StartTime start{parser.number(), time_from_bits(parser.fixed<std::uint64_t>())};
    if (!parser.done()) return subscription.malformed();
    if (id == entry.id && serial >= entry.serial) loaded.position.start_time = start;
    return loaded;
}

}  // namespace

std::optional<StartTime> start_time_of(Place place) {
    if (!place.seeks_time()) return std::nullopt;
    return StartTime{place.next, place.not_before};
}

Result<StoredSubscription> StoredSubscription::decode(Handle& handle, std::string_view name,
                                                      std::string_view value) {
    std::optional<SubscriptionEntry> entry = decode_subscription(value);
    if (!entry || !check_subscription_name(name)) {
        return malformed_subscription(handle.path(), name);
    }
    KeyFilter filter{SF_TRY(Pattern::parse(entry->key))};
    if (entry->pattern) {
        const auto stored = SF_TRY(handle.entry(entry_name(Space::pattern, name)));
        filter.excluded = decode_key_filter(stored.value_or("")).excluded;
    }
    return StoredSubscription{&handle, std::string{name}, *std::move(entry), std::move(filter)};
}

Result<std::optional<StoredSubscription>> StoredSubscription::find(Handle& handle,
                                                                   std::string_view name) {
    const std::optional<std::string> value = SF_TRY(handle.entry(subscription_entry_name(name)));
    if (!value) return std::nullopt;
    return SF_TRY(decode(handle, name, *value));
}

Result<std::vector<StoredSubscription>> StoredSubscription::all(Handle& handle) {
    const std::string prefix = subscription_entry_name();
    std::vector<StoredSubscription> found;
    SF_TRY(handle.scan_entries(
        prefix, {}, [&](std::string_view entry, std::string_view value) -> Result<bool> {
            found.push_back(SF_TRY(decode(handle, entry.substr(prefix.size()), value)));
            return true;
        }));
    return found;
}

Result<std::pair<StoredSubscription, std::string>> StoredSubscription::get(Handle& handle,
                                                                           std::string_view name) {
    SF_TRY(check_subscription_name(name));
    SF_TRY(handle.refresh());
    if (auto value = SF_TRY(handle.entry(subscription_entry_name(name)))) {
        return std::pair{SF_TRY(decode(handle, name, *value)), *value};
    }
    const std::string prefix = subscription_entry_name();
    std::vector<std::string> names;
    SF_TRY(handle.scan_entries(prefix, {}, [&](std::string_view entry, std::string_view) {
        const bool has_room = names.size() < max_listed_names;
        names.push_back(has_room ? quoted(entry.substr(prefix.size())) : "and more");
        return has_room;
    }));
    return fail(ErrorCode::not_found, "{} has no subscription {}; it has {}",
                handle.path().native(), quoted(name),
                names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
}

Result<LoadedKey> StoredSubscription::load_position(std::string_view key) const {
    if (!entry.pattern) return load_only_key(*this);
    LoadedKey loaded;
    const auto pin = SF_TRY(handle->entry(pattern_pin_name(name, key)));
    if (!pin) {
        const Position start = entry.pattern->start;
        const Place place = start == Position::beginning() ? Place{SF_TRY(handle->range(key)).floor}
                                                           : SF_TRY(handle->resolve(key, start));
        loaded.position.settled = RangeSet{std::min(place.next, max_number)};
        loaded.position.start_time = start_time_of(place);
        return loaded;
    }
    const Sequence base = load_pin(*pin, loaded);
    if (loaded.stored.pin == 0 || base == 0) return malformed();
    const auto row = SF_TRY(handle->entry(entry_prefix(EntryKind::key_row, entry.id).append(key)));
    if (!row) {
        loaded.position.settled = RangeSet{base};
        return loaded;
    }
    std::optional<KeyPosition> position = decode_key_position(*row);
    if (!position) return malformed();
    loaded.position = *std::move(position);
    loaded.stored.has_extra = true;
    SF_TRY(load_pages(*this, key, loaded));
    return loaded;
}

void StoredSubscription::store_position(Commit& commit, std::string_view key,
                                        const KeyPosition& position, KeyWaits waits, Sequence pin,
                                        StoredKey& stored) {
    const Sequence base = position.settled.base();
    // Release 1.0 may take over a subscription in a file of format 1, and knows nothing of pages.
    const bool is_paged = !is_small(position.settled) && handle->format() != Format::one;
    RangeSet paged = is_paged ? position.settled : RangeSet{};
    store_pages(commit, entry.id, key, stored.paged, paged);
    stored.paged = std::move(paged);
    KeyPosition rest{position.delivery_limit, is_paged ? RangeSet{base} : position.settled,
                     position.spent, position.charges};

    std::string pin_value =
        waits.count == 0 ? encode_numbers({pin})
                         : encode_numbers({pin, base, waits.count, waits.aside_count, waits.end});
    if (pin_value != stored.pin_value) {
        commit.set(entry.pattern ? pattern_pin_name(name, key) : pin_name(key, name), pin_value);
        stored.pin_value = std::move(pin_value);
    }
    if (pin != std::exchange(stored.pin, pin) && entry.pattern && handle->has_file_policy()) {
        commit.set(entry_name(Space::revisit, key),
                   encode_numbers({static_cast<std::uint64_t>(entry.id) + entry.serial}));
    }

    std::optional<std::string> extra;
    if (!entry.pattern) {
        entry.position = std::move(rest);
        if (position.start_time) extra = encode_start_time(*position.start_time, entry);
    } else if (base < std::max(position.delivery_limit, position.settled.end()) ||
               position.spent.end() > base || !position.charges.empty() || position.start_time) {
        rest.start_time = position.start_time;
        extra = encode_key_position(rest);
    }
    if (!std::exchange(stored.has_extra, extra.has_value()) && !extra) return;
    const std::string extra_name = entry.pattern
                                       ? entry_prefix(EntryKind::key_row, entry.id).append(key)
                                       : entry_name(NamedKind::start, name);
    extra ? commit.set(extra_name, *extra) : commit.erase(extra_name);
}

}  // namespace streamfile::detail
