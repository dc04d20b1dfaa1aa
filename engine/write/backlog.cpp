#include "engine/write/backlog.hpp"

#include "engine/catalog/lost_page.hpp"
#include "engine/log/lookup.hpp"
#include "engine/log/rules.hpp"
#include "engine/write/commit_limits.hpp"
#include "format/errors/try.hpp"
#include "format/file/value.hpp"
#include "format/text/name.hpp"

#include <unordered_set>

namespace streamfile::detail {
namespace {

constexpr std::size_t max_spare_drafts = IoQueue::depth;
constexpr std::size_t max_kept_records = std::size_t{64} << 10;

}  // namespace

Backlog::Backlog(std::chrono::milliseconds idempotency_window)
    : idempotency_window_(
          std::clamp(idempotency_window, std::chrono::milliseconds{1}, longest_duration)) {
    // With this capacity `pop_front` never allocates. The leader calls it at points where it could
    // not recover from running out of memory.
    spare_.reserve(max_spare_drafts);
}

void Backlog::restart(Log& log) {
    SF_ASSERT(empty() && started_ == 0 && size_bytes_ == 0);
    log_ = &log;
    is_spoiled_ = false;
    log_->inspect([&](const Catalog& catalog) {
        key_count_ = catalog.sums().keys_in_use;
        has_policies_ = has_policies(catalog);
        is_marked_ended_ = is_marked_ended(catalog);
        has_lost_rows_ = catalog.entry_in_memory(lost_rows_name).has_value();
    });
}

const Draft::Key* Backlog::find_key(std::string_view key) const {
    for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
        if (const Draft::Key* found = (*draft)->find(key)) return found;
    }
    return nullptr;
}

EntryLookup Backlog::entry_lookup() const {
    return [this](std::string_view name) -> Result<std::optional<std::string>> {
        for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
            if (const auto entry = (*draft)->find_entry(name)) {
                return std::optional<std::string>{entry->value};
            }
        }
        return find_entry(*log_, name);
    };
}

Result<void> Backlog::check_key_count() const {
    const std::uint64_t limit = key_limit(*log_);
    if (key_count_ + prepared_.size() <= limit) return {};
    std::unordered_set<const Draft::Key*> added;
    for (const Draft::Key* key : prepared_) {
        if (key == nullptr || key->is_in_use) continue;
        added.insert(key);
        if (key_count_ + added.size() > limit) return too_many_keys(*log_, key->name);
    }
    return {};
}

bool Backlog::has_open_draft() const {
    return drafts_.size() > started_ && back().size_bytes() < log_->tuning().frame_bytes;
}

Draft& Backlog::open_draft() {
    return has_open_draft() ? back() : *spare_.back();
}

Result<Draft::Key> Backlog::look_up(std::string_view key) {
    if (const Draft::Key* earlier = find_key(key)) {
        Draft::Key found = *earlier;
        found.block = nullptr;
        return found;
    }
    Draft::Key found{std::string{key}};
    const bool is_lost =
        SF_TRY(look_at_key(*log_, key, [&](const Catalog& catalog, const KeyRow& row) {
            found.next = row.next;
            found.is_in_use = row.is_in_use();
            const std::uint64_t doubted = catalog.doubted_sequences(row);
            found.doubted = std::max(doubted, excess(least_next(catalog, key), row.next));
            found.is_doubt_written_off = doubted == 0;
            return row.is_lost;
        }));
    if (is_lost) return key_is_lost(*log_, key);
    if (has_policies_) found.block_bytes = block_bytes_under(SF_TRY(rule_for(*log_, key)));
    return found;
}

std::optional<Sequence> Backlog::sequence_for_bypass(const CommitView& commit) const {
    if (commit.purpose != Purpose::publish || commit.records.size() != 1 ||
        !commit.entries.empty() || !commit.requirements.empty() || !commit.conditions.empty() ||
        commit.records[0].has_timestamp || !commit.records[0].record.extension.empty() ||
        most_stored_bytes(commit) > page_bytes || !empty() || is_marked_ended_ || has_lost_rows_) {
        return std::nullopt;
    }
    return log_->inspect([&](const Catalog& catalog) -> std::optional<Sequence> {
        const KeyState* key = catalog.keys().find(commit.records[0].record.key);
        if (key == nullptr || key->is_partial()) return std::nullopt;
        const KeyRow& row = key->row();
        if (!row.is_in_use() || catalog.doubted_sequences(row) > 0) return std::nullopt;
        return row.next;
    });
}

Result<bool> Backlog::is_repeat(const CommitView& commit) const {
    if (commit.conditions.empty()) return false;
    return is_made_already(commit, SF_TRY(find_repeats(*log_, commit, entry_lookup())).size());
}

