#pragma once

#include "engine/threads/mutex.hpp"
#include "format/errors/try.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/file_broker/file/payload_cache.hpp"
#include "runtime/file_broker/ledger/journal.hpp"

#include <list>

namespace streamfile::detail {

/// The state of a subscription that this app runs on a file, and the changes to it that are not yet
/// committed. Thread-safe.
///
/// Changes gather in a `Journal`. A commit posts the journal to a `SubscriptionEdit`, and writes
/// the result together with the journal's records. If an operator or another member has changed the
/// subscription meanwhile, the commit fails, and the journal is posted again to the newer state.
///
/// The journal is *void* if an operator has moved the subscription, or the other members have ended
/// this one's claim. So is all that is noted until `start_over`.
///
/// ledger.cpp has the changes, and ledger_commits.cpp how they reach the file.
class Ledger {
public:
    /// How soon the ledger's changes should be committed. `none` means that nothing has changed,
    /// and `soon` that the changes may wait a little, to share a commit with later ones.
    enum class Urgency : std::uint8_t { none, soon, now };
    /// Both are called under a lock of the ledger.
    struct Hooks {
        std::function<void(Urgency)> on_urgency;
        /// Called when a wait is due sooner than before, or someone else has made a change.
        std::function<void()> on_news;
    };

    /// The references must outlive the ledger. `member` is given if the subscription is shared.
    Ledger(SharedFile& file, const Settings& settings, Status& status,
           std::optional<MemberId> member, Hooks hooks);

    /// Changes the state, and may add records to the commit. It is called again after a conflict.
    using Work = std::function<Result<void>(SubscriptionEdit&, Commit&)>;
    /// Makes the first commit, which loads the subscription or creates it. `start` must set the
    /// entry's `owner`, and the ledger fails with `conflict` once that has changed.
    Result<void> open(const Work& start);

    [[nodiscard]] SubscriptionId id() const { return id_; }
    [[nodiscard]] std::optional<MemberId> member() const { return member_; }

    // The methods from here to `is_full` are for the thread that reads.

    /// Calls `look` with the state, to which the journal may not be posted yet, and returns its
    /// result. `look` may be called again, and of the ledger it may use only `note_reading`.
    template <class Look>
    auto inspect(const Look& look) -> std::invoke_result_t<Look, SubscriptionEdit&>;
    /// Notes `Journal::Found` or `Journal::Started`, and applies it at once.
    Result<void> note_reading(SubscriptionEdit& edit, std::string_view key, Journal::Event event);
    /// Notes how far a pattern's search has come. `is_at_end` says that it has found no more.
    void set_place(WalkPlace place, bool is_at_end);
    /// Takes the next run of messages that this app has woken, unless the subscription is shared.
    std::optional<KeyRun> take_woken();
    [[nodiscard]] bool has_woken() const { return woken_count_.load() > 0; }
    /// Commits, ends any seek that is under way, and lets changes count again. No message may be in
    /// flight, and a member gives up its claim. Those that were woken so far are left for the
    /// reader to find. Returns the subscription as it is then.
    Result<StoredSubscription> start_over();
    /// Returns whether a handler may be called for this sequence of a subscription to one key. If
    /// not, the next commit raises the delivery limit so that it may.
    bool admits(Sequence sequence) {
        if (sequence > cursor_.load(std::memory_order_relaxed)) {
            cursor_.store(sequence, std::memory_order_relaxed);
        }
        return sequence < committed_delivery_limit_ || ask_for_delivery_limit();
    }
    /// Whether a retry in order is not yet committed. `inspect` may not show it.
    [[nodiscard]] bool has_uncommitted_wait_in_order() const;
    /// Whether so much is uncommitted that the caller should commit before it reads on.
    [[nodiscard]] bool is_full() const { return is_full_.load(std::memory_order_relaxed); }

    /// Notes an event that no handler has caused.
    void note(std::string_view key, Journal::Event event, Urgency urgency = Urgency::soon);
    /// Charges a suspect one attempt, or takes that back.
    void set_charged(std::string_view key, Sequence sequence, bool is_charged);
    /// Stores the count of `Suspects`.
    void set_lapses(std::uint32_t lapses);
    /// For a subscription to one key: unsettled messages below this may have been with a handler
    /// when the last owner died.
    [[nodiscard]] std::atomic<Sequence>& suspect_until() { return suspect_until_; }

