#include "runtime/file_broker/ledger/suspects.hpp"

#include "engine/log/live_log.hpp"
#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// A suspect's patience doubles with each run that has had a lapse, up to this many times. From
/// `lapses_before_insisting` on, a handler that hangs no longer keeps it from being charged.
constexpr std::uint32_t most_doublings = 12;
constexpr std::uint32_t lapses_before_insisting = 3;

/// The value of `SharedPage::Mark::message` for a record. It is never 0.
std::uint64_t mark_of(std::string_view key, Sequence sequence) {
    return (checksum(key) + sequence) << 1 | 1;
}

/// The value of `SharedPage::Mark::owner` for an id. The first mark has the lowest bit set too
/// while some messages have no mark.
std::uint64_t mark_owner(std::uint64_t id) {
    return id << 2 | 2;
}

}  // namespace

bool Marks::contain(std::string_view key, Sequence sequence) const {
    return messages.contains(mark_of(key, sequence));
}

Marks find_marks(SharedFile& file, std::uint64_t id, bool takes) {
    Marks marks;
    const Result<std::shared_ptr<LiveLog>> live = file.handle().live();
    const std::shared_ptr<SharedPage> page = live ? (*live)->page_finder().find(false) : nullptr;
    if (!page) return marks;
    bool is_incomplete = false;
    for (SharedPage::Mark& mark : page->layout().marks) {
        const std::uint64_t found = mark.owner.load(std::memory_order_relaxed);
        if ((found | 1) != (mark_owner(id) | 1)) continue;
        is_incomplete |= found != mark_owner(id);
        marks.are_complete = !is_incomplete;
        if (const std::uint64_t message = mark.message.load()) marks.messages.insert(message);
        if (!takes) continue;
        mark.message = 0;
        mark.owner = 0;
    }
    return marks;
}

Result<std::unique_ptr<Suspects>> Suspects::load(SharedFile& file, Ledger& ledger,
                                                 std::string_view name, std::size_t window) {
    auto suspects = std::make_unique<Suspects>(file, ledger);
    if (window == 0 && !ledger.member()) return suspects;
    const auto stored = SF_TRY(file.handle().entry(entry_name(NamedKind::lapses, name)));
    Suspects& loaded = *suspects;
    const Lock lock{loaded.mutex_};
    if (const auto lapses = decode_numbers<1>(stored.value_or(""))) {
        loaded.earlier_lapses_ =
            static_cast<std::uint32_t>(std::min<std::uint64_t>(lapses->front(), most_doublings));
    }
    if (window == 0) return suspects;
    loaded.marked_ = find_marks(file, static_cast<std::uint64_t>(ledger.id()), true);
    if (!loaded.marked_.are_complete) loaded.window_left_ = window;
    loaded.are_left_ = loaded.window_left_ > 0 || !loaded.marked_.messages.empty();
    return suspects;
}

std::uint64_t Suspects::owner() const {
    return mark_owner(static_cast<std::uint64_t>(
        ledger_.member().value_or(MemberId{static_cast<std::uint64_t>(ledger_.id())})));
}

bool Suspects::contains(const Record& record, bool is_in_window) const {
    const Lock lock{mutex_};
    return marked_.contain(record.key, record.sequence) || (is_in_window && window_left_ > 0);
}

void Suspects::note_end_of_reading() {
    if (!are_left()) return;
    const Lock lock{mutex_};
    window_left_ = 0;
    are_left_ = !marked_.messages.empty();
}

void Suspects::mark(Delivery& delivery, bool is_lone) {
    if (delivery.mark != nullptr) return;
    const std::uint64_t message = mark_of(delivery.record.key, delivery.record.sequence);
    if (are_left()) [[unlikely]] {
        const Lock lock{mutex_};
        marked_.messages.erase(message);
        // Each call uses up some of the window, so that it ends even if it has few suspects.
        if (window_left_ > 0) --window_left_;
        are_left_ = window_left_ > 0 || !marked_.messages.empty();
    }
    std::uint64_t unused = 0;
    delivery.mark = first_.load(std::memory_order_acquire);
    if (delivery.mark != nullptr && delivery.mark->load(std::memory_order_relaxed) == unused) {
        if (is_lone) return delivery.mark->store(message, std::memory_order_release);
        if (delivery.mark->compare_exchange_strong(unused, message)) return;
    }
    const Lock lock{mutex_};
    delivery.mark = take_word();
    delivery.mark->store(message, std::memory_order_release);
    if (first_ == nullptr) first_ = delivery.mark;
}

Suspects::Word* Suspects::take_word() {
    if (!free_.empty()) {
        Word* const word = free_.back();
        free_.pop_back();
        return word;
    }
    if (SharedPage::Mark* const mark = claim()) return &claimed_.emplace_back(mark)->message;
    if (first_ == nullptr) return &no_page_;
    if (unmarked_count_++ == 0 && !claimed_.empty()) claimed_.front()->owner |= 1;
    return &unmarked_;
}

SharedPage::Mark* Suspects::claim() {
    if (claimed_.size() >= most_marks_) return nullptr;
    if (const auto live = file_.handle().live(); live && !page_) {
        page_ = (*live)->page_finder().find(true);
    }
    if (page_) {
        auto& marks = page_->layout().marks;
        const std::size_t start = claimed_.empty()
                                      ? owner() >> 2
                                      : static_cast<std::size_t>(claimed_.back() - marks.data());
        for (std::size_t count = 0; count < marks.size(); ++count) {
            SharedPage::Mark& mark = marks.at((start + count) % marks.size());
            std::uint64_t unused = 0;
            if (mark.owner == 0 && mark.owner.compare_exchange_strong(unused, owner()))
                return &mark;
        }
    }
    most_marks_ = claimed_.size();
    return nullptr;
}

void Suspects::give_back(Word& word) {
    const Lock lock{mutex_};
    if (&word != &unmarked_) {
        word.store(0, std::memory_order_release);
        free_.push_back(&word);
    } else if (--unmarked_count_ == 0 && !claimed_.empty()) {
        claimed_.front()->owner &= ~std::uint64_t{1};
    }
}

IsolationLock::Terms Suspects::terms() const {
    const Lock lock{mutex_};
    IsolationLock::Terms terms;
    // One suspect in a run may keep the others waiting for longer, and not each in turn.
    if (lapsed_ == 0) terms.patience *= std::int64_t{1} << earlier_lapses_;
    terms.insists = earlier_lapses_ >= lapses_before_insisting;
    return terms;
}

void Suspects::note_lapse() {
    const Lock lock{mutex_};
    if (lapsed_++ == 0) ledger_.set_lapses(earlier_lapses_ + 1);
}

void Suspects::note_acquittal() {
    const Lock lock{mutex_};
    // The acquittal may overtake the lapse, which another thread notes. The count then wraps round.
    if (--lapsed_ == 0) ledger_.set_lapses(earlier_lapses_ = 0);
}

void Suspects::close() {
    const Lock lock{mutex_};
    if (earlier_lapses_ > 0 || lapsed_ > 0) ledger_.set_lapses(0);
    for (SharedPage::Mark* mark : std::exchange(claimed_, {})) {
        // If this owner was fenced off, the mark may be another's by now.
        std::uint64_t found = mark->owner;
        if ((found | 1) != (owner() | 1)) continue;
        mark->message = 0;
        mark->owner.compare_exchange_strong(found, 0);
    }
    most_marks_ = 0;
}

}  // namespace streamfile::detail
