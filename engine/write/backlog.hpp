#pragma once

#include "engine/commit/commit.hpp"
#include "engine/log/log.hpp"
#include "engine/write/draft.hpp"

namespace streamfile::detail {

/// The commits that are appended and not yet written, as drafts in order. It gives out sequences
/// and checks requirements, against the drafts and then the catalog. Not thread-safe, and only for
/// the holder of the write lock.
class Backlog {
public:
    /// Call on taking the write lock, while empty.
    void restart(const Log& log);

    /// Refuses a commit whose requirements do not hold, or that brings too many keys.
    [[nodiscard]] Result<void> check(const CommitView& commit) const;
    /// Adds a commit to the last draft, and fills in a sequence for each record. If this throws,
    /// the last draft holds part of the commit, and must not be written.
    Draft& add(const CommitView& commit, std::span<Sequence> sequences);

    /// The oldest draft that has not been started, if any.
    [[nodiscard]] Draft* waiting() const;
    /// Closes that draft to further commits.
    void start_waiting() { ++started_; }
    [[nodiscard]] bool has_started() const { return started_ > 0; }

    [[nodiscard]] bool empty() const { return drafts_.empty(); }
    [[nodiscard]] bool has_submitted() const;
    [[nodiscard]] std::size_t size_bytes() const { return size_bytes_; }
    [[nodiscard]] Draft& front() const { return *drafts_.front(); }
    [[nodiscard]] Draft& back() const { return *drafts_.back(); }
    void pop_front();

private:
    Draft& open_draft();
    Draft::Key& add_key(Draft& draft, std::string_view key, Timestamp now);
    [[nodiscard]] const Draft::Key* find_key(std::string_view key) const;
    [[nodiscard]] bool holds(const Entry& requirement) const;
    [[nodiscard]] Result<void> check_key_count(const CommitView& commit) const;

    const Log* log_ = nullptr;
    std::deque<std::unique_ptr<Draft>> drafts_;
    std::vector<std::unique_ptr<Draft>> spare_;
    std::size_t started_ = 0;
    std::size_t size_bytes_ = 0;
    std::uint64_t serial_ = 0;
    std::size_t key_count_ = 0;
    bool has_policies_ = false;
    bool is_marked_ended_ = false;
};

}  // namespace streamfile::detail