    struct Seek {
        std::string_view key;
        Journal::Sought sought;
    };
    enum class Taken : std::uint8_t { yes, no, as_void };
    /// Adds the settlements and the seeks to the journal. The answer is `no` after `close`, or
    /// after memory has run out during an earlier change.
    Taken settle(Deliveries deliveries, std::span<const Seek> seeks);
    /// Settles messages that will not be retried in a commit of their own, which also has all that
    /// `changes` does. The answer is `no` if a value has changed or is locked. Unless it is `yes`,
    /// the ledger stays as it was. So no later settlement ever builds on one that may have to be
    /// taken back.
    Result<Taken> try_commit(Deliveries deliveries, std::span<const Seek> seeks,
                             const Commit& changes);
    [[nodiscard]] PayloadCache& payloads() { return payloads_; }
    struct Uncommitted {
        std::size_t records = 0;
        std::size_t bytes = 0;
    };
    /// The records in the journal.
    [[nodiscard]] Uncommitted uncommitted() const;

    /// Commits all changes so far, and with them what `work` does. After a failure, the next call
    /// tries the changes again.
    Result<void> commit(const Work& work = {});
    /// With these two, a caller that holds `SharedFile::commit_mutex` commits the oldest changes as
    /// a part of a larger commit. `prepare_commit` returns null if there are none.
    Result<const Commit*> prepare_commit();
    void finish_commit(bool is_made);
    /// Takes in what others have changed.
    Result<void> catch_up();
    /// Refuses further settlements, and makes the next commit record a clean stop.
    void close(bool leaves_suspects);

    // These tell the state as of the last commit or `catch_up`.
    [[nodiscard]] bool is_paused() const { return is_paused_.load(std::memory_order_relaxed); }
    [[nodiscard]] bool is_void() const { return is_void_.load(std::memory_order_relaxed); }
    /// Whether an operator has changed waits since the last call that returned true.
    bool take_wait_edits() {
        return has_wait_edits_.load(std::memory_order_relaxed) && has_wait_edits_.exchange(false);
    }
    /// Whether the journal has got its first change since the last call that returned true. A
    /// caller that then looks for news does so after each slow handler, and seldom after quick
    /// ones.
    bool take_fresh_start() {
        return is_freshly_started_.load(std::memory_order_relaxed) &&
               is_freshly_started_.exchange(false);
    }
    /// When a wait next falls due. It is never while the reader has enough woken messages to read.
    [[nodiscard]] Instant next_deadline() const;

    [[nodiscard]] std::uint64_t waiting_count() const;
    /// For a subscription to one key: how many of these records it has not settled.
    Result<std::uint64_t> lag(KeyRange held);
    /// For a key, the lowest unsettled sequence. For a pattern, the serial of the last commit.
    /// Returns nothing if there is work that this does not show.
    [[nodiscard]] std::optional<std::uint64_t> idle_mark() const;

private:
    /// What a commit has to leave for the next one, and for a reload of `edit_`.
    struct Committed {
        std::optional<std::string> value;
        std::uint64_t serial = 0;
        std::uint64_t owner = 0;
        std::uint64_t moves = 0;
        std::uint64_t wait_edits = 0;
        SubscriptionEdit::Seeks seeks = {};
        /// Whether the file has a claim of this member.
        bool has_claim = false;
    };

    bool ask_for_delivery_limit();
    void add(const Delivery& delivery, Journal& journal) SF_REQUIRES(mutex_);
    void add_retry(const Delivery& delivery, Journal& journal) SF_REQUIRES(mutex_);
    void add(const Seek& seek, Journal& journal) SF_REQUIRES(mutex_);
    /// Notes a change, and raises `urgency_` to at least `urgency`.
    void changed(Urgency urgency) SF_REQUIRES(mutex_);
    /// Starts a new journal, unless nothing has changed.
    void seal() SF_REQUIRES(mutex_);
    [[nodiscard]] Journal::Counts unposted_counts() const SF_REQUIRES(mutex_);

    /// Returns `edit_`, which is loaded if need be.
    Result<SubscriptionEdit*> current() SF_REQUIRES(state_mutex_) SF_EXCLUDES(mutex_);
    Result<SubscriptionEdit> load(std::optional<std::string> value) SF_REQUIRES(state_mutex_);
    /// Finds out what someone else's change means for this ledger.
    Result<void> heed_change(SubscriptionEdit& edit) SF_REQUIRES(state_mutex_) SF_EXCLUDES(mutex_);
    /// Takes over from `edit_` what the file now holds.
    void note_stored(SubscriptionEdit& edit) SF_REQUIRES(state_mutex_) SF_EXCLUDES(mutex_);
    /// The next three need `SharedFile::commit_mutex`. `commit_sealed` returns false if a value has
    /// changed or is locked.
    Result<bool> commit_sealed(const Work& work);
    Result<void> drop_if_outdated();
    /// Posts the oldest sealed journal and, if there is no other, does `work`. `is_last` says so.
    Result<const Commit*> prepare(const Work& work, bool& is_last);
    /// Adds what each commit stores besides the journal.
    Result<void> add_upkeep(SubscriptionEdit& edit) SF_REQUIRES(state_mutex_) SF_EXCLUDES(mutex_);
    void finish(bool is_made) SF_REQUIRES(state_mutex_) SF_EXCLUDES(mutex_);

