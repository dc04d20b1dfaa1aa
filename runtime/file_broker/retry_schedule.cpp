#include "runtime/file_broker/retry_schedule.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

#include <charconv>

namespace streamfile::detail {
namespace {

using std::chrono::milliseconds;

std::optional<std::uint64_t> parse_page_number(std::string_view text) {
    std::uint64_t number = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
    const bool is_sound = parsed.ec == std::errc{} && text == std::to_string(number) &&
                          number < max_number / retries_per_page;
    return is_sound ? std::optional{number} : std::nullopt;
}

}  // namespace

RetrySchedule::RetrySchedule(SharedFile& file) : file_(file), wheel_(file.clock().now()) {}

Result<void> RetrySchedule::load(SubscriptionId id) {
    SF_ASSERT(pages_.empty() && size_ == 0);
    const std::string prefix = retry_page_prefix(id);
    bool is_sound = true;
    SF_TRY(
        file_.handle().for_each_entry(prefix, [&](std::string_view name, std::string_view value) {
            const auto number = parse_page_number(name.substr(prefix.size()));
            const auto retries = decode_retry_page(value);
            is_sound = is_sound && number && retries;
            if (!number || !retries) return;
            Page& page = pages_[*number];
            std::ranges::copy(*retries, page.retries.begin());
            if (retries->size() < retries_per_page) pages_with_room_.insert(*number);
            size_ += retries->size();
            note_oldest(page);
        }));
    if (!is_sound) {
        return fail(ErrorCode::damaged, "its waiting retries in {} are malformed",
                    file_.handle().path().string());
    }
    start_timers();
    return {};
}

void RetrySchedule::start_timers() {
    std::vector<std::pair<const WaitingRetry*, std::uint64_t>> order;
    order.reserve(size_);
    for (const auto& [number, page] : pages_) {
        for (std::size_t index = 0; index < retries_per_page; ++index) {
            if (page.retries[index].sequence == 0) continue;
            order.emplace_back(&page.retries[index], number * retries_per_page + index);
        }
    }
    std::ranges::sort(
        order, {}, [](const auto& one) { return std::pair{one.first->due, one.first->sequence}; });
    // Due times are stored by the wall clock, and timers run on the steady clock. The wall clock is
    // read first, so that a delay between the two readings makes a retry late, and never early.
    const Timestamp wall = std::max(file_.clock().wall(), Timestamp{});
    const Instant now = file_.clock().now();
    for (const auto& [retry, cell] : order) wheel_.schedule(after(now, retry->due - wall), cell);
}

void RetrySchedule::add(const Record& record, std::uint32_t attempts,
                        std::chrono::nanoseconds delay) {
    const Timestamp wall = std::max(file_.clock().wall(), Timestamp{});
    const auto room = Timestamp::max() - wall - milliseconds{1};
    const Cell cell = free_cell();
    at(cell) = {record.sequence, std::chrono::ceil<milliseconds>(wall + std::min(delay, room)),
                attempts};
    ++size_;
    changed_pages_.insert(static_cast<std::uint64_t>(cell) / retries_per_page);
    // A retry without a delay is given a deadline in the past, so it need not wait for the timer
    // wheel's next tick.
    wheel_.schedule(delay.count() > 0 ? after(file_.clock().now(), delay) : Instant{},
                    static_cast<std::uint64_t>(cell));
    if (file_.reserve_payload(cost_bytes(record))) records_.try_emplace(cell, record);
}

std::optional<RetrySchedule::Due> RetrySchedule::pop_due(Instant now) {
    const std::optional<std::uint64_t> fired = wheel_.pop(now);
    if (!fired) return std::nullopt;
    const Cell cell{*fired};
    const WaitingRetry& retry = at(cell);
    SF_ASSERT(retry.sequence != 0);
    Due due{cell, retry.sequence, retry.attempts, std::nullopt};
    if (auto kept = records_.extract(cell)) {
        file_.return_payload(cost_bytes(kept.mapped().view()));
        due.record = std::move(kept.mapped());
    }
    return due;
}

void RetrySchedule::put_back(Cell cell) {
    SF_ASSERT(at(cell).sequence != 0);
    wheel_.schedule(Instant{}, static_cast<std::uint64_t>(cell));
}

void RetrySchedule::erase(Cell cell) {
    SF_ASSERT(size_ > 0 && at(cell).sequence != 0);
    at(cell) = {};
    --size_;
    const std::uint64_t number = static_cast<std::uint64_t>(cell) / retries_per_page;
    changed_pages_.insert(number);
    pages_with_room_.insert(number);
}

void RetrySchedule::write_changes(Commit& commit, SubscriptionId id) {
    for (const std::uint64_t number : changed_pages_) {
        const std::string name = retry_page_prefix(id) + std::to_string(number);
        Page& page = pages_.at(number);
        note_oldest(page);
        if (page.oldest != 0) {
            commit.set(name, encode(page.retries));
        } else {
            commit.erase(name);
            pages_.erase(number);
            pages_with_room_.erase(number);
        }
    }
    changed_pages_.clear();
}

std::optional<Sequence> RetrySchedule::oldest() const {
    if (oldest_of_pages_.empty()) return std::nullopt;
    return *oldest_of_pages_.begin();
}

WaitingRetry& RetrySchedule::at(Cell cell) {
    const auto number = static_cast<std::uint64_t>(cell);
    return pages_.at(number / retries_per_page).retries[number % retries_per_page];
}

RetrySchedule::Cell RetrySchedule::free_cell() {
    while (true) {
        if (pages_with_room_.empty()) {
            pages_with_room_.insert(pages_.empty() ? 0 : pages_.rbegin()->first + 1);
        }
        const std::uint64_t number = *pages_with_room_.begin();
        const auto& retries = pages_[number].retries;
        const auto index = static_cast<std::uint64_t>(
            std::ranges::find(retries, Sequence{0}, &WaitingRetry::sequence) - retries.begin());
        if (index < retries_per_page) return Cell{number * retries_per_page + index};
        pages_with_room_.erase(number);
    }
}

void RetrySchedule::note_oldest(Page& page) {
    if (page.oldest != 0) oldest_of_pages_.erase(oldest_of_pages_.find(page.oldest));
    page.oldest = 0;
    for (const WaitingRetry& retry : page.retries) {
        if (retry.sequence != 0 && (page.oldest == 0 || retry.sequence < page.oldest)) {
            page.oldest = retry.sequence;
        }
    }
    if (page.oldest != 0) oldest_of_pages_.insert(page.oldest);
}

}  // namespace streamfile::detail
