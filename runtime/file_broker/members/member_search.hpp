#pragma once

#include "runtime/file_broker/ledger/ledger.hpp"
#include "runtime/file_broker/members/candidates.hpp"
#include "runtime/persistence/key_reader.hpp"
#include "runtime/persistence/pattern_search.hpp"

namespace streamfile::detail {

/// Finds the unsettled messages of a shared subscription for one member, and sorts them into lanes.
/// Each member searches for itself, and only as far as it needs to. One thread at a time.
class MemberSearch {
public:
    /// The references must outlive the search.
    static Result<std::unique_ptr<MemberSearch>> start(SharedFile& file, const Settings& settings,
                                                       Ledger& ledger);
    MemberSearch(SharedFile& file, const Settings& settings, Ledger& ledger);

    [[nodiscard]] Candidates& candidates() { return candidates_; }
    /// Adds about `count` more messages to the candidates. Returns false once there are no more. A
    /// call after `damaged` goes on behind the damage.
    Result<bool> find_more(std::size_t count);
    /// Adds the messages that members have woken. Returns false if claiming has to wait for a new
    /// search, because a lane's first message may be missing.
    Result<bool> take_in_woken(SubscriptionEdit& edit);
    /// Whether a new search should replace this one.
    [[nodiscard]] bool is_outdated() const { return is_outdated_; }
    /// Null unless the subscription is to a pattern.
    [[nodiscard]] PatternSearch* pattern_search() { return search_ ? &*search_ : nullptr; }

private:
    /// Sets `found_` to the next stretch of a key. Returns false if there is none.
    Result<bool> find_stretch();
    /// Adds up to `count` unsettled messages of `run`, which loses those that are done with.
    /// Returns how many.
    Result<std::size_t> add(SubscriptionEdit& edit, KeyRun& run, std::size_t count);
    Result<void> add_woken(SubscriptionEdit& edit, KeyRun run);
    Result<LaneId> partition_lane_of(SubscriptionEdit& edit, std::string_view key,
                                     Sequences& sequences);

    SharedFile& file_;
    const Settings& settings_;
    Ledger& ledger_;
    const Ordering ordering_;
    Candidates candidates_;
    std::optional<PatternSearch> search_;
    KeyReader reader_;
    /// What is left of the stretch that was found last.
    KeyRun found_;
    /// These two are as of the last look at the subscription.
    std::uint64_t woken_count_ = 0;
    std::uint64_t wait_edits_ = 0;
    bool is_outdated_ = false;
};

}  // namespace streamfile::detail
