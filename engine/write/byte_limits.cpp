#include "engine/write/byte_limits.hpp"

#include "engine/log/lookup.hpp"
#include "engine/log/pins.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

/// With more policies than this, it is cheaper to check the keys of each commit than to work out
/// how much room all limits have.
constexpr std::uint64_t max_surveyed_policies = 64;

/// Returns advice for the error that says a `max_bytes` is reached. Among the rule's keys that a
/// subscription still needs, it picks the one with the most stored bytes. It names that key, and
/// the subscription that is furthest behind on it.
Result<std::string> describe_obstacle(Log& log, const Rule& rule) {
    std::string sentence = "nothing could be freed; try again";
    constexpr std::string_view advice =
        "let it catch up, seek it or unsubscribe it, or change the policy";
    const Pins pins = SF_TRY(Pins::load(log));
    // A pattern may have too many keys to look at here.
    for (const auto& [subscription, filter] : pins.patterns()) {
        if (!rule.scope.empty() && !filter.matches(rule.scope)) continue;
        sentence = fmt::format("subscription {} may still need records of {}; {}",
                               quoted(subscription), quoted(filter.pattern.text()), advice);
    }
    std::uint64_t most_bytes = 0;
    for (const auto& [key, pin] : pins.by_name()) {
        if (!rule.scope.empty() && key != rule.scope) continue;
        const KeyRow row = SF_TRY(find_key(log, key));
        if ((rule.scope.empty() && row.is_exempt()) || row.held.stored_bytes <= most_bytes ||
            pin.sequence >= row.next) {
            continue;
        }
        most_bytes = row.held.stored_bytes;
        sentence = fmt::format("subscription {} still needs sequence {} of key {}; {}",
                               quoted(pin.subscription), pin.sequence, quoted(key), advice);
    }
    return sentence;
}

}  // namespace

void ByteLimits::restart(Log& log) {
    log_ = &log;
    has_policies_ = log.inspect(detail::has_policies);
    room_bytes_ = has_policies_ ? 0 : max_number;
}

Result<bool> ByteLimits::is_surely_open(std::size_t unwritten_bytes, std::uint64_t incoming_bytes) {
    if (room_bytes_ > incoming_bytes) return true;
    const auto has_many_policies = [](const Catalog& catalog) {
        return catalog.sums().keys_with_policy > max_surveyed_policies;
    };
    if (log_->inspect(has_many_policies)) return false;
    std::uint64_t least = max_number;
    for (const Rule& rule : SF_TRY(all_rules(*log_))) {
        least = std::min(least, SF_TRY(room_under(*log_, rule)));
    }
    room_bytes_ = excess(least, unwritten_bytes);
    return room_bytes_ > incoming_bytes;
}

Result<std::optional<Rule>> ByteLimits::find_full(const CommitView& commit,
                                                  std::size_t unwritten_bytes) const {
    std::string_view key;
    for (const PendingRecord& pending : commit.records) {
        if (std::exchange(key, pending.record.key) == pending.record.key) continue;
        std::optional<Rule> rule = SF_TRY(rule_for(*log_, key));
        if (rule && SF_TRY(room_under(*log_, *rule)) <= unwritten_bytes) return rule;
    }
    return std::nullopt;
}

Result<void> limit_is_reached(Log& log, const Rule& rule) {
    const std::string obstacle = SF_TRY(describe_obstacle(log, rule));
    return fail(ErrorCode::no_space, "{} is at its limit of {} bytes: {}",
                describe_scope(rule, log.path()), rule.policy.max_bytes.value_or(0), obstacle);
}

}  // namespace streamfile::detail
