#include "engine/write/conditions.hpp"

#include "engine/log/catalog_scan.hpp"
#include "format/errors/try.hpp"
#include "format/file/delay.hpp"
#include "format/file/value.hpp"

#include <unordered_map>

namespace streamfile::detail {
namespace {

/// Returns the `ValueDigest` of the values whose entries have names that start with `prefix`.
Result<std::string> digest_of_values(Log& log, std::string_view prefix) {
    ValueDigest digest;
    const Timestamp now = log.clock().wall();
    SF_TRY(for_each_entry(log, prefix, [&](const OwnedEntry& entry) {
        if (const std::optional<StoredValue> value = live_value(entry.value, now)) {
            digest.add(std::string_view{entry.name}.substr(1), value->bytes);
        }
        return Result<void>{};
    }));
    return digest.encoded();
}

}  // namespace

bool changes_values(const CommitView& commit) {
    return std::ranges::any_of(commit.entries,
                               [](const Entry& entry) { return is_in(Space::value, entry.name); });
}

Result<void> check_format(const Log& log, const CommitView& commit) {
    if (log.header().format != Format::one) return {};
    if (changes_values(commit)) return require_format_2(log, "storing state");
    for (const RecordCondition& condition : commit.conditions) {
        if (!condition.idempotency_key.empty()) return require_format_2(log, "an idempotency key");
    }
    for (const PendingRecord& pending : commit.records) {
        if (delay_of(pending.record)) return require_format_2(log, "a delayed message");
    }
    return {};
}

Result<std::vector<Repeat>> find_repeats(const Log& log, const CommitView& commit,
                                         const EntryLookup& look_up) {
    std::vector<Repeat> repeats;
    std::unordered_map<std::string, std::size_t> firsts;
    for (const RecordCondition& condition : commit.conditions) {
        if (condition.idempotency_key.empty()) continue;
        std::string name = idempotency_name(commit.records[condition.record].record.key,
                                            condition.idempotency_key);
        const std::optional<std::string> stored = SF_TRY(look_up(name));
        const std::optional<StoredValue> value = live_value(stored, log.clock().wall());
        if (const Sequence sequence = value ? Parser{value->bytes}.number() : 0; sequence > 0) {
            repeats.push_back({condition.record, sequence});
        } else if (const auto [first, is_new] = firsts.emplace(std::move(name), condition.record);
                   !is_new) {
            repeats.push_back({condition.record, 0, first->second});
        }
    }
    return repeats;
}

Result<void> check_requirements(Log& log, const CommitView& commit, const EntryLookup& look_up,
                                const std::function<bool(std::string_view)>& has_unwritten) {
    for (const auto& [name, required] : commit.requirements) {
        if (is_in(Space::listing, name)) {
            const std::string prefix = entry_name(Space::value, name.substr(1));
            if (!has_unwritten(prefix) && SF_TRY(digest_of_values(log, prefix)) == required)
                continue;
            return fail(value_has_changed, "the values under {} have changed",
                        quoted(name.substr(1)));
        }
        const std::optional<std::string> stored = SF_TRY(look_up(name));
        if (!can_expire(name)) {
            if (stored == required) continue;
            return fail(ErrorCode::conflict, "{} of {} was changed by someone else",
                        describe_name(name), log.path().native());
        }
        const std::optional<StoredValue> value = live_value(stored, log.clock().wall());
        if (value ? value->bytes == required : !required) continue;
        const auto describe = [](std::string_view bytes) { return quoted(bytes, 40); };
        return fail(value_has_changed, "{} of {} is {}, and the commit requires it to be {}",
                    describe_name(name), log.path().native(),
                    value ? describe(value->bytes) : "absent",
                    required ? describe(*required) : "absent");
    }
    return {};
}

Result<void> check_value_lock(const Log& log, const CommitView& commit,
                              const EntryLookup& look_up) {
    if (!changes_values(commit)) return {};
    const std::optional<std::string> stored = SF_TRY(look_up(value_lock_name));
    const auto lock = stored ? live_value(stored, log.clock().wall()) : std::nullopt;
    if (!lock || std::ranges::count(commit.requirements, value_lock_name, &Entry::name) > 0)
        return {};
    for (const Entry& entry : commit.entries) {
        if (!is_in(Space::value, entry.name) || !is_locked(lock->bytes, entry.name.substr(1)))
            continue;
        return fail(value_is_locked,
                    "{} of {} is locked by a handler that is still running; try again",
                    describe_name(entry.name), log.path().native());
    }
    return {};
}

Result<void> check_expected_last(const Log& log, const CommitView& commit,
                                 std::span<Draft::Key* const> keys) {
    // For each key, how many records the commit adds to it before the record at `counted`.
    std::unordered_map<const Draft::Key*, std::uint64_t> added;
    std::size_t counted = 0;
    for (const RecordCondition& condition : commit.conditions) {
        const Draft::Key* key = keys[condition.record];
        if (!condition.expected_last || key == nullptr) continue;
        for (; counted < condition.record; ++counted) ++added[keys[counted]];
        const std::uint64_t earlier = added[key];
        const Sequence last = key->next - 1 + (earlier > 0 ? key->doubted + earlier : 0);
        // A key that was removed has no record, although its sequences go on from the old ones.
        const bool has_no_record = !key->is_in_use && earlier == 0;
        if (*condition.expected_last == last || (*condition.expected_last == 0 && has_no_record)) {
            continue;
        }
        return fail(ErrorCode::conflict, "the last sequence of key {} in {} is {}, and not {}",
                    quoted(key->name), log.path().native(), last, *condition.expected_last);
    }
    return {};
}

}  // namespace streamfile::detail
