#include "tests/torture/snapshot.hpp"

#include <streamfile/inspect.hpp>

#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"

namespace streamfile::testing {
namespace {

using detail::fail;
using Keys = std::map<std::string, Snapshot::Key>;

Result<Keys> read_into(Keys keys, Result<Reader> opened) {
    Reader reader = SF_TRY(std::move(opened));
    while (const std::optional<Record> record = SF_TRY(reader.next())) {
        Snapshot::Key& key = keys[std::string{record->key}];
        if (record->sequence != key.first + key.payloads.size()) {
            return fail(ErrorCode::damaged, "{} jumps to {}", record->key, record->sequence);
        }
        key.payloads.emplace_back();
        if (!retry_for(*record)) key.payloads.back() = record->payload;
    }
    return keys;
}

}  // namespace

Result<Snapshot> take_snapshot(const std::filesystem::path& path,
                               const detail::Environment& environment, bool may_have_torn_slots) {
    Snapshot snapshot;
    snapshot.taken = environment.clock->wall();
    const Result<Store> opened = detail::Handle::open(path, {.read_only = true}, environment);
    if (!opened && opened.error().code == ErrorCode::not_found) return snapshot;
    const Store store = SF_TRY(opened);

    const FileInfo described = SF_TRY(info(store));
    Keys empty;
    std::vector<std::string> names;
    for (const KeyInfo& key : described.keys) empty[names.emplace_back(key.key)].first = key.first;
    snapshot.keys = SF_TRY(read_into(empty, store.read_all()));
    if (SF_TRY(read_into(empty, store.read_keys(names))) != snapshot.keys) {
        return fail(ErrorCode::damaged, "the index and a scan disagree");
    }
    for (const KeyInfo& key : described.keys) {
        if (snapshot.keys[key.key].payloads.size() != key.last + 1 - key.first) {
            return fail(ErrorCode::damaged, "{} does not reach {}", key.key, key.last);
        }
    }
    for (auto values = SF_TRY(store.scan()); const auto found = SF_TRY(values.next());) {
        if (SF_TRY(store.get(found->name)) != found->value) {
            return fail(ErrorCode::damaged, "a scan and a lookup disagree on {}", found->name);
        }
        snapshot.values.emplace(found->name, found->value);
    }
    std::uint64_t stored_bytes = 0;
    for (const KeyInfo& key : described.keys) stored_bytes += key.stored_bytes;
    if (described.key_count != described.keys.size() || described.stored_bytes != stored_bytes) {
        return fail(ErrorCode::damaged, "the sums disagree with the keys");
    }
    snapshot.policies = SF_TRY(retention(store));
    snapshot.subscriptions = SF_TRY(subscriptions(store));
    SF_TRY(list_waiting(store, {}, [&](const WaitingMessage& message) {
        snapshot.waiting.push_back(message);
        return true;
    }));
    for (const SubscriptionInfo& one : snapshot.subscriptions) {
        const auto listed =
            std::ranges::count(snapshot.waiting, one.name, &WaitingMessage::subscription);
        if (std::cmp_not_equal(listed, one.waiting_retries)) {
            return fail(ErrorCode::damaged, "the count and the list of waiting messages disagree");
        }
    }
    for (const auto& faults : {described.damage, SF_TRY(verify(store)).damage}) {
        for (const std::string& fault : faults) {
            // A power cut may tear a slot. No data is lost by that, but `verify` cannot tell it
            // from damage.
            if (!may_have_torn_slots || fault.find("slots") == fault.npos)
                return fail(ErrorCode::damaged, "{}", fault);
        }
    }
    return snapshot;
}

}  // namespace streamfile::testing
