#pragma once

#include "runtime/delivery/delivery.hpp"
#include "runtime/persistence/stored_subscription.hpp"
#include "runtime/persistence/wait.hpp"

namespace streamfile::detail {

struct KeyWait {
    std::string key;
    Wait wait;
};

/// The waits of one subscription. They lie in the file's catalog, in pages by sequence, with an
/// index by due time. Only the pages that are being changed are in memory. `SubscriptionEdit` keeps
/// the waits in step with the positions. One thread at a time.
class WaitingList {
public:
    /// `clock` is the one that the caller has last used for this subscription, or a new one.
    static Result<WaitingList> load(const StoredSubscription& subscription, WaitClock clock);

    [[nodiscard]] const WaitSummary& summary() const { return summary_; }
    [[nodiscard]] const WaitClock& clock() const { return clock_; }
    /// When `take_due` next has something to do.
    [[nodiscard]] Instant next_deadline() const;

    Result<std::optional<Wait>> find(std::string_view key, Sequence sequence);
    /// Visits the key's waits among `sequences` in order, until `visit` returns false. `visit` must
    /// not use this list.
    Result<void> scan(std::string_view key, Sequences sequences,
                      const std::function<bool(const Wait&)>& visit);
    /// Visits the waits of one key or of all, as they were loaded or rebuilt.
    Result<void> scan_all(std::optional<std::string_view> only_key,
                          const std::function<Result<void>(std::string_view, const Wait&)>& visit);

    /// Puts `wait` in place of the one of this sequence, which it returns. With no `wait` it only
    /// erases.
    Result<std::optional<Wait>> replace(std::string_view key, Sequence sequence,
                                        const std::optional<Wait>& wait);
    /// Returns about `limit` of the waits that are due and not of the kind `unsettled`, in order of
    /// key and sequence. Those that the caller then leaves as they are stay due.
    Result<std::vector<KeyWait>> take_due(std::size_t limit);

    /// Returns nothing if the summary fits the subscription's entry. Otherwise it empties the list,
    /// and returns what it held, to be put in again. Release 1.0 or damage makes that necessary.
    Result<std::optional<std::vector<KeyWait>>> take_all_if_stale(const SubscriptionEntry& entry);

    [[nodiscard]] bool is_changed() const { return is_changed_; }
    /// Adds the changes to `commit`, which gives the subscription's entry this serial. Only a
    /// process that runs the subscription may store its reading of the clock.
    void write(Commit& commit, std::uint64_t serial, bool stores_clock);
    [[nodiscard]] std::size_t pages_in_memory() const { return page_count_; }
    /// Drops the pages from memory. The file must hold all changes to them.
    void forget_pages();

private:
    struct Page {
        std::vector<Wait> waits;
        /// The time of its entry in the index, if it has one.
        std::optional<WaitTime> indexed_at;
        bool is_changed = false;
        bool is_taken = false;
    };
    using Pages = std::map<std::uint64_t, Page>;

    WaitingList(const StoredSubscription& subscription, WaitClock clock)
        : handle_(subscription.handle), name_(subscription.name), clock_(clock) {}

    Result<Page*> page(WaitPageId id);
    Result<std::vector<Wait>> decode(std::optional<WaitPageId> id, std::string_view value) const;
    /// Adds the due waits of this page to `due`, and those of the next pages while they have any.
    Result<void> take_pages_from(WaitPageId first, WaitTime now, std::size_t limit,
                                 std::vector<KeyWait>& due);
    /// Brings the delayed messages of some pages forward, after a step of the wall clock.
    Result<void> recheck_delays();
    void write_page(Commit& commit, WaitPageId id, Page& page);

    Handle* handle_;
    std::string name_;
    WaitClock clock_;
    WaitSummary summary_;
    /// Whether the file has a summary under the subscription's name, and whether it is this one's.
    bool has_summary_entry_ = false;
    bool is_summary_stored_ = false;
    bool is_changed_ = false;
    /// Set while the file's pages are about to be erased, so that only those in memory count.
    bool is_rebuilding_ = false;
    std::map<std::string, Pages, std::less<>> pages_;
    std::size_t page_count_ = 0;
    /// The names of entries that belong to no page any more.
    std::vector<std::string> erasures_;
};

}  // namespace streamfile::detail
