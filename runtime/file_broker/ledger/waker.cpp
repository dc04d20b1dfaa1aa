#include "runtime/file_broker/ledger/waker.hpp"

#include "runtime/file_broker/file/copies.hpp"
#include "runtime/file_broker/file/loss.hpp"
#include "runtime/persistence/aside.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t waits_per_commit = 4096;
constexpr std::size_t copied_bytes_per_commit = std::size_t{4} << 20;

}  // namespace

/// What one attempt at the commit has done.
struct Waker::Round {
    std::size_t ended = 0;
    /// One for each record that could not be read.
    std::vector<Error> failures;
};

Result<std::size_t> Waker::wake_due(Ledger& ledger) {
    Round round;
    SF_TRY(ledger.commit([&](SubscriptionEdit& edit, Commit& commit) {
        round = {};
        return edit.entry().is_paused ? Result<void>{}
                                      : end_waits(edit, commit, ledger.payloads(), round);
    }));
    for (const Error& error : round.failures)
        skip_loss_or_fail(error, 1, settings_, file_, status_);
    return round.ended;
}

Result<void> Waker::end_waits(SubscriptionEdit& edit, Commit& commit, PayloadCache& payloads,
                              Round& round) {
    struct Copy {
        const Wait* wait = nullptr;
        std::string_view key;
        OwnedRecord record;
    };
    std::vector<Copy> copies;
    std::size_t copied_bytes = 0;
    // The records are read in the order of their keys, which is quick, and copied in that of time.
    const std::vector<KeyWait> due = SF_TRY(edit.waiting().take_due(waits_per_commit));
    for (const auto& [key, wait] : due) {
        if (copied_bytes >= copied_bytes_per_commit) break;
        ++round.ended;
        if (wait.kind == Wait::Kind::original) {
            SF_TRY(edit.wake(key, wait));
            continue;
        }
        std::optional<OwnedRecord> cached = payloads.take(key, wait.sequence);
        Result<OwnedRecord> record =
            cached ? *std::move(cached) : read_waiting(edit.subscription(), key, wait, reader_);
        if (!record) {
            round.failures.push_back(record.error());
            if (!can_skip(record.error(), settings_)) break;
            SF_TRY(edit.end_wait(key, wait.sequence));
            continue;
        }
        const Record& original = record->view();
        const bool stays_in_key = wait.reason == WaitReason::postponed;
        const std::string_view to = stays_in_key ? original.key : copy_key(settings_, original);
        if (!has_room_for_copy(edit.handle(), to, original, commit.size_bytes() + copied_bytes)) {
            SF_TRY(edit.wake(key, wait));
            continue;
        }
        SF_TRY(edit.end_wait(key, wait.sequence));
        copied_bytes += size_bytes(original);
        copies.push_back({&wait, to, *std::move(record)});
    }
    std::vector<const Copy*> order;
    order.reserve(copies.size());
    for (const Copy& copy : copies) order.push_back(&copy);
    std::ranges::stable_sort(order, {}, [](const Copy* copy) { return copy->wait->due; });
    for (const Copy* copy : order) {
        add_copy(commit, {edit.entry().id, status_.name()}, copy->key, copy->record.view(),
                 copy->wait->attempts);
    }
    return {};
}

}  // namespace streamfile::detail
