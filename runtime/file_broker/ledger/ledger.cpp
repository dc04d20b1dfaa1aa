#include "runtime/file_broker/ledger/ledger.hpp"

#include "runtime/file_broker/file/copies.hpp"

namespace streamfile::detail {
namespace {

using Action = Settlement::Action;

/// A ledger starts a new journal when the records of the open one would grow beyond this size.
constexpr std::size_t journal_bytes = std::size_t{4} << 20;
/// The reader commits once the journal has this many events or, under a pattern, stands for this
/// many changes. That bounds memory, and what a crash brings back. For one key, the delivery limit
/// does the latter.
constexpr std::size_t journal_changes = 4096;
/// The search for keys must have passed this many bytes for that alone to be worth a commit.
constexpr std::uint64_t noteworthy_walk_bytes = std::uint64_t{1} << 20;
/// The record of a retry is kept in memory only if it waits no longer than this.
constexpr std::chrono::seconds longest_cached_wait{10};
/// No more messages are woken while this many are yet to be read.
constexpr std::uint64_t most_unread_woken = 4096;

}  // namespace

Ledger::Ledger(SharedFile& file, const Settings& settings, Status& status,
               std::optional<MemberId> member, Hooks hooks)
    : file_(file),
      settings_(settings),
      status_(status),
      member_(member),
      hooks_(std::move(hooks)),
      payloads_(file),
      clock_(file.clock()) {}

void Ledger::note(std::string_view key, Journal::Event event, Urgency urgency) {
    const Lock lock{mutex_};
    if (is_closed_ || is_void_) return;
    open_.add(key, std::move(event));
    changed(urgency);
}

Result<void> Ledger::note_reading(SubscriptionEdit& edit, std::string_view key,
                                  Journal::Event event) {
    if (is_void_) return {};
    SF_TRY(Journal::post(edit, key, event));
    note(key, std::move(event));
    return {};
}

void Ledger::set_place(WalkPlace place, bool is_at_end) {
    const Lock lock{mutex_};
    if (is_closed_ || is_void_) return;
    open_.place = place;
    if (is_at_end && (place.salt != noted_place_.salt ||
                      place.frame > noted_place_.frame + noteworthy_walk_bytes)) {
        changed(Urgency::soon);
    }
}

std::optional<KeyRun> Ledger::take_woken() {
    const Lock lock{mutex_};
    if (woken_.empty()) return std::nullopt;
    KeyRun run = std::move(woken_.front());
    woken_.pop_front();
    const std::uint64_t before = woken_count_.fetch_sub(run.sequences.end - run.sequences.first);
    if (before >= most_unread_woken && woken_count_ < most_unread_woken) hooks_.on_news();
    return run;
}

Instant Ledger::next_deadline() const {
    const Lock lock{mutex_};
    return is_closed_ || is_paused_ || woken_count_ >= most_unread_woken ? Instant::max()
                                                                         : next_due_;
}

bool Ledger::ask_for_delivery_limit() {
    const Lock lock{mutex_};
    changed(Urgency::soon);
    return false;
}

void Ledger::set_charged(std::string_view key, Sequence sequence, bool is_charged) {
    const Lock lock{mutex_};
    if (is_closed_ || is_void_) return;
    const std::pair message{std::string{key}, sequence};
    if (is_charged ? charged_.insert(message).second : charged_.erase(message) > 0) {
        open_.add(key, Journal::Charged{sequence, !is_charged});
        changed(Urgency::soon);
    }
}

void Ledger::set_lapses(std::uint32_t lapses) {
    const Lock lock{mutex_};
    if (is_closed_) return;
    const std::string name = entry_name(NamedKind::lapses, status_.name());
    lapses > 0 ? open_.records.set(name, encode_numbers({lapses})) : open_.records.erase(name);
    changed(Urgency::soon);
}

Ledger::Taken Ledger::settle(Deliveries deliveries, std::span<const Seek> seeks) {
    std::size_t incoming_bytes = 0;
    for (const Delivery* delivery : deliveries) {
        if (const Commit* published = delivery->published()) {
            incoming_bytes += published->size_bytes();
        } else if (!delivery->settlement.keeps_published) {
            incoming_bytes += size_bytes(delivery->record);
        }
    }
    const Lock lock{mutex_};
    if (is_closed_ || is_half_changed_) return Taken::no;
    if (is_void_) return Taken::as_void;
    if (incoming_bytes > 0 && open_.records.size_bytes() + incoming_bytes > journal_bytes) {
        seal();
        is_full_ = true;
    }
    is_half_changed_ = true;
    for (const Delivery* delivery : deliveries) {
        if (!charged_.empty()) [[unlikely]] {
            const Record& record = delivery->record;
            if (charged_.erase({std::string{record.key}, record.sequence}) > 0) {
                open_.add(record.key, Journal::Charged{record.sequence, true});
            }
        }
        add(*delivery, open_);
    }
    for (const Seek& seek : seeks) add(seek, open_);
    is_half_changed_ = false;
    open_changes_ += deliveries.size() - 1;
    // Commit without delay if the settlements append records, which readers may be waiting for, or
    // include a retry or a seek. Only plain acks can wait to share a commit with later ones.
    changed(incoming_bytes > 0 || !seeks.empty() ? Urgency::now : Urgency::soon);
    return Taken::yes;
}

inline void Ledger::add(const Delivery& delivery, Journal& journal) {
    const Settlement& settlement = delivery.settlement;
    const Record& record = delivery.record;
    if (settlement.action == Action::retry) [[unlikely]]
        return add_retry(delivery, journal);
    if (!settlement.settles()) [[unlikely]] {
        if (!member_ || settlement.stays_in_lane) return;
        return journal.add(record.key, Journal::Released{{record.sequence, record.sequence + 1}});
    }
    journal.add_settled(record.key, record.sequence);
    if (const Commit* published = delivery.published()) journal.records.append(*published);
    if (settlement.action != Action::dead_letter) return;
    SF_ASSERT(settings_.policy.dead_letter_key);
    add_dead_letter(journal.records, {id_, status_.name()},
                    settings_.policy.dead_letter_key.value_or(""), delivery);
}

void Ledger::add_retry(const Delivery& delivery, Journal& journal) {
    const Record& record = delivery.record;
    const Settlement& settlement = delivery.settlement;
    if (!settlement.stays_in_lane && settlement.delay.count() <= 0) {
        journal.add_settled(record.key, record.sequence);
        return add_copy(journal.records, {id_, status_.name()}, copy_key(settings_, record), record,
                        delivery.attempt);
    }
    Wait wait{record.sequence, {}, delivery.spent_attempts()};
    if (settlement.is_postponed) wait.reason = WaitReason::postponed;
    // Release 1.0 may take over in a file of format 1, and knows only waits that end in a copy.
    if (settlement.stays_in_lane) {
        wait.kind = Wait::Kind::unsettled;
    } else if (settlement.is_postponed && file_.handle().format() != Format::one) {
        wait.kind = Wait::Kind::original;
    } else if (!member_ && settlement.delay <= longest_cached_wait) {
        payloads_.add(record);
    }
    journal.add(record.key, Journal::Waiting{wait, after(file_.clock().now(), settlement.delay),
                                             error_of(delivery)});
}

void Ledger::add(const Seek& seek, Journal& journal) {
    journal.add(seek.key, seek.sought);
    suspect_until_ = 0;
    std::erase_if(charged_, [&](const auto& message) { return message.first == seek.key; });
}

Result<Ledger::Taken> Ledger::try_commit(Deliveries deliveries, std::span<const Seek> seeks,
                                         const Commit& changes) {
    Journal tried;
    const Lock turn{file_.commit_mutex()};
    {
        const Lock lock{mutex_};
        if (is_closed_ || is_half_changed_) {
            return fail(ErrorCode::closed, "the subscription has stopped");
        }
        for (const Delivery* delivery : deliveries) add(*delivery, tried);
        for (const Seek& seek : seeks) add(seek, tried);
        seal();
    }
    SF_TRY(commit_sealed({}));
    const bool is_made =
        SF_TRY(commit_sealed([&](SubscriptionEdit& edit, Commit& commit) -> Result<void> {
            if (is_void_) return {};
            commit.append(changes);
            commit.append(tried.records);
            return tried.post(edit, member_);
        }));
    if (!is_made) return Taken::no;
    if (is_void_) return Taken::as_void;
    const Lock lock{mutex_};
    for (const Delivery* delivery : deliveries) {
        if (charged_.empty()) break;
        charged_.erase({std::string{delivery->record.key}, delivery->record.sequence});
    }
    is_freshly_started_ = true;
    return Taken::yes;
}

void Ledger::changed(Urgency urgency) {
    ++open_changes_;
    if (open_changes_ >= journal_changes &&
        (open_.size() >= journal_changes || (open_.place && !member_))) {
        is_full_.store(true, std::memory_order_relaxed);
    }
    if (urgency <= urgency_) [[likely]]
        return;
    if (urgency_ == Urgency::none) is_freshly_started_ = true;
    urgency_ = urgency;
    hooks_.on_urgency(urgency);
}

void Ledger::seal() {
    if (urgency_ == Urgency::none) return;
    noted_place_ = open_.place.value_or(noted_place_);
    Journal next;
    next.place = open_.place;
    // Only a ledger that appends records needs the memory of an earlier commit.
    if (open_.records.record_count() > 0) next.records = file_.take_spare_commit();
    sealed_.push_back(std::move(open_));
    open_ = std::move(next);
    urgency_ = Urgency::none;
    open_changes_ = 0;
}

void Ledger::close(bool leaves_suspects) {
    const Lock lock{mutex_};
    if (std::exchange(is_closed_, true)) return;
    leaves_suspects_ = leaves_suspects;
    for (const auto& [key, sequence] : std::exchange(charged_, {})) {
        open_.add(key, Journal::Charged{sequence, true});
    }
    changed(Urgency::now);
}

Ledger::Uncommitted Ledger::uncommitted() const {
    // A journal that is being posted grows under the first of these locks alone.
    const Lock state{state_mutex_};
    const Lock lock{mutex_};
    Uncommitted sum{open_.records.record_count(), open_.records.size_bytes()};
    for (const Journal& journal : sealed_) {
        sum.records += journal.records.record_count();
        sum.bytes += journal.records.size_bytes();
    }
    return sum;
}

Journal::Counts Ledger::unposted_counts() const {
    Journal::Counts sum = open_.counts();
    for (const Journal& journal : sealed_) {
        if (is_oldest_posted_ && &journal == &sealed_.front()) continue;
        sum.settled += journal.counts().settled;
        sum.waiting += journal.counts().waiting;
        sum.waiting_in_order += journal.counts().waiting_in_order;
    }
    return sum;
}

bool Ledger::has_uncommitted_wait_in_order() const {
    const Lock lock{mutex_};
    const auto has_one = [](const Journal& one) { return one.counts().waiting_in_order > 0; };
    return has_one(open_) || std::ranges::any_of(sealed_, has_one);
}

std::uint64_t Ledger::waiting_count() const {
    const Lock lock{mutex_};
    const Journal::Counts unposted = unposted_counts();
    return waiting_count_ + unposted.waiting + unposted.waiting_in_order;
}

Result<std::uint64_t> Ledger::lag(KeyRange held) {
    return inspect([&](SubscriptionEdit& edit) -> Result<std::uint64_t> {
        const RangeSet& settled = SF_TRY(edit.key(settings_.key))->position.settled;
        const Lock lock{mutex_};
        return excess(settled.count_missing(held.floor, held.next), unposted_counts().settled);
    });
}

std::optional<std::uint64_t> Ledger::idle_mark() const {
    const Lock lock{mutex_};
    return urgency_ == Urgency::none && sealed_.empty() && !is_void_ ? idle_mark_ : std::nullopt;
}

}  // namespace streamfile::detail