Result<bool> Backlog::prepare(const CommitView& commit) {
    SF_TRY(check_format(*log_, commit));
    repeats_.clear();
    if (!commit.conditions.empty()) repeats_ = SF_TRY(find_repeats(*log_, commit, entry_lookup()));
    if (is_made_already(commit, repeats_.size())) return false;
    if (!commit.requirements.empty()) {
        SF_TRY(check_requirements(*log_, commit, entry_lookup(), [this](std::string_view prefix) {
            return std::ranges::any_of(
                drafts_, [&](const auto& draft) { return draft->has_entry_under(prefix); });
        }));
    }
    if (!commit.entries.empty()) SF_TRY(check_value_lock(*log_, commit, entry_lookup()));
    if (commit.records.size() == repeats_.size() && commit.entries.empty()) return false;

    if (!has_open_draft()) {
        if (spare_.empty()) spare_.push_back(std::make_unique<Draft>());
        spare_.back()->reset(++last_number_);
    }
    Draft& draft = open_draft();
    prepared_.clear();
    Draft::Key* key = nullptr;
    for (const PendingRecord& pending : commit.records) {
        const std::string_view name = pending.record.key;
        if (key == nullptr || key->name != name) key = draft.find(name);
        if (key == nullptr) key = &draft.add_key(SF_TRY(look_up(name)));
        prepared_.push_back(key);
    }
    if (!commit.conditions.empty()) {
        for (const Repeat& repeat : repeats_) prepared_[repeat.record] = nullptr;
        SF_TRY(check_expected_last(*log_, commit, prepared_));
    }
    // Only a publish is checked against the limit on keys. One commit settles many messages, so
    // checking it would let one handler that published to too many new keys fail them all.
    // `Handle::check_limits` has already checked each handler's records separately.
    if (commit.purpose == Purpose::publish) SF_TRY(check_key_count());
    return true;
}

std::vector<std::size_t> Backlog::answer_repeats(std::span<Sequence> sequences) const {
    std::vector<std::size_t> records;
    for (const auto& [record, sequence, first_record] : repeats_) {
        sequences[record] = sequence > 0 ? sequence : sequences[first_record];
        records.push_back(record);
    }
    return records;
}

void Backlog::remember_idempotency_keys(const CommitView& commit,
                                        std::span<const Sequence> sequences) {
    for (const auto& [record, idempotency_key, expected_last] : commit.conditions) {
        if (idempotency_key.empty() || prepared_[record] == nullptr) continue;
        back().add_entry(
            {idempotency_name(prepared_[record]->name, idempotency_key),
             encode_value({encode_numbers({sequences[record]}), idempotency_window_})});
    }
}

Draft& Backlog::add(const CommitView& commit, std::span<Sequence> sequences, Timestamp now) {
    SF_ASSERT(!is_spoiled_);
    SF_ASSERT(sequences.size() == commit.records.size() && sequences.size() == prepared_.size());
    SF_ASSERT(commit.purpose != Purpose::metadata || commit.records.empty());
    is_spoiled_ = true;
    if (!has_open_draft()) {
        drafts_.push_back(std::move(spare_.back()));
        spare_.pop_back();
    }
    Draft& draft = back();
    const std::size_t before_bytes = draft.size_bytes();
    draft.time = now;
    for (std::size_t index = 0; index < commit.records.size(); ++index) {
        if (prepared_[index] == nullptr) continue;
        Draft::Key& key = *prepared_[index];
        if (!std::exchange(key.is_in_use, true)) ++key_count_;
        if (key.doubted > 0) draft.add_gap(key, now);
        sequences[index] = draft.add_record(key, commit.records[index], now);
    }
    remember_idempotency_keys(commit, sequences);
    if (prepared_.capacity() > max_kept_records) prepared_ = std::vector<Draft::Key*>{};
    for (const Entry& entry : commit.entries) {
        draft.add_entry(entry);
        if (entry.name == end_of_stream_name) is_marked_ended_ = entry.value.has_value();
    }
    // The draft takes the purpose, among its commits, that a full disk refuses first. A settlement
    // that stores nothing of the user's counts as `Purpose::metadata`, which is refused last.
    if (commit.purpose != Purpose::settlement || !commit.records.empty() ||
        changes_values(commit)) {
        draft.purpose = std::min(draft.purpose, commit.purpose);
    }
    if (commit.purpose == Purpose::publish && !commit.records.empty() &&
        std::exchange(is_marked_ended_, false)) {
        draft.add_entry({end_of_stream_name, std::nullopt});
    }
    size_bytes_ += draft.size_bytes() - before_bytes;
    is_spoiled_ = false;
    return draft;
}

Draft* Backlog::first_unstarted() const {
    return started_ < drafts_.size() ? drafts_[started_].get() : nullptr;
}

void Backlog::start_next() {
    SF_ASSERT(started_ < drafts_.size() && !is_spoiled_);
    ++started_;
}

bool Backlog::has_submitted() const {
    return std::ranges::any_of(drafts_, [](const auto& draft) { return draft->is_submitted; });
}

void Backlog::pop_front() {
    SF_ASSERT(!empty() && front().status->is_finished());
    size_bytes_ -= std::min(size_bytes_, front().size_bytes());
    if (started_ > 0) --started_;
    front().status.reset();
    if (spare_.size() < max_spare_drafts && front().size_bytes() < 2 * log_->tuning().frame_bytes) {
        spare_.push_back(std::move(drafts_.front()));
    }
    drafts_.pop_front();
}

}  // namespace streamfile::detail
