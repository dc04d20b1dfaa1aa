#include "engine/write/backlog.hpp"

#include "engine/log/lookup.hpp"
#include "engine/log/rules.hpp"
#include "engine/write/commit_limits.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

#include <unordered_set>

namespace streamfile::detail {
namespace {

constexpr std::size_t max_spare_drafts = IoQueue::depth;
constexpr std::size_t max_kept_records = std::size_t{64} << 10;

}  // namespace

Backlog::Backlog() {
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
    });
}

const Draft::Key* Backlog::find_key(std::string_view key) const {
    for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
        if (const Draft::Key* found = (*draft)->find(key)) return found;
    }
    return nullptr;
}

Result<bool> Backlog::holds(const Entry& requirement) const {
    for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
        if (const auto entry = (*draft)->find_entry(requirement.name)) return *entry == requirement;
    }
    return SF_TRY(find_entry(*log_, requirement.name)) == requirement.value;
}

Result<void> Backlog::check_key_count() const {
    const std::uint64_t limit = key_limit(*log_);
    if (key_count_ + prepared_.size() <= limit) return {};
    std::unordered_set<const Draft::Key*> added;
    for (const Draft::Key* key : prepared_) {
        if (key->next > 1) continue;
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
        return Draft::Key{earlier->name, earlier->next, earlier->block_bytes, nullptr,
                          earlier->doubted};
    }
    Draft::Key found{std::string{key}};
    const bool is_lost =
        SF_TRY(look_at_key(*log_, key, [&](const Catalog& catalog, const KeyRow& row) {
            found.next = row.next;
            found.doubted = catalog.doubted_sequences(row);
            return row.is_lost;
        }));
    if (is_lost) return key_is_lost(*log_, key);
    if (has_policies_) found.block_bytes = block_bytes_under(SF_TRY(rule_for(*log_, key)));
    return found;
}

Result<void> Backlog::prepare(const CommitView& commit) {
    for (const Entry& requirement : commit.requirements) {
        if (!SF_TRY(holds(requirement))) {
            return fail(ErrorCode::conflict, "{} of {} was changed by someone else",
                        describe_name(requirement.name), log_->path().native());
        }
    }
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
    // Only a publish is checked against the limit on keys. One commit settles many messages, so
    // checking it would let one handler that published to too many new keys fail them all.
    // `Handle::check_limits` has already checked each handler's records separately.
    return commit.purpose == Purpose::publish ? check_key_count() : Result<void>{};
}

Draft& Backlog::add(const CommitView& commit, std::span<Sequence> sequences) {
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
    const Timestamp now = log_->clock().wall();
    for (std::size_t index = 0; index < commit.records.size(); ++index) {
        Record record = commit.records[index].record;
        if (!commit.records[index].has_timestamp) record.timestamp = now;
        Draft::Key& key = *prepared_[index];
        if (key.next == 1) ++key_count_;
        if (key.doubted > 0) draft.add_gap(key, now);
        sequences[index] = draft.add_record(key, record);
    }
    if (prepared_.capacity() > max_kept_records) prepared_ = std::vector<Draft::Key*>{};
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
