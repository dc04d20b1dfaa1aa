#include "runtime/persistence/stored_subscription.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

#include <charconv>

namespace streamfile::detail {
namespace {

/// A set of settled sequences is stored whole while it has no more pages and bytes than this.
constexpr std::size_t most_inline_pages = 4;
constexpr std::size_t most_inline_bytes = 64;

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

Result<LoadedKey> load_only_key(const StoredSubscription& subscription) {
    const SubscriptionEntry& entry = subscription.entry;
    LoadedKey loaded{entry.position, {}};
    SF_TRY(load_pages(subscription, entry.key, loaded));
    const auto value = SF_TRY(subscription.handle->entry(start_time_entry_name(subscription.name)));
    if (!value) return loaded;
    loaded.stored.has_extra = true;
    Parser parser{*value};
    const SubscriptionId id{parser.fixed<std::uint64_t>()};
    const std::uint64_t serial = parser.varint();
    const StartTime start{parser.number(), time_from_bits(parser.fixed<std::uint64_t>())};
    if (!parser.done()) return subscription.malformed();
    if (id == entry.id && serial == entry.serial) loaded.position.start_time = start;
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
    loaded.stored.pin = decode_pin(*pin);
    if (loaded.stored.pin == 0 || loaded.stored.pin > max_number) return malformed();
    const auto row = SF_TRY(handle->entry(entry_prefix(EntryKind::key_row, entry.id).append(key)));
    if (!row) {
        loaded.position.settled = RangeSet{loaded.stored.pin};
        return loaded;
    }
    std::optional<KeyPosition> position = decode_key_row(*row);
    if (!position) return malformed();
    loaded.position = *std::move(position);
    loaded.stored.has_extra = true;
    SF_TRY(load_pages(*this, key, loaded));
    return loaded;
}

void StoredSubscription::store_position(Commit& commit, std::string_view key,
                                        const KeyPosition& position,
                                        std::optional<Sequence> oldest_retry, StoredKey& stored) {
    const Sequence base = position.settled.base();
    // Release 1.0 may take over a subscription in a file of format 1, and knows nothing of pages.
    const bool is_paged = !is_small(position.settled) && handle->format() != Format::one;
    RangeSet paged = is_paged ? position.settled : RangeSet{};
    store_pages(commit, entry.id, key, stored.paged, paged);
    stored.paged = std::move(paged);
    KeyPosition rest{position.delivery_limit, is_paged ? RangeSet{base} : position.settled,
                     position.spent, position.charges};

    const Sequence pin = std::min(base, oldest_retry.value_or(base));
    if (pin != std::exchange(stored.pin, pin)) {
        commit.set(entry.pattern ? pattern_pin_name(name, key) : pin_name(key, name),
                   encode_numbers({pin}));
        if (entry.pattern && handle->has_file_policy()) {
            commit.set(entry_name(Space::revisit, key),
                       encode_numbers({static_cast<std::uint64_t>(entry.id) + entry.serial}));
        }
    }

    std::optional<std::string> extra;
    if (!entry.pattern) {
        entry.position = std::move(rest);
        if (position.start_time) extra = encode_start_time(*position.start_time, entry);
    } else if (pin < std::max(position.delivery_limit, position.settled.end()) ||
               position.spent.end() > base || !position.charges.empty() || position.start_time) {
        rest.start_time = position.start_time;
        extra = encode_key_row(rest);
    }
    if (!std::exchange(stored.has_extra, extra.has_value()) && !extra) return;
    const std::string extra_name = entry.pattern
                                       ? entry_prefix(EntryKind::key_row, entry.id).append(key)
                                       : start_time_entry_name(name);
    extra ? commit.set(extra_name, *extra) : commit.erase(extra_name);
}

Result<void> StoredSubscription::for_each_retry_page(
    const std::function<void(const RetryPage&)>& visit) const {
    const std::string prefix = entry_prefix(EntryKind::retry_page, entry.id);
    bool is_sound = true;
    SF_TRY(handle->for_each_entry(prefix, [&](std::string_view page_name, std::string_view value) {
        RetryPage page{
            0, entry.pattern ? page_name.substr(page_name.rfind('/') + 1) : entry.key, {}};
        const std::string_view digits = page_name.substr(prefix.size());
        // If there is no number, the name differs from the one that is made below.
        (void)std::from_chars(digits.data(), digits.data() + digits.size(), page.number);
        const auto retries = decode_retry_page(value);
        is_sound = is_sound && retries && is_name(page.key) &&
                   page.number < max_number / retries_per_page &&
                   page_name == retry_page_name(entry, page.number, page.key);
        if (!is_sound || !retries) return;
        page.retries = *retries;
        visit(page);
    }));
    if (!is_sound) return malformed();
    return {};
}

Result<std::vector<WaitingRetry>> StoredSubscription::load_waits(std::string_view key) const {
    std::vector<WaitingRetry> waits;
    bool is_sound = true;
    SF_TRY(handle->for_each_entry(
        entry_prefix(EntryKind::wait, entry.id, key),
        [&](std::string_view wait_name, std::string_view value) {
            const auto page = decode_retry_page(value).value_or(std::vector<WaitingRetry>{});
            is_sound =
                is_sound && page.size() == 1 && page[0].sequence == number_of_entry(wait_name);
            if (is_sound) waits.push_back(page[0]);
        }));
    if (!is_sound) return malformed();
    return waits;
}

Result<std::uint64_t> StoredSubscription::count_waiting() const {
    std::uint64_t count = 0;
    SF_TRY(for_each_retry_page([&](const RetryPage& page) { count += page.retries.size(); }));
    SF_TRY(handle->for_each_entry(entry_prefix(EntryKind::wait, entry.id),
                                  [&](std::string_view, std::string_view) { ++count; }));
    return count;
}

}  // namespace streamfile::detail
