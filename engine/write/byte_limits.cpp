#include "engine/write/byte_limits.hpp"

#include "engine/catalog/policies.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

std::uint64_t room_under(const Catalog& catalog, const Rule& rule) {
    return excess(rule.policy.max_bytes.value_or(max_number), bytes_under(catalog, rule));
}

/// Returns advice for the error that says a `max_bytes` is reached. Among the rule's keys that a
/// subscription still needs, it picks the one with the most stored bytes. It names that key, and
/// the subscription that is furthest behind on it.
std::string describe_obstacle(const Catalog& catalog, const Rule& rule) {
    std::string sentence = "nothing could be freed; try again";
    std::uint64_t most_bytes = 0;
    for (const KeyState* key : keys_under(catalog, rule)) {
        if (key->row.held.stored_bytes <= most_bytes) continue;
        const std::optional<Pin> pin = lowest_pin(catalog, key->row.key);
        if (!pin || pin->sequence >= key->row.next) continue;
        most_bytes = key->row.held.stored_bytes;
        sentence = fmt::format(
            "subscription {} still needs sequence {} of key {}; let it catch up, seek it or "
            "unsubscribe it, or change the policy",
            quoted(pin->subscription), pin->sequence, quoted(key->row.key));
    }
    return sentence;
}

}  // namespace

void ByteLimits::restart(const Log& log) {
    log_ = &log;
    has_policies_ = detail::has_policies(log.own_catalog());
    room_bytes_ = has_policies_ ? 0 : max_number;
}

bool ByteLimits::is_surely_open(std::size_t unwritten_bytes, std::uint64_t incoming_bytes) {
    if (room_bytes_ > incoming_bytes) return true;
    room_bytes_ = log_->inspect([&](const Catalog& catalog) {
        std::uint64_t least = max_number;
        for (const Rule& rule : all_rules(catalog))
            least = std::min(least, room_under(catalog, rule));
        return excess(least, unwritten_bytes);
    });
    return room_bytes_ > incoming_bytes;
}

Result<void> ByteLimits::check(const CommitView& commit, std::size_t unwritten_bytes) const {
    return log_->inspect([&](const Catalog& catalog) -> Result<void> {
        std::string_view key;
        for (const PendingRecord& pending : commit.records) {
            if (std::exchange(key, pending.record.key) == pending.record.key) continue;
            const std::optional<Rule> rule = rule_for(catalog, key);
            if (!rule || room_under(catalog, *rule) > unwritten_bytes) continue;
            return fail(ErrorCode::no_space, "{} is at its limit of {} bytes: {}",
                        describe_scope(*rule, log_->path()), rule->policy.max_bytes.value_or(0),
                        describe_obstacle(catalog, *rule));
        }
        return {};
    });
}

}  // namespace streamfile::detail
