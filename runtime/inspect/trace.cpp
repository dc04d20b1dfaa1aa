#include <streamfile/trace.hpp>

#include <streamfile/inspect.hpp>

#include "engine/threads/interruption.hpp"
#include "format/errors/try.hpp"
#include "format/headers/header_names.hpp"
#include "format/text/name.hpp"
#include "runtime/inspect/waiting.hpp"
#include "runtime/persistence/key_reader.hpp"
#include "runtime/persistence/lineage.hpp"

#include <charconv>

namespace streamfile {
namespace {

using namespace detail;

constexpr std::uint64_t records_between_reports = 4096;

struct FirstRecord {
    std::string key;
    Sequence sequence = 0;
};

/// A record of the message, with whom it is for.
struct Sighting {
    TracedRecord record;
    SubscriptionId sender{};
    bool is_addressed = false;
};

/// Returns where the message was first appended.
Result<FirstRecord> resolve_id(const Store& store, std::string_view id) {
    Handle& handle = Access::handle(store);
    const std::size_t last_slash = id.rfind('/');
    const std::string_view digits = id.substr(last_slash + 1);
    std::string_view key = id.substr(0, last_slash);
    const std::size_t slash = key.find('/');
    const std::string_view origin = slash == key.npos ? "" : key.substr(0, slash);
    key.remove_prefix(slash + 1);
    Sequence sequence = 0;
    const auto parsed = std::from_chars(digits.begin(), digits.end(), sequence);
    if (last_slash == id.npos || parsed.ptr != digits.end() || sequence == 0 || !is_name(key)) {
        return fail(ErrorCode::invalid_argument,
                    "{} is not a message's id: give FILE-ID/KEY/SEQUENCE, as a handler gets it, or "
                    "KEY/SEQUENCE",
                    quoted(id));
    }
    SF_TRY(handle.refresh());
    if (const Sequence next = SF_TRY(handle.range(key)).next; sequence >= next) {
        return fail(ErrorCode::not_found, "{} has no message {}: key {} {}", handle.path().native(),
                    quoted(id), key,
                    next == 1 ? "has no records" : fmt::format("ends at {}", next - 1));
    }
    const std::string own = id_text(SF_TRY(handle.timeline_of(key, sequence)));
    if (slash != key.npos && origin != own) {
        return fail(ErrorCode::not_found,
                    "{} is the id of a message in another file: here, record {} of {} has the "
                    "origin {}",
                    quoted(id), sequence, key, own);
    }
    KeyReader reader{store};
    const Result<Record> record = reader.read(key, sequence);
    if (!record && !is_loss(record.error())) return tl::unexpected(record.error());
    const Origin first = record ? first_origin(*record) : Origin{key, sequence};
    return FirstRecord{std::string{first.key}, first.sequence};
}

Sighting sighting_of(const Record& record) {
    using Kind = TracedRecord::Kind;
    Sighting sighting{{Kind::original, std::string{record.key}, record.sequence, record.timestamp,
                       deliver_at(record)}};
    const std::optional<Lineage> lineage = lineage_of(record);
    if (!lineage) return sighting;
    TracedRecord& traced = sighting.record;
    traced.kind = lineage->attempts == 0 ? Kind::redriven_copy : Kind::retry_copy;
    traced.subscription = lineage->sender_name;
    traced.attempts = lineage->attempts;
    if (lineage->kind == Lineage::Kind::dead_letter) {
        traced.kind = Kind::dead_letter;
        traced.reason = record.headers.find(runtime_headers::reason).value_or("");
        traced.error = record.headers.find(runtime_headers::error).value_or("");
    }
    sighting.sender = lineage->sender;
    sighting.is_addressed = lineage->kind == Lineage::Kind::addressed_copy;
    return sighting;
}

/// `sightings` starts with the original, whether or not the file still holds it.
Result<std::optional<MessageStanding>> standing_with(const StoredSubscription& subscription,
                                                     std::span<const Sighting> sightings) {
    using State = MessageStanding::State;
    std::optional<SubscriptionEdit> edit;
    std::optional<MessageStanding> standing;
    for (const auto& [record, sender, is_addressed] : sightings) {
        const bool is_own = sender == subscription.entry.id;
        const bool is_open = standing && standing->state <= State::waiting;
        if (is_own && record.kind == TracedRecord::Kind::dead_letter && !is_open) {
            standing = {subscription.name, State::given_up, record.key, record.sequence};
        }
        if (!subscription.filter.matches(record.key) || (is_addressed && !is_own)) continue;
        if (!edit) edit = SF_TRY(load_for_reading(subscription));
        MessageStanding found{subscription.name, State::settled, record.key, record.sequence};
        if (const std::optional<Wait> wait = SF_TRY(edit->find_wait(record.key, record.sequence))) {
            found.state = State::waiting;
            found.wait = SF_TRY(describe_wait(*edit, record.key, *wait));
        } else if (!SF_TRY(edit->key(record.key))->position.settled.contains(record.sequence) &&
                   record.sequence >= SF_TRY(subscription.handle->range(record.key)).floor) {
            found.state = State::unsettled;
        }
        if (!is_open) standing = std::move(found);
    }
    return standing;
}

}  // namespace

Result<Trace> trace(const Store& store, std::string_view id,
                    const std::function<void(std::uint64_t, std::uint64_t)>& progress) {
    Handle& handle = Access::handle(store);
    const FirstRecord first = SF_TRY(resolve_id(store, id));
    Trace result;
    result.id =
        fmt::format("{}/{}/{}", id_text(SF_TRY(handle.timeline_of(first.key, first.sequence))),
                    first.key, first.sequence);
    std::vector<Sighting> sightings{
        {{TracedRecord::Kind::original, first.key, first.sequence, {}}}};
    const std::uint64_t total = progress ? SF_TRY(summary(store)).records : 0;
    Reader reader = SF_TRY(store.read_all());
    for (std::uint64_t count = 1;; ++count) {
        if (progress && count % records_between_reports == 0)
            progress(count, std::max(count, total));
        SF_TRY(detail::check_interruption());
        const Result<std::optional<Record>> next = reader.next();
        if (!next && is_loss(next.error())) {
            if (next.error().code == ErrorCode::damaged)
                result.damage.push_back(next.error().message);
            continue;
        }
        const std::optional<Record> record = SF_TRY(next);
        if (!record) break;
        if (first_origin(*record) != Origin{first.key, first.sequence}) continue;
        const Sighting sighting = sighting_of(*record);
        result.records.push_back(sighting.record);
        if (sighting.record.kind != TracedRecord::Kind::original) sightings.push_back(sighting);
    }
    for (const StoredSubscription& subscription : SF_TRY(StoredSubscription::all(handle))) {
        if (auto standing = SF_TRY(standing_with(subscription, sightings))) {
            result.standings.push_back(*std::move(standing));
        }
    }
    return result;
}

}  // namespace streamfile
