#include "engine/write/backlog.hpp"

#include "engine/catalog/policies.hpp"
#include "engine/write/commit_limits.hpp"
#include "format/errors/try.hpp"
#include "format/file/retention_entry.hpp"
#include "format/text/name.hpp"

#include <unordered_set>

namespace streamfile::detail {
namespace {

constexpr std::size_t max_spare_drafts = IoQueue::depth;

}  // namespace

Backlog::Backlog() {
    // With this capacity `pop_front` never allocates. The leader calls it at points where it could
    // not recover from running out of memory.
    spare_.reserve(max_spare_drafts);
}

void Backlog::restart(const Log& log) {
    SF_ASSERT(empty() && started_ == 0 && size_bytes_ == 0);
    log_ = &log;
    is_spoiled_ = false;
    log_->inspect([&](const Catalog& catalog) {
        key_count_ = catalog.keys().size();
        has_policies_ = has_policies(catalog);
        is_marked_ended_ = catalog.entry(end_of_stream_name).has_value();
    });
}

const Draft::Key* Backlog::find_key(std::string_view key) const {
    for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
        if (const Draft::Key* found = (*draft)->find(key)) return found;
    }
    return nullptr;
}

bool Backlog::holds(const Entry& requirement) const {
    for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
        if (const auto entry = (*draft)->find_entry(requirement.name)) return *entry == requirement;
    }
    return log_->inspect([&](const Catalog& catalog) {
        return catalog.entry(requirement.name) == requirement.value;
    });
}

Result<void> Backlog::check_key_count(const CommitView& commit) const {
    const std::size_t limit = log_->tuning().keys_in_file;
    if (key_count_ + commit.records.size() <= limit) return {};
    std::unordered_set<std::string_view> added;
    for (const PendingRecord& pending : commit.records) {
        const std::string_view key = pending.record.key;
        const auto is_stored = [&](const Catalog& catalog) { return catalog.find(key) != nullptr; };
        if (find_key(key) != nullptr || log_->inspect(is_stored)) continue;
        added.insert(key);
        if (key_count_ + added.size() > limit) return too_many_keys(*log_, key);
    }
    return {};
}

Result<void> Backlog::check(const CommitView& commit) const {
    for (const Entry& requirement : commit.requirements) {
        if (!holds(requirement)) {
            return fail(ErrorCode::conflict, "entry {} of {} was changed by someone else",
                        quoted(requirement.name), log_->path().native());
        }
    }
    // Only a publish is checked against the limit on keys. One commit settles many messages, so
    // checking it would let one handler that published to too many new keys fail them all.
    // `Handle::check_limits` has already checked each handler's records separately.
    return commit.purpose == Purpose::publish ? check_key_count(commit) : Result<void>{};
}

Draft& Backlog::open_draft() {
    if (drafts_.size() > started_ && back().size_bytes() < log_->tuning().frame_bytes)
        return back();
    if (spare_.empty()) spare_.push_back(std::make_unique<Draft>());
    spare_.back()->reset(++last_number_);
    drafts_.push_back(std::move(spare_.back()));
    spare_.pop_back();
    return back();
}

Draft::Key& Backlog::add_key(Draft& draft, std::string_view key, Timestamp now) {
    if (const Draft::Key* earlier = find_key(key)) {
        return draft.add_key(key, earlier->next, earlier->block_bytes);
    }
    std::size_t block_bytes = block_target_bytes;
    const auto [next, doubted] = log_->inspect([&](const Catalog& catalog) {
        const KeyState* state = catalog.find(key);
        if (state == nullptr) ++key_count_;
        if (has_policies_) block_bytes = block_bytes_under(rule_for(catalog, key));
        return std::pair{state == nullptr ? 1 : state->row.next, catalog.doubted_sequences(state)};
    });
    Draft::Key& added = draft.add_key(key, next, block_bytes);
    // Damage may have taken the last records of this key. Their sequences must not be given out
    // again, so a gap skips them.
    if (doubted > 0) draft.add_gap(added, doubted, now);
    return added;
}

Draft& Backlog::add(const CommitView& commit, std::span<Sequence> sequences) {
    SF_ASSERT(!is_spoiled_);
    SF_ASSERT(sequences.size() == commit.records.size());
    SF_ASSERT(commit.purpose != Purpose::metadata || commit.records.empty());
    is_spoiled_ = true;
    Draft& draft = open_draft();
    const std::size_t before_bytes = draft.size_bytes();
    const Timestamp now = log_->clock().wall();
    Draft::Key* key = nullptr;
    for (std::size_t index = 0; index < commit.records.size(); ++index) {
        Record record = commit.records[index].record;
        if (!commit.records[index].has_timestamp) record.timestamp = now;
        if (key == nullptr || key->name != record.key) key = draft.find(record.key);
        if (key == nullptr) key = &add_key(draft, record.key, now);
        sequences[index] = draft.add_record(*key, record);
    }
    for (const Entry& entry : commit.entries) {
        draft.add_entry(entry);
        if (entry.name == end_of_stream_name) is_marked_ended_ = entry.value.has_value();
    }
    // The draft takes the purpose, among its commits, that a full disk refuses first. A settlement
    // with no records only changes entries, so it counts as `Purpose::metadata`, which is refused
    // last.
    if (commit.purpose != Purpose::settlement || !commit.records.empty()) {
        draft.purpose = std::min(draft.purpose, commit.purpose);
    }
    if (commit.purpose == Purpose::publish && std::exchange(is_marked_ended_, false)) {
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
