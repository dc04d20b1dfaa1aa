#include "runtime/persistence/claims.hpp"

#include <streamfile/duration.hpp>

#include "format/errors/try.hpp"
#include "format/text/name.hpp"

#include <fmt/format.h>
#include <charconv>

namespace streamfile::detail {
namespace {

constexpr std::size_t most_woken_runs = 128;

std::string claim_entry_name(SubscriptionId id, MemberId member) {
    return fmt::format("{}{:016x}", entry_prefix(EntryKind::claim, id),
                       static_cast<std::uint64_t>(member));
}

std::string encode_claim(const WorkClaim& claim) {
    Buffer out;
    out.varint(claim.serial);
    out.varint(static_cast<std::uint64_t>(claim.patience.count()));
    for (const auto& [key, runs] : claim.keys) {
        out.string(key);
        out.varint(runs.size());
        Sequence previous = 0;
        for (const auto& [first, run] : runs) {
            out.varint(first - std::exchange(previous, run.end));
            out.varint(run.end - first);
            out.varint(static_cast<std::uint64_t>(run.lane));
        }
    }
    return std::string{out.view()};
}

std::optional<WorkClaim> decode_claim(std::string_view value) {
    Parser parser{value};
    WorkClaim claim{parser.varint(), std::chrono::milliseconds{parser.number(
                                         static_cast<std::uint64_t>(longest_duration.count()))}};
    while (!parser.empty()) {
        const std::string_view key = parser.string();
        WorkClaim::Runs& runs = claim.keys[std::string{key}];
        parser.require(is_name(key) && runs.empty());
        Sequence end = 0;
        for (std::uint64_t left = parser.number(); left > 0 && parser.ok(); --left) {
            const Sequence first = end + parser.number();
            end = first + parser.number();
            parser.require(first > 0 && first < end && end <= max_number);
            runs.emplace_hint(runs.end(), first,
                              WorkClaim::Run{end, static_cast<LaneId>(parser.number(UINT32_MAX))});
        }
    }
    if (!parser.done()) return std::nullopt;
    return claim;
}

}  // namespace

void WorkClaim::add(const KeyRun& run) {
    keys[run.key].emplace(run.sequences.first, Run{run.sequences.end, run.lane});
}

void WorkClaim::remove(std::string_view key, Sequences sequences) {
    const auto of_key = keys.find(key);
    if (of_key == keys.end()) return;
    Runs& runs = of_key->second;
    auto run = runs.upper_bound(sequences.first);
    if (run != runs.begin() && std::prev(run)->second.end > sequences.first) --run;
    while (run != runs.end() && run->first < sequences.end) {
        if (run->second.end > sequences.end) runs.emplace(sequences.end, run->second);
        run->second.end = sequences.first;
        run = run->first < sequences.first ? std::next(run) : runs.erase(run);
    }
    if (runs.empty()) keys.erase(of_key);
}

bool WorkClaim::contains(std::string_view key, Sequence sequence) const {
    const auto of_key = keys.find(key);
    if (of_key == keys.end()) return false;
    const auto later = of_key->second.upper_bound(sequence);
    return later != of_key->second.begin() && std::prev(later)->second.end > sequence;
}

bool WorkClaim::has_lane(std::string_view key, LaneId lane) const {
    const auto of_key = keys.find(key);
    return of_key != keys.end() && std::ranges::any_of(of_key->second, [&](const auto& run) {
               return run.second.lane == lane;
           });
}

Result<Claims> Claims::load(const StoredSubscription& subscription) {
    Claims claims;
    const SubscriptionId id = subscription.entry.id;
    const std::string prefix = entry_prefix(EntryKind::claim, id);
    bool is_sound = true;
    SF_TRY(subscription.handle->for_each_entry(
        prefix, [&](std::string_view name, std::string_view value) {
            const std::string_view digits = name.substr(prefix.size());
            std::uint64_t member = 0;
            const auto parsed = std::from_chars(digits.begin(), digits.end(), member, 16);
            std::optional<WorkClaim> claim = decode_claim(value);
            is_sound = is_sound && claim && digits.size() == 16 && parsed.ptr == digits.end();
            if (claim) claims.claims_.emplace(MemberId{member}, *std::move(claim));
        }));
    if (!is_sound) return subscription.malformed();
    return claims;
}

WorkClaim& Claims::change(MemberId member) {
    changed_.insert(member);
    return claims_[member];
}

void Claims::erase(MemberId member) {
    changed_.insert(member);
    claims_.erase(member);
}

bool Claims::contains(std::string_view key, Sequence sequence) const {
    return std::ranges::any_of(
        claims_, [&](const auto& claim) { return claim.second.contains(key, sequence); });
}

void Claims::write(Commit& commit, const SubscriptionEntry& entry) {
    for (const MemberId member : std::exchange(changed_, {})) {
        const std::string name = claim_entry_name(entry.id, member);
        if (const auto claim = claims_.find(member); claim != claims_.end()) {
            claim->second.serial = entry.serial;
            claim->second.patience = std::min(claim->second.patience, longest_duration);
            commit.set(name, encode_claim(claim->second));
        } else {
            commit.erase(name);
        }
    }
}

Result<WokenLog> WokenLog::load(const StoredSubscription& subscription) {
    const auto value =
        SF_TRY(subscription.handle->entry(entry_name(NamedKind::woken, subscription.name)));
    if (!value) return WokenLog{};
    Parser parser{*value};
    WokenLog log{parser.number(), {}};
    while (!parser.empty()) {
        const std::string_view key = parser.string();
        const Sequence first = parser.number();
        const Sequence end = first + parser.number();
        parser.require(is_name(key) && first > 0 && end <= max_number);
        log.runs.push_back({std::string{key}, {first, end}});
    }
    if (!parser.done() || log.runs.size() > log.count) return subscription.malformed();
    return log;
}

void WokenLog::append(std::span<const KeyRun> woken, std::string_view subscription,
                      Commit& commit) {
    count += woken.size();
    runs.insert(runs.end(), woken.begin(), woken.end());
    Buffer out;
    out.varint(count);
    for (const KeyRun& run : std::span{runs}.last(std::min(runs.size(), most_woken_runs))) {
        out.string(run.key);
        out.varint(run.sequences.first);
        out.varint(run.sequences.end - run.sequences.first);
    }
    commit.set(entry_name(NamedKind::woken, subscription), out.view());
}

}  // namespace streamfile::detail