    // These are constant after `open`.
    SharedFile& file_;
    const Settings& settings_;
    Status& status_;
    const std::optional<MemberId> member_;
    const Hooks hooks_;
    SubscriptionId id_{};

    PayloadCache payloads_;

    // These are atomic, so that the source can use them for each message without a lock.
    /// For a subscription to one key, the greatest sequence that was read.
    std::atomic<Sequence> cursor_{0};
    std::atomic<Sequence> committed_delivery_limit_{0};
    std::atomic<Sequence> suspect_until_{0};
    std::atomic<bool> is_full_{false};
    std::atomic<bool> is_paused_{false};
    std::atomic<bool> is_void_{false};
    std::atomic<bool> has_wait_edits_{false};
    std::atomic<bool> is_freshly_started_{false};
    /// How many messages `woken_` holds.
    std::atomic<std::uint64_t> woken_count_{0};

    /// Taken after `SharedFile::commit_mutex`, which stays held while a commit is written, and
    /// before `mutex_`.
    mutable Mutex state_mutex_;
    /// It is dropped after a failure, but only under `SharedFile::commit_mutex`.
    std::optional<SubscriptionEdit> edit_ SF_GUARDED_BY(state_mutex_);
    bool is_open_ SF_GUARDED_BY(state_mutex_) = false;
    Committed committed_ SF_GUARDED_BY(state_mutex_);
    WaitClock clock_ SF_GUARDED_BY(state_mutex_);
    /// The journal whose records have become the commit that is under way, and how far they went.
    Journal* posted_ SF_GUARDED_BY(state_mutex_) = nullptr;
    Commit::Mark posted_mark_ SF_GUARDED_BY(state_mutex_);
    /// Stands in for a journal when only a `Work` is committed.
    std::unique_ptr<Journal> blank_ SF_GUARDED_BY(state_mutex_);
    /// The value of `cursor_` at the last commit.
    Sequence stored_cursor_ SF_GUARDED_BY(state_mutex_) = 0;
    /// The keys that have more waiting messages to move aside than the last commit could.
    std::vector<std::string> keys_to_move_ SF_GUARDED_BY(state_mutex_);

    mutable Mutex mutex_;
    Journal open_ SF_GUARDED_BY(mutex_);
    /// The journals that take no more changes, oldest first. Each lands in one commit.
    std::list<Journal> sealed_ SF_GUARDED_BY(mutex_);
    bool is_oldest_posted_ SF_GUARDED_BY(mutex_) = false;
    Urgency urgency_ SF_GUARDED_BY(mutex_) = Urgency::none;
    /// How many changes `open_` stands for.
    std::size_t open_changes_ SF_GUARDED_BY(mutex_) = 0;
    /// The place that was last worth a commit.
    WalkPlace noted_place_ SF_GUARDED_BY(mutex_);
    /// The suspects that this run has charged, and that have not ended their attempt.
    std::set<std::pair<std::string, Sequence>> charged_ SF_GUARDED_BY(mutex_);
    std::list<KeyRun> woken_ SF_GUARDED_BY(mutex_);
    Instant next_due_ SF_GUARDED_BY(mutex_) = Instant::max();
    std::uint64_t waiting_count_ SF_GUARDED_BY(mutex_) = 0;
    std::optional<std::uint64_t> idle_mark_ SF_GUARDED_BY(mutex_);
    bool is_closed_ SF_GUARDED_BY(mutex_) = false;
    bool leaves_suspects_ SF_GUARDED_BY(mutex_) = false;
    /// Set while a settlement is being added. If an allocation throws in the middle, the flag stays
    /// set, and the part that was added is never committed.
    bool is_half_changed_ SF_GUARDED_BY(mutex_) = false;
};

template <class Look>
auto Ledger::inspect(const Look& look) -> std::invoke_result_t<Look, SubscriptionEdit&> {
    constexpr std::size_t most_forgettable = 1024;
    while (true) {
        Error error;
        std::uint64_t serial = 0;
        {
            const Lock lock{state_mutex_};
            auto result = current().and_then([&](SubscriptionEdit* edit) SF_UNCHECKED {
                if (posted_ == nullptr && edit->forgettable() > most_forgettable) edit->forget();
                return look(*edit);
            });
            if (result || result.error().code != ErrorCode::damaged) return result;
            error = std::move(result.error());
            serial = committed_.serial;
        }
        // Entries that were read before and after someone else's commit may not fit together.
        SF_TRY(catch_up());
        const Lock lock{state_mutex_};
        if (committed_.serial == serial) return tl::unexpected(std::move(error));
    }
}

}  // namespace streamfile::detail
