#pragma once

#include "runtime/delivery/owned_record.hpp"
#include "runtime/file_broker/shared_file.hpp"
#include "runtime/persistence/entries.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <map>
#include <set>
#include <unordered_map>

namespace streamfile::detail {

/// The waiting retries of one subscription: their timers, the pages that they are stored in, and as
/// many of their payloads as the budget allows. One thread at a time.
class RetrySchedule {
public:
    /// The page's number times `retries_per_page`, plus the place in the page.
    enum class Slot : std::uint64_t {};

    struct Due {
        Slot slot{};
        Sequence sequence = 0;
        std::uint32_t attempts = 0;
        /// Unless it has to be read again.
        std::optional<OwnedRecord> record;
    };

    explicit RetrySchedule(SharedFile& file);

    /// Takes in the pages that the file holds. The schedule must be empty.
    Result<void> load(SubscriptionId id);

    void add(const Record& record, std::uint32_t attempts, std::chrono::nanoseconds delay);
    /// A retry whose time has come. It stays stored until it is erased, or put back.
    std::optional<Due> pop_due(Instant now);
    void put_back(Slot slot);
    void erase(Slot slot);

    /// Adds the pages that have changed since the last call.
    void write_changes(Commit& commit, SubscriptionId id);
    /// The least sequence that a retry needed at that call.
    [[nodiscard]] std::optional<Sequence> oldest() const;

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] Instant next_deadline() const { return wheel_.next_deadline(); }

private:
    struct Page {
        std::array<WaitingRetry, retries_per_page> retries;
        /// What it has put into `oldest_of_pages_`, or 0.
        Sequence oldest = 0;
    };

    WaitingRetry& at(Slot slot);
    Slot free_slot();
    void note_oldest(Page& page);
    void start_timers();

    SharedFile& file_;
    TimerWheel wheel_;
    std::size_t size_ = 0;
    std::map<std::uint64_t, Page> pages_;
    std::set<std::uint64_t> pages_with_room_;
    std::set<std::uint64_t> changed_pages_;
    std::multiset<Sequence> oldest_of_pages_;
    std::unordered_map<Slot, OwnedRecord> records_;
};

}  // namespace streamfile::detail
