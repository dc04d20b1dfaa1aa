#include "runtime/persistence/aside.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t most_moved_messages = 256;
constexpr std::size_t most_moved_bytes = std::size_t{1} << 20;
/// The bytes aside do not count towards a `max_bytes`. So a subscription may have only this share
/// of it aside.
constexpr std::uint64_t shares_of_limit = 4;
/// A retry that is copied within this time is not worth moving.
constexpr std::chrono::seconds brief_wait{1};

std::string encode_aside(const Record& record) {
    Buffer out;
    out.fixed(time_bits(record.timestamp));
    out.string(HeadersAccess::encoded(record.headers));
    out.string(record.partition_key);
    out.string(record.extension);
    out.bytes(record.payload);
    return std::string{out.view()};
}

}  // namespace

Result<bool> move_waits_aside(SubscriptionEdit& edit, std::string_view name, KeyReader& reader) {
    SubscriptionEdit::Key& key = *SF_TRY(edit.key(name));
    const std::uint64_t pinning = excess(key.waits.count, key.waits.aside_count);
    if (pinning == 0 || edit.handle().format() == Format::one) return false;
    const Retention policy = SF_TRY(edit.handle().policy_of(name));
    if (policy == Retention{}) return false;
    const Sequences held = SF_TRY(edit.held_by_waits(name));
    if (2 * pinning > held.end - held.first) return false;

    std::vector<Wait> waits;
    const WaitTime soon = edit.waiting().clock().now() + brief_wait;
    SF_TRY(edit.scan_waits(name, held, [&](const Wait& wait) {
        if (wait.aside_bytes > 0) return true;
        if (wait.kind == Wait::Kind::copy && wait.due < soon) return false;
        waits.push_back(wait);
        return waits.size() < most_moved_messages;
    }));
    const std::uint64_t budget = policy.max_bytes.value_or(max_number) / shares_of_limit;
    std::size_t moved_bytes = 0;
    for (Wait& wait : waits) {
        if (moved_bytes >= most_moved_bytes) return true;
        const std::uint64_t room = excess(budget, edit.waiting().summary().aside_bytes);
        if (key.too_large.first == wait.sequence && room <= key.too_large.second) return false;
        key.too_large = {wait.sequence, room};
        // The loss of a record is reported when its message falls due.
        const Result<Record> record = reader.read(name, wait.sequence);
        if (!record && is_loss(record.error())) return false;
        if (size_bytes(SF_TRY(record)) > room) return false;
        const std::string value = encode_aside(*record);
        edit.other_entries().set(entry_name(EntryKind::aside, edit.entry().id, name, wait.sequence),
                                 value);
        wait.aside_bytes = value.size();
        moved_bytes += value.size();
        SF_TRY(edit.update_wait(name, wait));
    }
    return waits.size() == most_moved_messages;
}

Result<std::optional<OwnedRecord>> find_aside(const StoredSubscription& subscription,
                                              std::string_view key, Sequence sequence) {
    const std::optional<std::string> value = SF_TRY(subscription.handle->entry(
        entry_name(EntryKind::aside, subscription.entry.id, key, sequence)));
    if (!value) return std::nullopt;
    Parser parser{*value};
    Record record{key, sequence, time_from_bits(parser.fixed<std::uint64_t>()), {}, {}, {}, {}};
    record.headers = HeadersAccess::parse(parser);
    record.partition_key = parser.string();
    record.extension = parser.string();
    record.payload = parser.rest();
    if (!parser.ok()) return subscription.malformed();
    return OwnedRecord{record};
}

Result<OwnedRecord> read_aside(const StoredSubscription& subscription, std::string_view key,
                               Sequence sequence) {
    std::optional<OwnedRecord> record = SF_TRY(find_aside(subscription, key, sequence));
    if (!record) return subscription.malformed();
    return *std::move(record);
}

Result<OwnedRecord> read_waiting(const StoredSubscription& subscription, std::string_view key,
                                 const Wait& wait, KeyReader& reader) {
    if (wait.aside_bytes > 0) return read_aside(subscription, key, wait.sequence);
    return OwnedRecord{SF_TRY(reader.read(key, wait.sequence))};
}

}  // namespace streamfile::detail
