#include "runtime/file_broker/open_keys.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

Sequence OpenKey::plain_from() const {
    const KeyPosition& position = standing.position;
    if (position.start_time) return max_number;
    return std::max({position.settled.end(), position.spent.end(), standing.suspect_until,
                     position.charges.empty() ? 0 : position.charges.rbegin()->first + 1,
                     waits.empty() ? 0 : waits.rbegin()->first + 1});
}

Result<OpenKey*> OpenKeys::open(std::string_view key) {
    if (const auto found = keys_.find(key); found != keys_.end()) return &found->second;
    auto [position, stored] = SF_TRY(subscription_.load_position(key));
    std::vector<WaitingRetry> waits;
    if (stored.has_extra || !subscription_.entry.pattern) {
        waits = SF_TRY(subscription_.load_waits(key));
        const Sequence end = SF_TRY(file_.handle().range(key)).next;
        position.delivery_limit = std::min(position.delivery_limit, end);
        fit(position, end);
    }
    auto& [name, opened] =
        *keys_.emplace(key, OpenKey{{}, {std::move(position)}, std::move(stored)}).first;
    opened.name = name;
    for (const WaitingRetry& wait : waits) {
        opened.waits[wait.sequence] = {file_.instant_of(wait.due), wait.attempts, true};
    }
    wait_count_ += waits.size();
    return &opened;
}

void OpenKeys::fit(KeyPosition& position, Sequence end) const {
    // After a seek past the end of the key, `spent` may cover sequences that do not exist yet.
    // Remove those, or retry copies that get these sequences later would not be delivered.
    position.spent.remove_from(end);
    // A pattern's search does not go back for the records that a seek has made unsettled.
    if (subscription_.entry.pattern) {
        position.delivery_limit = std::max(position.delivery_limit, position.spent.end());
    }
}

void OpenKeys::close_if_done(OpenKey& key, std::uint64_t committed) {
    const KeyPosition& position = key.standing.position;
    if (!subscription_.entry.pattern || key.is_changed || key.stored_by > committed ||
        position.settled.base() < position.delivery_limit || key.standing.seeking ||
        key.due_retries > 0 || !key.waits.empty()) {
        return;
    }
    keys_.erase(keys_.find(key.name));
}

std::vector<OpenKey*> OpenKeys::take_changed() {
    for (OpenKey* key : changed_) key->is_changed = false;
    return std::exchange(changed_, {});
}

void OpenKeys::set_wait(Commit& commit, OpenKey& key, Sequence sequence, std::uint32_t attempts,
                        std::chrono::nanoseconds delay) {
    const WaitingRetry stored{sequence, file_.wall_time_after(delay), attempts};
    commit.set(entry_name(EntryKind::wait, subscription_.entry.id, key.name, sequence),
               encode(std::span{&stored, 1}));
    const OpenKey::Wait wait{after(file_.clock().now(), delay), attempts};
    if (key.waits.insert_or_assign(sequence, wait).second) ++wait_count_;
}

void OpenKeys::erase_settled_waits(Commit& commit, OpenKey& key, Sequence first, Sequence end) {
    for (auto wait = key.waits.lower_bound(first); wait != key.waits.end() && wait->first < end;) {
        if (end > first + 1 && !key.standing.position.settled.contains(wait->first)) {
            ++wait;
            continue;
        }
        add_wait_erasure(commit, key, wait->first);
        wait = key.waits.erase(wait);
        --wait_count_;
    }
}

void OpenKeys::add_wait_erasure(Commit& commit, const OpenKey& key, Sequence sequence) const {
    for (const EntryKind kind : {EntryKind::wait, EntryKind::error}) {
        commit.erase(entry_name(kind, subscription_.entry.id, key.name, sequence));
    }
}

}  // namespace streamfile::detail
