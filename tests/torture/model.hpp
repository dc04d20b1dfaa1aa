#pragma once

#include <streamfile/maintenance.hpp>
#include <streamfile/store.hpp>
#include <streamfile/subscription.hpp>
#include <streamfile/subscriptions.hpp>

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace streamfile::testing {

/// Everything that a file holds, as the public API reads it.
struct Snapshot {
    struct Key {
        Sequence first = 1;
        /// The payload of each record from `first` on, or nothing for a retry copy.
        std::vector<std::optional<std::string>> payloads;

        bool operator==(const Key&) const = default;
    };

    std::map<std::string, Key> keys;
    std::map<std::string, std::string> values;
    RetentionPolicies policies;
    std::vector<SubscriptionInfo> subscriptions;
    std::vector<WaitingMessage> waiting;
    Timestamp taken;
};

/// Decides what docs/guarantees.md allows a file to hold, from only the results that its users got.
/// It knows nothing of the engine. Each commit starts with a record under the key `journal`, which
/// is never freed. That key therefore lists the commits in the file, and so determines what every
/// other key must hold.
class Model {
public:
    static constexpr const char* journal = "journal";
    /// Retention limits the key `sized` to `max_bytes`, and the key `aged` to `max_age`.
    static constexpr std::uint64_t max_bytes = 60'000;
    static constexpr const char* sized = "sized";
    static constexpr const char* aged = "aged";
    static constexpr std::chrono::milliseconds max_age{500};
    /// One subscription moves each record of `in` to `out` or to `dead`. A second one moves each
    /// record of `dead` to `reviewed`. Retention may free the settled records of `in`.
    static constexpr const char* in = "in";
    static constexpr const char* out = "out";
    static constexpr const char* dead = "dead";
    static constexpr const char* reviewed = "reviewed";

    /// A subscription to all keys that start with `lane` moves each record to `ordered` or to
    /// `lane_dead`, in the order of its lane. Retention may free the settled records of the first.
    static constexpr const char* lane = "lane.";
    static constexpr std::array lane_keys{"lane.a", "lane.b", "lane.c"};
    static constexpr const char* ordered = "ordered";
    static constexpr const char* lane_dead = "lane.dead";
    static std::string partition_of(std::string_view payload);
    [[nodiscard]] std::string lane_of(std::string_view key, std::string_view payload) const;
    Ordering ordering = Ordering::per_key;
    std::uint64_t ordered_deliveries = 0;
    /// How often any process has subscribed to the lanes.
    std::uint64_t ordered_starts = 0;

    /// The keys that start with this are the only ones that the file's policy covers, and the only
    /// ones that are purged and removed.
    static constexpr const char* rare = "rare";
    static constexpr std::uint64_t rare_max_bytes = 80'000;
    static constexpr std::chrono::seconds rare_max_age{3};

    static bool may_be_freed(std::string_view key) {
        return key == sized || key == aged || key == in || key == lane_keys[0] ||
               key.starts_with(rare);
    }

    using Id = std::size_t;
    struct Written {
        std::string key;
        std::string payload;
    };

    /// Registers a commit that is about to be made. It adds the journal's record in front, and
    /// makes each payload unique. If `follows` is given, the commit may land only after that one.
    Id propose(std::vector<Written> records, Timestamp now, std::optional<Id> follows);
    [[nodiscard]] const std::vector<Written>& records(Id id) const { return commits_[id].records; }
    /// Changes to values. One without a value is an erasure.
    using Changes = std::map<std::string, std::optional<std::string>>;
    /// Says that the commit makes these changes, and gives all its records idempotency keys.
    void add_state(Id id, Changes changes) { commits_[id].changes = std::move(changes); }
    [[nodiscard]] const std::optional<Changes>& state(Id id) const { return commits_[id].changes; }
    /// Registers that one of the last commits is about to be sent again, and returns it. Returns
    /// nothing unless that commit has idempotency keys, and nobody is waiting for its result.
    std::optional<Id> repeat(std::size_t commits_back);

    /// Call this after a purge of the rare keys, whether or not it succeeded.
    void note_purge() { purged_end_ = commits_.size(); }
    void note_file_policy() { may_have_file_policy_ = true; }

    /// Records the result that the producer got. Before that, and after `outcome_unknown`, the
    /// commit may or may not be in the file.
    void acknowledge(Id id, const Result<Committed>& result, Durability durability);
    /// Records that a commit which was acknowledged as written has since been synced.
    void mark_durable(Id id);
    /// Checks a record that a reader got. If the reader sees only durable records, the record's
    /// commit must never be lost from now on.
    void observe(const Record& record, Durability visibility);
    /// Records that a sync has failed. Until the next power cut, only durable commits must survive.
    void note_failed_sync() { has_failed_sync_ = true; }
    [[nodiscard]] bool has_failed_sync() const { return has_failed_sync_; }

    /// Records that a handler answered this attempt with a retry that falls due at `due`.
    void expect_retry(std::string_view payload, std::uint32_t attempt, Timestamp due);
    /// Checks that a retry copy, made after `attempts` deliveries, did not come before it was due.
    /// If `healthy_since` is given, it checks that the copy did not come late: no fault has been
    /// injected since that time.
    void observe_copy(const Record& record, std::uint32_t attempts,
                      std::optional<Timestamp> healthy_since);

    /// Checks the whole file against all that has been recorded.
    void check(const Snapshot& file, bool after_power_cut);
    /// Checks that no message, and no record that has expired, is left. Call it after `check`, once
    /// the subscriptions are idle.
    void check_all_settled(const Snapshot& file);

    void violate(std::string what);
    /// Returns the first violation that was found, or an empty string.
    [[nodiscard]] const std::string& violation() const { return violation_; }

private:
    enum class State : std::uint8_t { unknown, absent, written, durable };

    struct Commit {
        std::vector<Written> records;
        Timestamp time;
        std::optional<Id> follows;
        State state = State::unknown;
        /// The sequence of each record. It is empty until the commit is acknowledged.
        std::vector<Sequence> sequences = {};
        std::optional<Changes> changes = {};
        bool is_awaited = true;
        /// Whether an earlier sending of the commit may have landed.
        bool may_be_repeat = false;
    };

    struct Due {
        Timestamp earliest = Timestamp::max();
        Timestamp latest = Timestamp::min();
    };

    /// Returns the commit that has exactly this payload. If there is none, that is a violation.
    std::optional<Id> commit_of(std::string_view payload);
    void check_commits(const std::vector<Id>& order, bool after_power_cut);
    void check_key(const std::string& key, const std::vector<Id>& order, const Snapshot& file);
    void check_values(const std::vector<Id>& order, const Snapshot& file);
    /// Whether the records of a rare key may be freed, up to and including those of this commit.
    [[nodiscard]] bool may_free_rare(Id id, Timestamp now) const;
    void check_settlements(const Snapshot& file);
    /// Checks that each lane has ended its first messages, each once and in order, and no others.
    void check_order(const Snapshot& file);

    std::vector<Commit> commits_;
    std::map<std::pair<std::string, std::uint32_t>, Due> retries_;
    /// All payloads that were committed under `in`, according to the journal at the last check.
    std::vector<std::string> inputs_;
    /// The same for the keys of lanes.
    std::map<std::string, std::vector<std::string>> lane_inputs_;
    std::uint64_t unended_in_lanes_ = 0;
    bool has_failed_sync_ = false;
    /// The commits before this one were proposed before the last purge ended.
    Id purged_end_ = 0;
    bool may_have_file_policy_ = false;
    std::string violation_;
};

}  // namespace streamfile::testing
