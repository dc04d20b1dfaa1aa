#include "runtime/file_broker/retry_schedule.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

std::uint64_t page_of(RetrySchedule::Cell cell) {
    return static_cast<std::uint64_t>(cell) / retries_per_page;
}

std::size_t index_of(RetrySchedule::Cell cell) {
    return static_cast<std::uint64_t>(cell) % retries_per_page;
}

void write_retry_page(Commit& commit, const std::string& name,
                      std::span<const WaitingRetry> retries) {
    const std::string value = encode(retries);
    value.empty() ? commit.erase(name) : commit.set(name, value);
}

}  // namespace

RetrySchedule::~RetrySchedule() {
    for (const auto& [cell, record] : records_) file_.return_payload(cost_bytes(record.view()));
}

Result<void> RetrySchedule::load(const StoredSubscription& subscription) {
    SF_ASSERT(pages_.empty() && size_ == 0);
    const std::string errors = entry_prefix(EntryKind::error, subscription.entry.id);
    const bool has_errors = SF_TRY(file_.handle().has_entries(errors));
    bool is_sound = true;
    SF_TRY(subscription.for_each_retry_page([&](const StoredSubscription::RetryPage& stored) {
        is_sound = is_sound && !pages_.contains(stored.number);
        if (!is_sound) return;
        Page& page = add_page(stored.number, stored.key);
        page.retries.assign(stored.retries.begin(), stored.retries.end());
        for (WaitingRetry& retry : page.retries) retry.has_error = has_errors;
        size_ += page.retries.size();
        note_oldest(page);
    }));
    if (!is_sound) return subscription.malformed();
    start_timers();
    return {};
}

void RetrySchedule::start_timers() {
    std::vector<std::pair<const WaitingRetry*, Cell>> order;
    order.reserve(size_);
    for (const auto& [number, page] : pages_) {
        for (std::size_t index = 0; index < page.retries.size(); ++index) {
            order.emplace_back(&page.retries[index], Cell{number * retries_per_page + index});
        }
    }
    std::ranges::sort(
        order, {}, [](const auto& one) { return std::pair{one.first->due, one.first->sequence}; });
    // One time is converted, and the others are counted from it, so that they keep their order.
    if (order.empty()) return;
    const Timestamp wall = std::max(file_.clock().wall(), Timestamp{});
    const Instant now = file_.instant_of(wall);
    for (const auto& [retry, cell] : order) start_timer(after(now, retry->due - wall), cell);
}

void RetrySchedule::start_timer(Instant due, Cell cell) {
    if (!wheel_) wheel_ = std::make_unique<TimerWheel>(origin_);
    wheel_->schedule(due, static_cast<std::uint64_t>(cell));
}

void RetrySchedule::add(const Record& record, std::uint32_t attempts,
                        std::chrono::nanoseconds delay, bool has_error) {
    const Cell cell = free_cell(record.key);
    at(cell) = {record.sequence, file_.wall_time_after(delay), attempts, has_error};
    ++size_;
    changed_pages_.insert(page_of(cell));
    // A retry without a delay is given a deadline in the past, so it need not wait for the timer
    // wheel's next tick.
    start_timer(delay.count() > 0 ? after(file_.clock().now(), delay) : Instant{}, cell);
    if (file_.reserve_payload(cost_bytes(record))) records_.try_emplace(cell, record);
}

std::optional<RetrySchedule::Due> RetrySchedule::pop_due(Instant now) {
    const std::optional<std::uint64_t> fired = wheel_ ? wheel_->pop(now) : std::nullopt;
    if (!fired) {
        if (size_ == 0) wheel_.reset();
        return std::nullopt;
    }
    const Cell cell{*fired};
    SF_ASSERT(at(cell).sequence != 0);
    Due due{cell, pages_.at(page_of(cell)).key->first, at(cell), std::nullopt};
    if (auto kept = records_.extract(cell)) {
        file_.return_payload(cost_bytes(kept.mapped().view()));
        due.record = std::move(kept.mapped());
    }
    return due;
}

void RetrySchedule::put_back(Cell cell) {
    SF_ASSERT(at(cell).sequence != 0);
    start_timer(Instant{}, cell);
}

WaitingRetry RetrySchedule::erase(Cell cell) {
    SF_ASSERT(size_ > 0 && at(cell).sequence != 0);
    --size_;
    changed_pages_.insert(page_of(cell));
    pages_.at(page_of(cell)).key->second.with_room.insert(page_of(cell));
    return std::exchange(at(cell), {});
}

void RetrySchedule::write_changes(Commit& commit, const SubscriptionEntry& entry) {
    for (const std::uint64_t number : changed_pages_) {
        Page& page = pages_.at(number);
        write_retry_page(commit, retry_page_name(entry, number, page.key->first), page.retries);
        note_oldest(page);
        if (page.oldest != 0) continue;
        page.key->second.with_room.erase(number);
        if (--page.key->second.count == 0) keys_.erase(page.key);
        pages_.erase(number);
    }
    changed_pages_.clear();
}

void RetrySchedule::write_without(std::span<const Cell> cells, Commit& commit,
                                  const SubscriptionEntry& entry) const {
    std::map<std::uint64_t, Page> changed;
    for (const Cell cell : cells) {
        Page& page = changed.try_emplace(page_of(cell), pages_.at(page_of(cell))).first->second;
        page.retries.at(index_of(cell)) = {};
    }
    for (const auto& [number, page] : changed) {
        write_retry_page(commit, retry_page_name(entry, number, page.key->first), page.retries);
    }
}

std::optional<Sequence> RetrySchedule::oldest(std::string_view key) const {
    const auto found = keys_.find(key);
    if (found == keys_.end() || found->second.oldest.empty()) return std::nullopt;
    return *found->second.oldest.begin();
}

WaitingRetry& RetrySchedule::at(Cell cell) {
    return pages_.at(page_of(cell)).retries.at(index_of(cell));
}

RetrySchedule::Page& RetrySchedule::add_page(std::uint64_t number, std::string_view key) {
    const Keys::iterator pages = keys_.try_emplace(std::string{key}).first;
    ++pages->second.count;
    pages->second.with_room.insert(number);
    return pages_.emplace(number, Page{pages}).first->second;
}

RetrySchedule::Cell RetrySchedule::free_cell(std::string_view key) {
    while (true) {
        const auto pages = keys_.find(key);
        if (pages == keys_.end() || pages->second.with_room.empty()) {
            add_page(pages_.empty() ? 0 : pages_.rbegin()->first + 1, key);
            continue;
        }
        const std::uint64_t number = *pages->second.with_room.begin();
        std::vector<WaitingRetry>& retries = pages_.at(number).retries;
        const auto index = static_cast<std::uint64_t>(
            std::ranges::find(retries, Sequence{0}, &WaitingRetry::sequence) - retries.begin());
        if (index < retries_per_page) {
            if (index == retries.size()) retries.emplace_back();
            return Cell{number * retries_per_page + index};
        }
        pages->second.with_room.erase(number);
    }
}

void RetrySchedule::note_oldest(Page& page) {
    std::multiset<Sequence>& oldest = page.key->second.oldest;
    if (page.oldest != 0) oldest.erase(oldest.find(page.oldest));
    page.oldest = 0;
    for (const WaitingRetry& retry : page.retries) {
        if (retry.sequence != 0 && (page.oldest == 0 || retry.sequence < page.oldest)) {
            page.oldest = retry.sequence;
        }
    }
    if (page.oldest != 0) oldest.insert(page.oldest);
}

}  // namespace streamfile::detail
