#include "engine/write/conditions.hpp"

#include "format/errors/try.hpp"
#include "format/file/value.hpp"

#include <unordered_map>

namespace streamfile::detail {

Result<void> check_format(const Log& log, const CommitView& commit) {
    if (log.header().format != Format::one) return {};
    for (const Entry& entry : commit.entries) {
        if (is_in(Space::value, entry.name)) return require_format_2(log, "storing state");
    }
    for (const RecordCondition& condition : commit.conditions) {
        if (!condition.idempotency_key.empty()) return require_format_2(log, "an idempotency key");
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

Result<void> check_requirements(const Log& log, const CommitView& commit,
                                const EntryLookup& look_up) {
    for (const auto& [name, required] : commit.requirements) {
        const std::optional<std::string> stored = SF_TRY(look_up(name));
        if (!is_in(Space::value, name)) {
            if (stored == required) continue;
            return fail(ErrorCode::conflict, "{} of {} was changed by someone else",
                        describe_name(name), log.path().native());
        }
        const std::optional<StoredValue> value = live_value(stored, log.clock().wall());
        if (value ? value->bytes == required : !required) continue;
        const auto describe = [](std::string_view bytes) { return quoted(bytes, 40); };
        return fail(ErrorCode::conflict, "{} of {} is {}, and the commit requires it to be {}",
                    describe_name(name), log.path().native(),
                    value ? describe(value->bytes) : "absent",
                    required ? describe(*required) : "absent");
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
