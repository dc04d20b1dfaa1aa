#include "runtime/persistence/waiting_list.hpp"

#include "format/errors/try.hpp"
#include "runtime/persistence/retry_pages.hpp"

namespace streamfile::detail {
namespace {

/// After a step of the wall clock, one commit looks through this many pages.
constexpr std::size_t rechecked_pages = 1024;

std::optional<WaitTime> first_due(std::span<const Wait> waits) {
    std::optional<WaitTime> first;
    for (const Wait& wait : waits) {
        if (wait.kind != Wait::Kind::unsettled)
            first = std::min(wait.due, first.value_or(wait.due));
    }
    return first;
}

}  // namespace

Result<WaitingList> WaitingList::load(const StoredSubscription& subscription, WaitClock clock) {
    WaitingList list{subscription, clock};
    const auto value = SF_TRY(list.handle_->entry(entry_name(NamedKind::waiting, list.name_)));
    const std::optional<WaitSummary> summary = decode_wait_summary(value.value_or(""));
    list.has_summary_entry_ = value.has_value();
    list.is_summary_stored_ = summary && summary->id == subscription.entry.id;
    if (summary && list.is_summary_stored_) {
        list.summary_ = *summary;
        list.clock_.follow(summary->clock);
    }
    list.summary_.id = subscription.entry.id;
    return list;
}

Instant WaitingList::next_deadline() const {
    if (summary_.recheck_after) return Instant{};
    const bool has_none = summary_.next_due == latest_wait_time;
    return has_none ? Instant::max() : clock_.instant_of(summary_.next_due);
}

Result<std::vector<Wait>> WaitingList::decode(std::optional<WaitPageId> id,
                                              std::string_view value) const {
    std::optional<std::vector<Wait>> waits;
    if (id) waits = decode_wait_page(id->number, value);
    if (!waits) return malformed_subscription(handle_->path(), name_);
    return *std::move(waits);
}

Result<WaitingList::Page*> WaitingList::page(WaitPageId id) {
    auto of_key = pages_.find(id.key);
    if (of_key == pages_.end()) of_key = pages_.emplace(id.key, Pages{}).first;
    Pages& pages = of_key->second;
    if (const auto found = pages.find(id.number); found != pages.end()) return &found->second;
    Page loaded;
    if (!is_rebuilding_) {
        const auto value =
            SF_TRY(handle_->entry(entry_name(EntryKind::wait, summary_.id, id.key, id.number)));
        loaded.waits = SF_TRY(decode(id, value.value_or("")));
        loaded.indexed_at = first_due(loaded.waits);
    }
    ++page_count_;
    return &pages.emplace(id.number, std::move(loaded)).first->second;
}

Result<std::optional<Wait>> WaitingList::find(std::string_view key, Sequence sequence) {
    const std::vector<Wait>& waits = SF_TRY(page({key, sequence / sequences_per_wait_page}))->waits;
    const auto found = std::ranges::lower_bound(waits, sequence, {}, &Wait::sequence);
    if (found == waits.end() || found->sequence != sequence) return std::nullopt;
    return *found;
}

Result<void> WaitingList::scan(std::string_view key, Sequences sequences,
                               const std::function<bool(const Wait&)>& visit) {
    if (sequences.first >= sequences.end) return {};
    const std::uint64_t first = sequences.first / sequences_per_wait_page;
    const std::uint64_t last = (sequences.end - 1) / sequences_per_wait_page;
    bool goes_on = true;
    const auto visit_page = [&](const std::vector<Wait>& waits) {
        for (auto wait = waits.begin(); goes_on && wait != waits.end(); ++wait) {
            if (wait->sequence < sequences.first) continue;
            goes_on = wait->sequence < sequences.end && visit(*wait);
        }
    };
    // The first page is often enough, and a lookup costs far less than a scan of the catalog.
    visit_page(SF_TRY(page({key, first}))->waits);
    if (!goes_on || first == last) return {};

    const Pages& in_memory = pages_.find(key)->second;
    auto next = in_memory.upper_bound(first);
    const auto visit_memory_through = [&](std::uint64_t number) {
        for (; goes_on && next != in_memory.end() && next->first <= number; ++next) {
            visit_page(next->second.waits);
        }
    };
    const std::size_t prefix_bytes = entry_prefix(EntryKind::wait, summary_.id).size();
    const auto visit_stored = [&](std::string_view name, std::string_view value) -> Result<bool> {
        const std::optional<WaitPageId> id = wait_page_named(name, prefix_bytes);
        const std::uint64_t number = id ? id->number : first;
        if (number > last) return false;
        visit_memory_through(number);
        if (!id || !in_memory.contains(number)) visit_page(SF_TRY(decode(id, value)));
        return goes_on;
    };
    if (!is_rebuilding_) {
        SF_TRY(handle_->scan_entries(entry_prefix(EntryKind::wait, summary_.id, key),
                                     entry_name(EntryKind::wait, summary_.id, key, first),
                                     visit_stored));
    }
    visit_memory_through(last);
    return {};
}

Result<void> WaitingList::scan_all(
    std::optional<std::string_view> only_key,
    const std::function<Result<void>(std::string_view, const Wait&)>& visit) {
    if (is_rebuilding_) {
        for (const auto& [key, pages] : pages_) {
            if (only_key && key != *only_key) continue;
            for (const auto& [number, page] : pages) {
                for (const Wait& wait : page.waits) SF_TRY(visit(key, wait));
            }
        }
        return {};
    }
    const std::string prefix = entry_prefix(EntryKind::wait, summary_.id);
    return handle_->scan_entries(
        only_key ? entry_prefix(EntryKind::wait, summary_.id, *only_key) : prefix, {},
        [&](std::string_view name, std::string_view value) -> Result<bool> {
            const std::optional<WaitPageId> id = wait_page_named(name, prefix.size());
            const std::string_view key = id.value_or(WaitPageId{}).key;
            for (const Wait& wait : SF_TRY(decode(id, value))) SF_TRY(visit(key, wait));
            return true;
        });
}

Result<std::optional<Wait>> WaitingList::replace(std::string_view key, Sequence sequence,
                                                 const std::optional<Wait>& wait) {
    Page& changed = *SF_TRY(page({key, sequence / sequences_per_wait_page}));
    changed.is_changed = is_changed_ = true;
    auto place = std::ranges::lower_bound(changed.waits, sequence, {}, &Wait::sequence);
    std::optional<Wait> old;
    if (place != changed.waits.end() && place->sequence == sequence) {
        old = *place;
        place = changed.waits.erase(place);
        summary_.count = excess(summary_.count, 1);
        summary_.aside_bytes = excess(summary_.aside_bytes, old->aside_bytes);
    }
    if (wait) {
        changed.waits.insert(place, *wait);
        ++summary_.count;
        summary_.aside_bytes += wait->aside_bytes;
    }
    return old;
}

Result<std::vector<KeyWait>> WaitingList::take_due(std::size_t limit) {
    if (summary_.recheck_after) SF_TRY(recheck_delays());
    const WaitTime now = clock_.now();
    std::vector<KeyWait> due;
    if (summary_.next_due > now) return due;
    is_changed_ = true;
    // `write` lowers `next_due` again for the pages that are changed.
    const WaitTime from = std::exchange(summary_.next_due, latest_wait_time);
    const auto take = [&](std::string_view name, std::string_view) -> Result<bool> {
        const auto parsed = parse_due_entry_name(summary_.id, name);
        if (!parsed) return malformed_subscription(handle_->path(), name_);
        const auto& [time, id] = *parsed;
        if (time > now || due.size() >= limit) {
            summary_.next_due = time;
            return false;
        }
        if (SF_TRY(page(id))->indexed_at != time) erasures_.emplace_back(name);
        SF_TRY(take_pages_from(id, now, limit, due));
        return true;
    };
    SF_TRY(handle_->scan_entries(entry_prefix(EntryKind::due, summary_.id),
                                 due_entry_prefix(summary_.id, from), take));
    std::ranges::sort(due, {}, [](const KeyWait& one) {
        return std::pair{std::string_view{one.key}, one.wait.sequence};
    });
    return due;
}

Result<void> WaitingList::take_pages_from(WaitPageId first, WaitTime now, std::size_t limit,
                                          std::vector<KeyWait>& due) {
    // Jitter shuffles the index. Going by that alone would read a block of records for each page.
    for (WaitPageId id = first; due.size() < limit; ++id.number) {
        Page& taken = *SF_TRY(page(id));
        if (taken.is_taken || first_due(taken.waits).value_or(latest_wait_time) > now) break;
        taken.is_taken = taken.is_changed = true;
        for (const Wait& wait : taken.waits) {
            if (wait.kind == Wait::Kind::unsettled || wait.due > now) continue;
            due.push_back({std::string{id.key}, wait});
        }
    }
    return {};
}

Result<void> WaitingList::recheck_delays() {
    is_changed_ = true;
    const std::string prefix = entry_prefix(EntryKind::wait, summary_.id);
    const std::string after = std::exchange(summary_.recheck_after, std::nullopt).value_or("");
    std::size_t count = 0;
    const auto recheck = [&](std::string_view name, std::string_view) -> Result<bool> {
        const std::optional<WaitPageId> id = wait_page_named(name, prefix.size());
        if (!id) return malformed_subscription(handle_->path(), name_);
        Page& looked_at = *SF_TRY(page(*id));
        for (Wait& wait : looked_at.waits) {
            const WaitTime due = clock_.reading_at_wall_time(wait.deliver_at);
            if (wait.reason != WaitReason::delay || wait.due <= due) continue;
            wait.due = due;
            looked_at.is_changed = true;
        }
        if (++count == rechecked_pages) summary_.recheck_after = name;
        return count < rechecked_pages;
    };
    return handle_->scan_entries(prefix, after, recheck);
}

Result<std::optional<std::vector<KeyWait>>> WaitingList::take_all_if_stale(
    const SubscriptionEntry& entry) {
    // The summary was read after the entry, and may be newer.
    if (is_summary_stored_ && summary_.serial >= entry.serial) return std::nullopt;
    const std::optional<std::vector<Wait>> retries =
        SF_TRY(take_retry_pages(*handle_, entry.id, erasures_));
    if (!retries) return malformed_subscription(handle_->path(), name_);
    std::vector<KeyWait> all;
    SF_TRY(scan_all({}, [&](std::string_view key, const Wait& wait) {
        const std::uint64_t number = wait.sequence / sequences_per_wait_page;
        erasures_.emplace_back(entry_name(EntryKind::wait, entry.id, key, number));
        if (wait.kind != Wait::Kind::copy || !summary_.is_mirrored) {
            all.push_back({std::string{key}, wait});
        }
        return Result<void>{};
    }));
    if (!has_summary_entry_ && erasures_.empty()) return std::nullopt;
    SF_TRY(handle_->for_each_entry(
        entry_prefix(EntryKind::due, entry.id),
        [&](std::string_view name, std::string_view) { erasures_.emplace_back(name); }));
    for (Wait wait : *retries) {
        wait.due = std::clamp(wait.due + summary_.clock.offset, WaitTime{}, latest_wait_time);
        all.push_back({entry.key, wait});
    }
    forget_pages();
    summary_ = {.id = entry.id, .clock = summary_.clock};
    is_rebuilding_ = is_changed_ = true;
    return all;
}

void WaitingList::write(Commit& commit, std::uint64_t serial, bool stores_clock) {
    for (const std::string& name : std::exchange(erasures_, {})) commit.erase(name);
    const WaitClock::Stored before = summary_.clock;
    if (summary_.count > 0 && (stores_clock || before.epoch == 0)) {
        summary_.clock = clock_.store(before, serial);
    }
    // The mirror is kept up after an upgrade too, until nothing waits.
    summary_.is_mirrored |= handle_->format() == Format::one;
    if (summary_.clock.offset < before.offset) summary_.recheck_after = "";
    if (std::exchange(is_changed_, false)) {
        for (auto& [key, pages] : pages_) {
            for (auto& [number, page] : pages) {
                if (page.is_changed) write_page(commit, {key, number}, page);
            }
        }
    }
    summary_.serial = serial;
    if (summary_.count == 0) summary_ = {.id = summary_.id};
    is_summary_stored_ = summary_.count > 0;
    if (!std::exchange(has_summary_entry_, is_summary_stored_) && !is_summary_stored_) return;
    const std::string name = entry_name(NamedKind::waiting, name_);
    is_summary_stored_ ? commit.set(name, encode(summary_)) : commit.erase(name);
}

void WaitingList::write_page(Commit& commit, WaitPageId id, Page& page) {
    const std::string name = entry_name(EntryKind::wait, summary_.id, id.key, id.number);
    page.waits.empty() ? commit.erase(name) : commit.set(name, encode_wait_page(page.waits));
    if (summary_.is_mirrored) {
        mirror_page(commit, summary_.id, id.number, page.waits, summary_.clock.offset);
    }
    const std::optional<WaitTime> due = first_due(page.waits);
    summary_.next_due = std::min(summary_.next_due, due.value_or(latest_wait_time));
    if (page.indexed_at && page.indexed_at != due) {
        commit.erase(due_entry_name(summary_.id, *page.indexed_at, id));
    }
    if (due && page.indexed_at != due) commit.set(due_entry_name(summary_.id, *due, id), {});
    page = {std::move(page.waits), due};
}

void WaitingList::forget_pages() {
    pages_.clear();
    page_count_ = 0;
    is_rebuilding_ = false;
}

}  // namespace streamfile::detail
