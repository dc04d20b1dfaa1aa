#pragma once

#include "engine/share/shared_page.hpp"
#include "runtime/file_broker/ledger/ledger.hpp"

#include <unordered_set>

namespace streamfile::detail {

/// The marks that one owner or member of a subscription has in the shared page.
struct Marks {
    [[nodiscard]] bool contain(std::string_view key, Sequence sequence) const;

    std::unordered_set<std::uint64_t> messages;
    /// Whether they name all that it was running.
    bool are_complete = false;
};
/// `id` is that of a member or, for an owner, of the subscription. `takes` frees the marks.
Marks find_marks(SharedFile& file, std::uint64_t id, bool takes);

/// Knows which messages of a subscription may have killed its last process. Thread-safe.
///
/// While a handler or a token has a message, a *mark* in the shared page names it, at the cost of
/// no system call. The next owner takes the marks that it finds for its suspects. If the last owner
/// could not mark all its messages, or the page is gone, it falls back on a *window*: the first
/// unsettled messages below the delivery limit. The suspects of a member that has died are stored
/// with the subscription instead, by `MemberWatch`.
///
/// A suspect *lapses* if it cannot run alone, or not for long enough. A crash then costs it no
/// attempt. So with each run in a row that ends with a lapsed suspect unsettled, the next run's
/// suspects get more time, until the culprit dies alone.
class Suspects {
public:
    /// `window` is the most messages that the window may hold. It is 0 unless the last owner has
    /// died, or has left suspects.
    static Result<std::unique_ptr<Suspects>> load(SharedFile& file, Ledger& ledger,
                                                  std::string_view name, std::size_t window);
    Suspects(SharedFile& file, Ledger& ledger) : file_(file), ledger_(ledger) {}

    /// Whether any message without charges may still turn out to be a suspect.
    [[nodiscard]] bool are_left() const { return are_left_.load(std::memory_order_relaxed); }
    [[nodiscard]] bool contains(const Record& record, bool is_in_window) const;
    /// Says that the reader has been through all messages once.
    void note_end_of_reading();

    /// Marks the message, unless it has a mark already. `is_lone` promises that no other thread is
    /// marking one.
    void mark(Delivery& delivery, bool is_lone);
    void unmark(Delivery& delivery) {
        Word* const word = std::exchange(delivery.mark, nullptr);
        if (word == first_.load(std::memory_order_relaxed) && word != nullptr) [[likely]] {
            word->store(0, std::memory_order_release);
        } else if (word != nullptr) {
            give_back(*word);
        }
    }

    [[nodiscard]] IsolationLock::Terms terms() const;
    void note_lapse();
    /// Says that a suspect which had lapsed has been answered, and so was not the culprit.
    void note_acquittal();
    /// Gives up the marks, at a clean stop.
    void close();

private:
    using Word = std::atomic<std::uint64_t>;

    [[nodiscard]] std::uint64_t owner() const;
    /// Returns a word that is not in use, or `unmarked_`.
    Word* take_word() SF_REQUIRES(mutex_);
    SharedPage::Mark* claim() SF_REQUIRES(mutex_);
    void give_back(Word& word);

    SharedFile& file_;
    Ledger& ledger_;
    std::atomic<bool> are_left_{false};
    /// The word of the first mark. One message at a time can use it without the mutex.
    std::atomic<Word*> first_{nullptr};
    /// Stands in for the word of each message that has none.
    Word unmarked_{0};
    /// Stands in for the first word if no mark can be had.
    Word no_page_{0};

    mutable Mutex mutex_;
    std::shared_ptr<SharedPage> page_ SF_GUARDED_BY(mutex_);
    std::vector<SharedPage::Mark*> claimed_ SF_GUARDED_BY(mutex_);
    std::vector<Word*> free_ SF_GUARDED_BY(mutex_);
    std::size_t unmarked_count_ SF_GUARDED_BY(mutex_) = 0;
    /// The most marks to claim. It is lowered when the page is full.
    std::size_t most_marks_ SF_GUARDED_BY(mutex_) = 1024;

    Marks marked_ SF_GUARDED_BY(mutex_);
    std::size_t window_left_ SF_GUARDED_BY(mutex_) = 0;
    std::uint32_t earlier_lapses_ SF_GUARDED_BY(mutex_) = 0;
    /// How many suspects of this run have lapsed, and are not yet answered.
    std::size_t lapsed_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail
