#pragma once

#include <streamfile/store.hpp>
#include <streamfile/subscriptions.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace streamfile::testing {

/// All that a file holds, as its readers give it.
struct Snapshot {
    struct Key {
        Sequence first = 1;
        /// A retry copy has none.
        std::vector<std::optional<std::string>> payloads;

        bool operator==(const Key&) const = default;
    };

    std::map<std::string, Key> keys;
    std::vector<SubscriptionInfo> subscriptions;
    Timestamp taken;
};

/// What the promises allow a file to hold, given only what its users were told. It knows nothing of
/// the engine. Each commit starts with a record under `journal`, which is never freed: that key
/// alone then says what every other must hold.
class Model {
public:
    static constexpr const char* journal = "journal";
    /// Under a limit on size, and one on age.
    static constexpr std::uint64_t max_bytes = 60'000;
    static constexpr const char* sized = "sized";
    static constexpr const char* aged = "aged";
    static constexpr std::chrono::milliseconds max_age{500};
    /// A subscription takes each record of `in` to `out` or `dead`, and another from `dead` to
    /// `reviewed`. What they have settled may be freed from `in`.
    static constexpr const char* in = "in";
    static constexpr const char* out = "out";
    static constexpr const char* dead = "dead";
    static constexpr const char* reviewed = "reviewed";

    static bool may_be_freed(std::string_view key) {
        return key == sized || key == aged || key == in;
    }

    using Id = std::size_t;
    struct Written {
        std::string key;
        std::string payload;
    };

    /// Puts the journal's record first, and makes each payload unique. With `follows`, the commit
    /// must not land without that one.
    Id propose(std::vector<Written> records, Timestamp now, std::optional<Id> follows);
    [[nodiscard]] const std::vector<Written>& records(Id id) const { return commits_[id].records; }

    /// What the writer was told. Until then, and after `outcome_unknown`, anything goes.
    void acknowledge(Id id, const Result<Committed>& result, Durability durability);
    /// The same commit has since been synced.
    void promote(Id id);
    /// A reader was given this. With `durable`, its commit can no longer be taken back.
    void observe(const Record& record, Durability visibility);
    /// From now until the power is cut, only durable commits are safe.
    void note_failed_sync() { has_failed_sync_ = true; }
    [[nodiscard]] bool has_failed_sync() const { return has_failed_sync_; }

    /// A handler asked for a retry after this attempt, at `due`.
    void expect_retry(std::string_view payload, std::uint32_t attempt, Timestamp due);
    /// A copy that says so many deliveries came before it. If nothing has gone wrong since
    /// `healthy_since`, it must not be late either.
    void observe_copy(const Record& record, std::uint32_t attempts,
                      std::optional<Timestamp> healthy_since);

    void check(const Snapshot& file, bool after_power_cut);
    /// After the subscriptions have had all the time they need.
    void check_all_settled(const Snapshot& file);

    void violate(std::string what);
    /// The first thing that was wrong, or empty.
    [[nodiscard]] const std::string& violation() const { return violation_; }

private:
    enum class State : std::uint8_t { unknown, absent, written, durable };

    struct Commit {
        std::vector<Written> records;
        Timestamp time;
        std::optional<Id> follows;
        State state = State::unknown;
        /// Once known.
        std::vector<Sequence> sequences = {};
    };

    struct Due {
        Timestamp earliest = Timestamp::max();
        Timestamp latest = Timestamp::min();
    };

    /// The commit that a payload belongs to, if it is right to the last byte.
    std::optional<Id> commit_of(std::string_view payload);
    void check_commits(const std::vector<Id>& order, bool after_power_cut);
    void check_key(const std::string& key, const std::vector<Id>& order, const Snapshot& file);
    void check_settlements(const Snapshot& file);

    std::vector<Commit> commits_;
    std::map<std::pair<std::string, std::uint32_t>, Due> retries_;
    /// The payloads under `in`, by the journal at the last check.
    std::vector<std::string> inputs_;
    bool has_failed_sync_ = false;
    std::string violation_;
};

}  // namespace streamfile::testing
