#pragma once

#include "runtime/delivery/owned_record.hpp"
#include "runtime/file_broker/shared_file.hpp"
#include "runtime/persistence/stored_subscription.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <map>
#include <set>
#include <unordered_map>

namespace streamfile::detail {

/// The waiting retries of one subscription whose messages count as settled. It keeps a timer for
/// each, and as many of their records as the memory budget allows. The retries are stored in
/// *pages*: entries of the file that each hold up to `retries_per_page` of one key. One thread at a
/// time.
class RetrySchedule {
public:
    /// Identifies a waiting retry: its page's number times `retries_per_page`, plus its index
    /// there.
    enum class Cell : std::uint64_t {};

    struct Due {
        Cell cell{};
        std::string key;
        WaitingRetry retry;
        /// Empty if the record was not kept in memory, and has to be read from the file again.
        std::optional<OwnedRecord> record;
    };

    explicit RetrySchedule(SharedFile& file) : file_(file), origin_(file.clock().now()) {}
    RetrySchedule(const RetrySchedule&) = delete;
    RetrySchedule& operator=(const RetrySchedule&) = delete;
    ~RetrySchedule();

    /// Loads the subscription's pages from the file, and starts their timers. The schedule must be
    /// empty.
    Result<void> load(const StoredSubscription& subscription);

    void add(const Record& record, std::uint32_t attempts, std::chrono::nanoseconds delay,
             bool has_error = false);
    /// Takes the next retry that is due. The retry still occupies its cell, so the caller must
    /// later pass that cell to `erase` or `put_back`.
    std::optional<Due> pop_due(Instant now);
    /// Returns a retry that was taken with `pop_due` to the schedule, where it is due at once.
    void put_back(Cell cell);
    /// Returns what the cell held.
    WaitingRetry erase(Cell cell);

    /// Adds to `commit` the pages that have changed since the last call.
    void write_changes(Commit& commit, const SubscriptionEntry& entry);
    /// Adds to `commit` the pages of these cells, as they would be once those are erased.
    void write_without(std::span<const Cell> cells, Commit& commit,
                       const SubscriptionEntry& entry) const;
    /// The lowest sequence of the key that a waiting retry needs, as of the last `write_changes` or
    /// `load`.
    [[nodiscard]] std::optional<Sequence> oldest(std::string_view key) const;

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] Instant next_deadline() const {
        return wheel_ ? wheel_->next_deadline() : Instant::max();
    }

private:
    struct KeyPages {
        std::size_t count = 0;
        std::set<std::uint64_t> with_room;
        /// The `Page::oldest` of each.
        std::multiset<Sequence> oldest;
    };
    using Keys = std::map<std::string, KeyPages, std::less<>>;

    struct Page {
        Keys::iterator key;
        std::vector<WaitingRetry> retries = {};
        /// The lowest sequence among the page's retries, as of the last `write_changes` or `load`,
        /// or 0 if there was none.
        Sequence oldest = 0;
    };

    WaitingRetry& at(Cell cell);
    Page& add_page(std::uint64_t number, std::string_view key);
    Cell free_cell(std::string_view key);
    static void note_oldest(Page& page);
    void start_timer(Instant due, Cell cell);
    void start_timers();

    SharedFile& file_;
    Instant origin_;
    /// A wheel takes 16 KiB, so it exists only while there are timers.
    std::unique_ptr<TimerWheel> wheel_;
    std::size_t size_ = 0;
    Keys keys_;
    std::map<std::uint64_t, Page> pages_;
    std::set<std::uint64_t> changed_pages_;
    std::unordered_map<Cell, OwnedRecord> records_;
};

}  // namespace streamfile::detail
