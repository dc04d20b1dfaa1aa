#include "engine/store/handle.hpp"

#include "engine/io/process_bound.hpp"
#include "engine/log/live_scan.hpp"
#include "engine/log/lookup.hpp"
#include "engine/log/rules.hpp"
#include "engine/read/log_reader.hpp"
#include "engine/retention/retention_worker.hpp"
#include "engine/threads/interruption.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/on_exit.hpp"
#include "format/errors/try.hpp"
#include "format/file/delay.hpp"
#include "format/file/timeline.hpp"
#include "format/file/value.hpp"

namespace streamfile::detail {
namespace {

/// A publish that fails with `no_space` is tried again. Each try takes the write lock and may run
/// retention, so the pause between tries grows, within these bounds.
constexpr std::chrono::nanoseconds shortest_refusal_pause = std::chrono::milliseconds{1};
constexpr std::chrono::nanoseconds longest_space_pause = std::chrono::milliseconds{100};

}  // namespace

Result<Store> Handle::open(const std::filesystem::path& path, const StoreOptions& options,
                           const Environment& environment) {
    return Access::store(
        std::make_shared<Handle>(SF_TRY(LiveLog::open(path, options, environment))));
}

Handle::Handle(std::shared_ptr<LiveLog> live)
    : live_(std::move(live)), reservations_(make_process_bound<KeyReservations>()) {
    if (options().read_only) return;
    writer_ = make_process_bound<Writer>(live_);
    retention_ = make_process_bound<RetentionWorker>(*live_, *writer_);
    retention_->request_pass();
}

Handle::~Handle() {
    if (!live_->check_process()) return;
    // The writer is closed here rather than by its destructor, because tickets may keep it alive
    // for longer.
    if (const Result<void> closed = was_closed_ ? Result<void>{} : close(); !closed) {
        monitor().report(LogLevel::error, fmt::format("closing {} has failed: {}", path().native(),
                                                      closed.error().message));
    }
    monitor().close();
}

Result<void> Handle::drain() {
    SF_TRY(writer())->drain();
    return {};
}

Result<void> Handle::close() {
    if (options().read_only) return {};
    SF_TRY(retention_worker())->close();
    Result<void> closed = writer_->close();
    was_closed_ = true;
    monitor().deliver();
    return closed;
}

Monitor& Handle::monitor() const {
    return live_->monitor();
}

Result<void> Handle::check_file() {
    const std::shared_ptr<Log> log = SF_TRY(SF_TRY(live())->refresh());
    SF_TRY(log->check_path());
    if (retention_) {
        SF_TRY(live_->with_current([&](Log& now) { return retention_->schedule_age_check(now); }));
    }
    monitor().deliver();
    return {};
}

Result<void> Handle::health() {
    SF_TRY(check_file());
    SF_TRY(live_->current()->check_no_failed_sync());
    return monitor().health();
}

Result<void> Handle::check_limits(const CommitView& commit) {
    SF_TRY(live_->check_process());
    std::shared_ptr<Log> current = live_->current();
    if (!check_format(*current, commit)) {
        // The file may have been upgraded since this handle last looked.
        current = SF_TRY(live_->refresh());
        SF_TRY(check_format(*current, commit));
    }
    if (!may_reach_limits(*current, commit)) return {};
    const Result<void> checked = live_->with_current([&](Log& log) -> Result<void> {
        SF_TRY(check_stored_size(log, commit, options().compression));
        return reservations_->reserve(log, commit);
    });
    // A page that cannot be read is not the fault of the records, and must not cost their handler
    // an attempt. The commit has to read the same pages, and reports the error if it lasts.
    return checked || checked.error().code == ErrorCode::limit_exceeded ? checked : Result<void>{};
}

Result<bool> Handle::has_room(std::string_view key, std::uint64_t size_bytes) const {
    return live_->with_current([&](Log& log) -> Result<bool> {
        if (!log.inspect(has_policies)) return true;
        const std::optional<Rule> rule = SF_TRY(rule_for(log, key));
        return !rule || SF_TRY(room_under(log, *rule)) > size_bytes;
    });
}

Result<Retention> Handle::policy_of(std::string_view key) const {
    return live_->with_current([&](Log& log) -> Result<Retention> {
        if (!log.inspect(has_policies)) return Retention{};
        return SF_TRY(rule_for(log, key)).value_or(Rule{}).policy;
    });
}

Result<void> Handle::keeping_write_lock(const std::function<Result<void>()>& work) {
    Writer& own = *SF_TRY(writer());
    SF_TRY(own.keep_lock());
    const OnExit let_go{[&own] { own.stop_keeping_lock(); }};
    return work();
}

const std::filesystem::path& Handle::path() const {
    return live_->path();
}

const std::filesystem::path& Handle::location() const {
    return live_->location();
}

const FileHeader& Handle::header() const {
    return live_->header();
}

const StoreOptions& Handle::options() const {
    return live_->options();
}

Result<std::shared_ptr<LiveLog>> Handle::live() const {
    SF_TRY(live_->check_process());
    return live_;
}

Result<Writer*> Handle::writer() const {
    SF_TRY(live_->check_process());
    if (!writer_) return fail(ErrorCode::read_only, "{} is open read-only", path().native());
    return writer_.get();
}

Result<RetentionWorker*> Handle::retention_worker() const {
    SF_TRY(writer());
    return retention_.get();
}

template <class Attempt>
auto Handle::write(const CommitView& commit, const Attempt& attempt)
    -> decltype(attempt(std::declval<Writer&>())) {
    Writer& own = *SF_TRY(writer());
    std::optional<Instant> refused_at;
    for (std::optional<std::uint64_t> freed;;) {
        auto result = attempt(own);
        if (result) [[likely]] {
            retention_->note_commit();
            return result;
        }
        ErrorCode& code = result.error().code;
        if (code == value_has_changed) code = ErrorCode::conflict;
        if (code != ErrorCode::no_space && code != value_is_locked) return result;
        SF_TRY(check_interruption());
        if (!refused_at) refused_at = live_->clock().now();
        if (code == value_is_locked) {
            // This pause does not grow, so that the commit keeps up with handlers that wait to take
            // the value lock next.
            code = ErrorCode::timeout;
            if (wait_after_refusal(*refused_at, saturated(options().lock_timeout),
                                   shortest_refusal_pause))
                continue;
            return result;
        }
        const std::optional<std::uint64_t> freed_now = SF_TRY(retention_->make_room());
        if (std::exchange(freed, freed_now) != freed_now) continue;
        // Only a producer waits for space. A subscription gets the error at once and pauses,
        // because waiting here would block the thread that also commits for other subscriptions.
        if (commit.purpose != Purpose::publish ||
            !wait_after_refusal(*refused_at, saturated(options().wait_for_space),
                                longest_space_pause)) {
            return result;
        }
    }
}

bool Handle::wait_after_refusal(Instant first_refusal, std::chrono::nanoseconds patience,
                                std::chrono::nanoseconds longest_pause) {
    Clock& clock = live_->clock();
    const Instant now = clock.now();
    const Instant deadline = after(first_refusal, patience);
    if (now >= deadline) return false;
    const std::chrono::nanoseconds pause =
        std::clamp((now - first_refusal) / 4, shortest_refusal_pause, longest_pause);
    clock.sleep_until(std::min(deadline, now + pause));
    return true;
}

Result<Appended> Handle::append(const NewRecord& record, Durability durability) {
    const DelayExtension delay{record};
    const PendingRecord added = pending(record, delay.view());
    const RecordCondition condition{0, record.idempotency_key, record.expected_last};
    const CommitView view{.purpose = Purpose::publish,
                          .records = {&added, 1},
                          .conditions = {&condition, has_condition(record) ? 1U : 0U}};
    Sequence sequence = 0;
    std::vector<std::size_t> repeats;
    SF_TRY(write(
        view, [&](Writer& own) { return own.commit(view, durability, {&sequence, 1}, repeats); }));
    return Appended{sequence, !repeats.empty()};
}

Result<Committed> Handle::commit(const Commit& commit, Durability durability) {
    const CommitView view = SF_TRY(commit.view());
    Committed committed{std::vector<Sequence>(view.records.size())};
    SF_TRY(write(view, [&](Writer& own) {
        return own.commit(view, durability, committed.sequences, committed.duplicates);
    }));
    return committed;
}

Result<bool> Handle::try_commit(const Commit& commit) {
    CommitView view = SF_TRY(commit.view());
    view.repeats_as_a_whole = false;
    Committed committed{std::vector<Sequence>(view.records.size())};
    return write(view, [&](Writer& own) -> Result<bool> {
        const Result<void> made =
            own.commit(view, Durability::written, committed.sequences, committed.duplicates);
        if (made) return true;
        const ErrorCode code = made.error().code;
        if (code == value_has_changed || code == value_is_locked) return false;
        return tl::unexpected(made.error());
    });
}

Result<Ticket> Handle::submit(const Commit& commit, Durability durability) {
    const CommitView view = SF_TRY(commit.view());
    return write(view, [&](Writer& own) { return own.submit(view, durability); });
}

bool Handle::has_failed_sync() const {
    return live_->check_process() && !live_->current()->check_no_failed_sync();
}

Result<void> Handle::refresh() {
    SF_TRY(SF_TRY(live())->refresh());
    return {};
}

Result<KeyRange> Handle::range(std::string_view key) const {
    return live_->with_current([&](Log& log) -> Result<KeyRange> {
        const KeyRow row = SF_TRY(find_key(log, key));
        if (row.is_lost) return key_is_lost(log, key);
        return KeyRange{row.floor, row.next};
    });
}

Result<std::optional<std::string>> Handle::entry(std::string_view name) const {
    return live_->with_current([&](Log& log) { return find_entry(log, name); });
}

Result<std::optional<std::string>> Handle::value(std::string_view name) const {
    std::optional<std::string> stored = SF_TRY(entry(entry_name(Space::value, name)));
    const std::optional<StoredValue> live = live_value(stored, live_->clock().wall());
    if (!live || !stored) return std::nullopt;
    stored->erase(0, stored->size() - live->bytes.size());
    return stored;
}

Result<FileId> Handle::timeline_of(std::string_view key, Sequence sequence) const {
    const std::optional<std::string> timelines = SF_TRY(entry(timelines_name));
    if (!timelines) return header().id;
    const std::string ends = SF_TRY(entry(entry_name(Space::timeline, key))).value_or("");
    return earlier_timeline_of(*timelines, ends, sequence).value_or(header().id);
}

Result<void> Handle::for_each_entry(
    std::string_view prefix,
    const std::function<void(std::string_view name, std::string_view value)>& visit) const {
    for (LiveScan<EntryScan> scan{live_, prefix}; const OwnedEntry* entry = SF_TRY(scan.next());) {
        visit(entry->name, entry->value);
    }
    return {};
}

Result<bool> Handle::has_entries(std::string_view prefix) const {
    bool has_any = false;
    SF_TRY(scan_entries(prefix, {}, [&](std::string_view, std::string_view) -> Result<bool> {
        has_any = true;
        return false;
    }));
    return has_any;
}

Result<void> Handle::scan_entries(std::string_view prefix, std::string_view after,
                                  const EntryVisitor& visit) const {
    LiveScan<EntryScan> scan{live_, prefix, after};
    scan.copy_in_shares();
    while (const OwnedEntry* entry = SF_TRY(scan.next())) {
        if (!SF_TRY(visit(entry->name, entry->value))) break;
    }
    return {};
}

bool Handle::is_marked_ended() const {
    return live_->current()->inspect(detail::is_marked_ended);
}

bool Handle::has_file_policy() const {
    return live_->current()->inspect(file_rule).has_value();
}

Format Handle::format() const {
    return live_->current()->header().format;
}

std::uint64_t Handle::lost_entries() const {
    return live_->current()->inspect(
        [](const Catalog& catalog) { return catalog.doubt().entries; });
}

Result<Place> Handle::resolve(std::string_view key, Position position) {
    SF_TRY(refresh());
    const KeyRange held = SF_TRY(range(key));
    if (position.kind() != Position::Kind::time) return place_of(position, held);
    const Place end{held.next, position.timestamp()};
    LogReader reader{live_, std::vector{std::string{key}}, {}};
    SF_TRY(reader.seek(position));
    const Result<std::optional<Record>> first = reader.next();
    if (first) return *first ? Place{(*first)->sequence} : end;
    // If the record at which `position` starts is lost, return the first lost sequence, so that a
    // reader which starts there reports the loss.
    if (!is_loss(first.error())) return tl::unexpected(first.error());
    return reader.loss().key.empty() ? end : Place{reader.loss().first};
}

Result<std::shared_ptr<TopicWatch>> Handle::watch() {
    return SF_TRY(live())->current()->changes()->watch();
}

Instant Handle::run_due_work() {
    if (!writer()) return Instant::max();
    const Instant next_pass = retention_->run_due_work();
    return std::min(next_pass, writer_->run_due_work());
}

const Commit& Access::commit(const Batch& batch) {
    static const Commit empty{Purpose::publish};
    return batch.commit_ ? *batch.commit_ : empty;
}

Reader Access::reader(std::unique_ptr<LogReader> reader) {
    return Reader{std::move(reader)};
}

}  // namespace streamfile::detail
