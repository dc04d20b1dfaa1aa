#include "tests/torture/model.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <charconv>
#include <set>

namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;

const Snapshot::Key& key_of(const Snapshot& file, const std::string& key) {
    static const Snapshot::Key none;
    const auto found = file.keys.find(key);
    return found == file.keys.end() ? none : found->second;
}

SubscriptionInfo subscription_on(const Snapshot& file, std::string_view key) {
    const auto found = std::ranges::find(file.subscriptions, key, &SubscriptionInfo::key);
    return found == file.subscriptions.end() ? SubscriptionInfo{} : *found;
}

std::string_view label_of(std::string_view payload) {
    return payload.substr(0, payload.find(' '));
}

}  // namespace

void Model::violate(std::string what) {
    if (violation_.empty()) violation_ = std::move(what);
}

Model::Id Model::propose(std::vector<Written> records, Timestamp now, std::optional<Id> follows) {
    records.insert(records.begin(), {journal, ""});
    for (std::size_t index = 0; index < records.size(); ++index) {
        records[index].payload.insert(0, fmt::format("{}.{} ", commits_.size(), index));
    }
    commits_.push_back({std::move(records), now, follows});
    return commits_.size() - 1;
}

std::optional<Model::Id> Model::repeat(std::size_t commits_back) {
    if (commits_back >= commits_.size() || has_failed_sync_) return std::nullopt;
    const Id id = commits_.size() - 1 - commits_back;
    Commit& commit = commits_[id];
    if (!commit.changes || commit.is_awaited) return std::nullopt;
    commit.is_awaited = true;
    commit.may_be_repeat = commit.state != State::absent;
    if (commit.state == State::absent) commit.state = State::unknown;
    // If a sync fails meanwhile, a commit that was not durable may land again with other sequences.
    if (commit.state != State::durable) commit.sequences.clear();
    return id;
}

void Model::acknowledge(Id id, const Result<Committed>& result, Durability durability) {
    Commit& commit = commits_[id];
    commit.is_awaited = false;
    if (result) {
        if (!commit.sequences.empty() && commit.sequences != result->sequences) {
            violate(fmt::format("commit {} got other sequences when it was repeated", id));
        }
        commit.state = std::max(
            commit.state, durability == Durability::durable ? State::durable : State::written);
        commit.sequences = result->sequences;
    } else if (result.error().code != ErrorCode::outcome_unknown && !commit.may_be_repeat) {
        if (commit.state == State::durable)
            violate(fmt::format("commit {} failed, and was read", id));
        commit.state = State::absent;
    }
}

void Model::mark_durable(Id id) {
    if (commits_[id].state == State::written) commits_[id].state = State::durable;
}

std::optional<Model::Id> Model::commit_of(std::string_view payload) {
    Id id = commits_.size();
    std::from_chars(payload.begin(), payload.end(), id);
    if (id < commits_.size() &&
        std::ranges::count(commits_[id].records, payload, &Written::payload) == 1) {
        return id;
    }
    violate(fmt::format("nobody wrote the payload {}", label_of(payload)));
    return std::nullopt;
}

void Model::observe(const Record& record, Durability visibility) {
    const std::optional<Id> id = commit_of(record.payload);
    if (!id) return;
    State& state = commits_[*id].state;
    if (state == State::absent) violate(fmt::format("commit {} is gone, and was read", *id));
    const Commit& commit = commits_[*id];
    const auto written = std::ranges::find(commit.records, record.payload, &Written::payload);
    const bool is_derived =
        (written->key == in && (record.key == out || record.key == dead || record.key == reviewed ||
                                retry_for(record))) ||
        (written->key.starts_with(lane) && (record.key == ordered || record.key == lane_dead));
    const std::size_t index = written - commit.records.begin();
    if (!is_derived &&
        (written->key != record.key ||
         (!commit.sequences.empty() && commit.sequences[index] != record.sequence))) {
        violate(fmt::format("{} {} is of commit {}", record.key, record.sequence, *id));
    }
    if (visibility == Durability::durable) state = State::durable;
}

void Model::expect_retry(std::string_view payload, std::uint32_t attempt, Timestamp due) {
    // If a settlement is lost, the handler answers the same attempt again. One attempt may thus
    // have several due times, so keep the earliest and the latest.
    Due& known = retries_[{std::string{label_of(payload)}, attempt}];
    known = {std::min(known.earliest, due), std::max(known.latest, due)};
}

