#pragma once

#include "runtime/delivery/delivery.hpp"
#include "runtime/persistence/stored_subscription.hpp"

#include <set>

// What the processes that share a subscription store, as docs/format.md lays it out.
namespace streamfile::detail {

/// A *member* is one run of a shared subscription in one app. Its id is drawn at random.
enum class MemberId : std::uint64_t {};

/// Tells the lanes of one key apart. Two lanes may have the same id, and then only take turns.
enum class LaneId : std::uint32_t {
    /// Stands for the messages that wait for no other.
    none,
    whole_key,
};

/// Consecutive messages of one key.
struct KeyRun {
    std::string key;
    Sequences sequences;
    LaneId lane = LaneId::none;
};

/// The messages that one member has taken, and that no other may. It is stored for as long as the
/// member takes part, even while it is empty.
struct WorkClaim {
    struct Run {
        Sequence end = 0;
        LaneId lane = LaneId::none;
    };
    /// By their first sequence. They do not overlap.
    using Runs = std::map<Sequence, Run>;

    void add(const KeyRun& run);
    void remove(std::string_view key, Sequences sequences);
    [[nodiscard]] bool contains(std::string_view key, Sequence sequence) const;
    [[nodiscard]] bool has_lane(std::string_view key, LaneId lane) const;

    /// The serial of the last commit that has changed or renewed it.
    std::uint64_t serial = 0;
    /// The member's `timeout`, or 0. The others end a claim that is not renewed for this long.
    std::chrono::milliseconds patience{0};
    std::map<std::string, Runs, std::less<>> keys = {};
};

/// The claims of all members of a subscription. One thread at a time.
class Claims {
public:
    static Result<Claims> load(const StoredSubscription& subscription);

    [[nodiscard]] const std::map<MemberId, WorkClaim>& all() const { return claims_; }
    /// Returns the member's claim, which is added if need be, and renews it.
    WorkClaim& change(MemberId member);
    void erase(MemberId member);
    [[nodiscard]] bool has_messages(MemberId member) const {
        const auto claim = claims_.find(member);
        return claim != claims_.end() && !claim->second.keys.empty();
    }
    /// Whether any member has claimed the message.
    [[nodiscard]] bool contains(std::string_view key, Sequence sequence) const;

    [[nodiscard]] bool is_changed() const { return !changed_.empty(); }
    void write(Commit& commit, const SubscriptionEntry& entry);

private:
    std::map<MemberId, WorkClaim> claims_;
    std::set<MemberId> changed_;
};

/// Lists the last runs of messages that were woken. A member has passed over those while they
/// waited, and learns here that they are unsettled again.
struct WokenLog {
    static Result<WokenLog> load(const StoredSubscription& subscription);
    /// Adds runs, drops the oldest, and adds the result to `commit`.
    void append(std::span<const KeyRun> woken, std::string_view subscription, Commit& commit);

    /// How many runs were ever added.
    std::uint64_t count = 0;
    std::vector<KeyRun> runs;
};

}  // namespace streamfile::detail
