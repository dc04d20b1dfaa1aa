#pragma once

#include "runtime/file_broker/shared_file.hpp"
#include "runtime/file_broker/standing.hpp"

#include <map>

namespace streamfile::detail {

/// A key in which a running subscription has something under way.
struct OpenKey {
    /// A retry in order. Its message is unsettled, and is delivered again when it falls due.
    struct Wait {
        Instant due;
        std::uint32_t attempts = 0;
        /// Whether an earlier owner has stored it.
        bool is_inherited = false;
    };

    /// From this sequence on, nothing but the record itself decides how it is delivered.
    [[nodiscard]] Sequence plain_from() const;

    std::string_view name;
    Standing standing;
    /// What the file holds once all sealed groups are committed.
    StoredKey stored;
    std::map<Sequence, Wait> waits = {};
    /// Under a pattern, the sequence up to which the key has been handed to the reader.
    Sequence handed_out = 0;
    /// How many of its due retries are being fired or delivered.
    std::size_t due_retries = 0;
    /// The serial of the last commit that stores it.
    std::uint64_t stored_by = 0;
    bool is_changed = false;
};

/// The keys of one subscription that are in memory. A subscription to one key always has that. One
/// to a pattern has those with unsettled records that it has met, and those whose changes are not
/// yet committed. One thread at a time.
class OpenKeys {
public:
    /// Both must outlive this object.
    OpenKeys(SharedFile& file, const StoredSubscription& subscription)
        : file_(file), subscription_(subscription) {}

    /// Returns null unless the key is open.
    [[nodiscard]] OpenKey* find(std::string_view key) {
        if (!subscription_.entry.pattern) return &keys_.begin()->second;
        const auto found = keys_.find(key);
        return found == keys_.end() ? nullptr : &found->second;
    }
    /// Loads the key from the file, unless it is open.
    Result<OpenKey*> open(std::string_view key);
    /// Fits a position that a seek may have moved to a key whose next sequence is `end`.
    void fit(KeyPosition& position, Sequence end) const;
    /// Closes the key if the commits up to the serial `committed` hold all that is known of it.
    void close_if_done(OpenKey& key, std::uint64_t committed);
    [[nodiscard]] std::map<std::string, OpenKey, std::less<>>& all() { return keys_; }
    [[nodiscard]] bool empty() const { return keys_.empty(); }

    /// Adds the key to those that the next commit stores.
    void change(OpenKey& key) {
        if (!std::exchange(key.is_changed, true)) changed_.push_back(&key);
    }
    [[nodiscard]] std::size_t changed_count() const { return changed_.size(); }
    std::vector<OpenKey*> take_changed();

    // These change a key's waits in memory, and add the same change to `commit`.
    void set_wait(Commit& commit, OpenKey& key, Sequence sequence, std::uint32_t attempts,
                  std::chrono::nanoseconds delay);
    /// Erases the waits from `first` up to `end` whose messages are settled. If that is only one
    /// sequence, its message is taken to be.
    void erase_settled_waits(Commit& commit, OpenKey& key, Sequence first, Sequence end);
    /// Only adds the erasure of a wait to `commit`.
    void add_wait_erasure(Commit& commit, const OpenKey& key, Sequence sequence) const;
    [[nodiscard]] std::size_t wait_count() const { return wait_count_; }

private:
    SharedFile& file_;
    const StoredSubscription& subscription_;
    std::map<std::string, OpenKey, std::less<>> keys_;
    std::vector<OpenKey*> changed_;
    std::size_t wait_count_ = 0;
};

}  // namespace streamfile::detail