void Model::observe_copy(const Record& record, std::uint32_t attempts,
                         std::optional<Timestamp> healthy_since) {
    const std::string label{label_of(record.payload)};
    const Due due = retries_[{label, attempts}];
    if (record.timestamp < due.earliest) {
        violate(fmt::format("{} is retried early or unasked after attempt {}", label, attempts));
    } else if (healthy_since && record.timestamp > std::max(due.latest, *healthy_since) + 50ms) {
        violate(fmt::format("{} is retried late after attempt {}", label, attempts));
    }
}

void Model::check(const Snapshot& file, bool after_power_cut) {
    std::vector<Id> order;
    for (const auto& payload : key_of(file, journal).payloads) {
        const std::optional<Id> id = commit_of(payload.value_or(""));
        if (!id) return;
        order.push_back(*id);
    }
    check_commits(order, after_power_cut);
    std::set<std::string> keys;
    for (const Id id : order) {
        for (const Written& record : commits_[id].records) keys.insert(record.key);
    }
    for (const auto& stored : file.keys) keys.insert(stored.first);
    inputs_.clear();
    lane_inputs_.clear();
    for (const std::string& key : keys) {
        if (key == out || key == dead || key == reviewed || key == ordered || key == lane_dead)
            continue;
        check_key(key, order, file);
    }
    check_values(order, file);
    check_settlements(file);
    if (violation_.empty()) check_order(file);
    for (Commit& commit : commits_) commit.is_awaited = false;
    if (after_power_cut) has_failed_sync_ = false;
}

void Model::check_commits(const std::vector<Id>& order, bool after_power_cut) {
    std::vector<Sequence> places(commits_.size());
    for (std::size_t index = 0; index < order.size(); ++index) {
        if (std::exchange(places[order[index]], index + 1) != 0) {
            violate(fmt::format("commit {} is there twice", order[index]));
        }
    }
    for (Id id = 0; id < commits_.size(); ++id) {
        Commit& commit = commits_[id];
        const bool is_written = commit.state == State::written && !has_failed_sync_;
        if (places[id] != 0) {
            if (commit.state == State::absent) {
                violate(fmt::format("commit {} failed or was gone, and is there", id));
            }
            if (commit.follows &&
                (places[*commit.follows] == 0 || places[*commit.follows] > places[id])) {
                violate(fmt::format("commit {} has overtaken {}", id, *commit.follows));
            }
            if (after_power_cut) commit.state = State::durable;
            continue;
        }
        if (commit.state == State::durable || (is_written && !after_power_cut)) {
            violate(fmt::format("commit {} was {}, and is lost", id,
                                is_written ? "written" : "durable"));
        } else if (is_written && !commit.sequences.empty() &&
                   commit.sequences.front() <= order.size()) {
            violate(fmt::format("commit {} is lost, and a later one is not", id));
        }
        if (after_power_cut) commit.state = State::absent;
    }
}

void Model::check_key(const std::string& key, const std::vector<Id>& order, const Snapshot& file) {
    const Snapshot::Key& stored = key_of(file, key);
    std::vector<std::pair<Id, std::size_t>> expected;
    for (const Id id : order) {
        for (std::size_t index = 0; index < commits_[id].records.size(); ++index) {
            if (commits_[id].records[index].key != key) continue;
            expected.emplace_back(id, index);
            const std::string& payload = commits_[id].records[index].payload;
            if (key == in) inputs_.push_back(payload);
            if (key.starts_with(lane)) lane_inputs_[key].push_back(payload);
        }
    }
    const bool is_rare = key.starts_with(rare);
    const bool is_removed = is_rare && !file.keys.contains(key) && !expected.empty();
    if (is_removed && (expected.back().first < purged_end_)) return;
    // Compare from the end, because the oldest records may have been freed.
    Sequence sequence = stored.first + stored.payloads.size();
    for (auto payload = stored.payloads.rbegin(); payload != stored.payloads.rend(); ++payload) {
        --sequence;
        if (!*payload && key == in) continue;
        if (expected.empty()) return violate(fmt::format("{} {} is of no commit", key, sequence));
        const auto [id, index] = expected.back();
        expected.pop_back();
        const Commit& commit = commits_[id];
        if (*payload != commit.records[index].payload) {
            return violate(fmt::format("{} {} should be {}.{}", key, sequence, id, index));
        }
        if (!commit.sequences.empty() && commit.sequences[index] != sequence) {
            return violate(fmt::format("{} {} was acknowledged as {}", key, sequence,
                                       commit.sequences[index]));
        }
    }
    // What is left in `expected` must be the freed records, so the two counts must match. For `in`
    // more may have been freed, because its retry copies are not in `expected`.
    if (key == in ? expected.size() > stored.first - 1 : expected.size() != stored.first - 1) {
        return violate(
            fmt::format("{} lacks {} records before {}", key, expected.size(), sequence));
    }
    // This is an upper bound on the bytes that the key has ever held. It allows 100 bytes of
    // overhead for each record.
    std::uint64_t held_bytes = 0;
    for (const Commit& commit : commits_) {
        for (const Written& record : commit.records)
            held_bytes += record.key == key ? record.payload.size() + 100 : 0;
    }
    const bool is_allowed =
        expected.empty() || (is_rare && may_free_rare(expected.back().first, file.taken)) ||
        key == lane_keys[0] || (key == sized && held_bytes > max_bytes / 2) ||
        (key == in && stored.first - 1 <= subscription_on(file, in).settled) ||
        (key == aged && commits_[expected.back().first].time + max_age <= file.taken);
    if (!is_allowed) violate(fmt::format("{} is freed up to {}", key, stored.first));
}

