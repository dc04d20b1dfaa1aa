#pragma once

#include "runtime/delivery/owned_record.hpp"
#include "runtime/file_broker/shared_file.hpp"
#include "runtime/persistence/entries.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <map>
#include <set>
#include <unordered_map>

namespace streamfile::detail {

/// The waiting retries of one subscription. It keeps a timer for each, and as many of their records
/// as the memory budget allows. The retries are stored in *pages*: entries of the file that each
/// hold up to `retries_per_page`. One thread at a time.
class RetrySchedule {
public:
    /// Identifies a waiting retry: its page's number times `retries_per_page`, plus its index
    /// there.
    enum class Cell : std::uint64_t {};

    struct Due {
        Cell cell{};
        Sequence sequence = 0;
        std::uint32_t attempts = 0;
        /// Empty if the record was not kept in memory, and has to be read from the file again.
        std::optional<OwnedRecord> record;
    };

    explicit RetrySchedule(SharedFile& file);

    /// Loads the subscription's pages from the file, and starts their timers. The schedule must be
    /// empty.
    Result<void> load(SubscriptionId id);

    void add(const Record& record, std::uint32_t attempts, std::chrono::nanoseconds delay);
    /// Takes the next retry that is due. The retry still occupies its cell, so the caller must
    /// later pass that cell to `erase` or `put_back`.
    std::optional<Due> pop_due(Instant now);
    /// Returns a retry that was taken with `pop_due` to the schedule, where it is due at once.
    void put_back(Cell cell);
    void erase(Cell cell);

    /// Adds to `commit` the pages that have changed since the last call.
    void write_changes(Commit& commit, SubscriptionId id);
    /// The lowest sequence that any waiting retry needs, as of the last `write_changes` or `load`.
    [[nodiscard]] std::optional<Sequence> oldest() const;

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] Instant next_deadline() const { return wheel_.next_deadline(); }

private:
    struct Page {
        std::array<WaitingRetry, retries_per_page> retries;
        /// The lowest sequence among the page's retries, as of the last `write_changes` or `load`.
        /// It is the value that this page has in `oldest_of_pages_`, or 0 if it has none there.
        Sequence oldest = 0;
    };

    WaitingRetry& at(Cell cell);
    Cell free_cell();
    void note_oldest(Page& page);
    void start_timers();

    SharedFile& file_;
    TimerWheel wheel_;
    std::size_t size_ = 0;
    std::map<std::uint64_t, Page> pages_;
    std::set<std::uint64_t> pages_with_room_;
    std::set<std::uint64_t> changed_pages_;
    std::multiset<Sequence> oldest_of_pages_;
    std::unordered_map<Cell, OwnedRecord> records_;
};

}  // namespace streamfile::detail