bool Model::may_free_rare(Id id, Timestamp now) const {
    if (id < purged_end_) return true;
    // This is an upper bound on what the rare keys hold from that commit on. A commit that was sent
    // again may have landed later than its number says.
    std::uint64_t held_bytes = 0;
    for (Id other = 0; other < commits_.size(); ++other) {
        if (other + 30 < id && !commits_[other].changes) continue;
        for (const Written& record : commits_[other].records) {
            held_bytes += record.key.starts_with(rare) ? record.payload.size() + 100 : 0;
        }
    }
    return may_have_file_policy_ &&
           (commits_[id].time + rare_max_age <= now || held_bytes > rare_max_bytes / 2);
}

void Model::check_values(const std::vector<Id>& order, const Snapshot& file) {
    std::map<std::string, std::string> expected;
    for (const Id id : order) {
        for (const auto& [name, value] : commits_[id].changes.value_or(Changes{})) {
            if (value) {
                expected[name] = *value;
            } else {
                expected.erase(name);
            }
        }
    }
    if (file.values != expected) violate("the values are not what the commits add up to");
}

void Model::check_settlements(const Snapshot& file) {
    const auto take_each = [&](std::set<std::string_view>& owed, const char* key) {
        for (const auto& payload : key_of(file, key).payloads) {
            if (!payload || owed.erase(*payload) == 0) {
                violate(fmt::format("{} has {} twice, or for no reason", key,
                                    label_of(payload.value_or("a copy"))));
            }
        }
        return key_of(file, key).payloads.size();
    };
    std::set<std::string_view> unsettled{inputs_.begin(), inputs_.end()};
    const std::size_t ended = take_each(unsettled, out) + take_each(unsettled, dead);
    const Snapshot::Key& input = key_of(file, in);
    const std::size_t copies = input.first - 1 + input.payloads.size() - inputs_.size();
    const SubscriptionInfo first = subscription_on(file, in);
    // Each settled record has become exactly one of these: an output or a dead letter, a retry
    // copy, or a waiting retry.
    if (first.settled != ended + copies + first.waiting_retries) {
        violate(fmt::format("{} are settled, but {} have ended, {} are copied and {} wait",
                            first.settled, ended, copies, first.waiting_retries));
    }

    std::set<std::string_view> unreviewed;
    for (const auto& payload : key_of(file, dead).payloads) {
        if (payload) unreviewed.insert(*payload);
    }
    if (take_each(unreviewed, reviewed) != subscription_on(file, dead).settled) {
        violate("the reviews do not match their subscription's position");
    }
}

void Model::check_all_settled(const Snapshot& file) {
    const auto count = [&](const char* key) { return key_of(file, key).payloads.size(); };
    if (count(out) + count(dead) != inputs_.size() || count(reviewed) != count(dead)) {
        violate(fmt::format("of {} inputs, {} are out, {} dead and {} reviewed", inputs_.size(),
                            count(out), count(dead), count(reviewed)));
    }
    if (unended_in_lanes_ > 0)
        violate(fmt::format("{} messages of lanes are left", unended_in_lanes_));
    for (const auto& [key, stored] : file.keys) {
        const bool expires = key == aged ? file.policies.keys.contains(key)
                                         : key.starts_with(rare) && file.policies.file.max_age;
        if (expires && !stored.payloads.empty()) violate(key + " has records that have expired");
    }
}

}  // namespace streamfile::testing
