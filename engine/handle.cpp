#include "engine/handle.hpp"

#include "engine/io/process_bound.hpp"
#include "engine/read/log_reader.hpp"
#include "engine/upkeep/janitor.hpp"
#include "format/try.hpp"

namespace streamfile::detail {

Result<Store> Handle::open(const std::filesystem::path& path, const StoreOptions& options,
                           const Environment& environment) {
    return Access::store(
        std::make_shared<Handle>(SF_TRY(LiveLog::open(path, options, environment))));
}

Handle::Handle(std::shared_ptr<LiveLog> live) : live_(std::move(live)) {
    if (options().read_only) return;
    writer_ = make_process_bound<Writer>(live_);
    janitor_ = make_process_bound<Janitor>(*live_, *writer_);
    janitor_->nudge();
}

Handle::~Handle() {
    // Tickets may keep the writer alive for longer.
    static_cast<void>(close());
}

Result<void> Handle::drain() {
    SF_TRY(writer())->drain();
    return {};
}

Result<void> Handle::close() {
    if (options().read_only) return {};
    SF_TRY(janitor())->close();
    return writer_->close();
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

Result<Janitor*> Handle::janitor() const {
    SF_TRY(writer());
    return janitor_.get();
}

template <class Attempt>
auto Handle::write(const Attempt& attempt) -> decltype(attempt(std::declval<Writer&>())) {
    Writer& own = *SF_TRY(writer());
    for (std::optional<std::uint64_t> freed;;) {
        auto result = attempt(own);
        if (result) janitor_->note_commit();
        if (result || result.error().code != ErrorCode::no_space) return result;
        const std::optional<std::uint64_t> freed_now = SF_TRY(janitor_->make_room());
        if (std::exchange(freed, freed_now) == freed_now) return result;
    }
}

Result<void> Handle::commit(const CommitView& commit, Durability durability,
                            std::span<Sequence> sequences) {
    return write([&](Writer& own) { return own.commit(commit, durability, sequences); });
}

Result<Committed> Handle::commit(const Commit& commit, Durability durability) {
    const CommitView view = SF_TRY(commit.view());
    Committed committed{std::vector<Sequence>(view.records.size())};
    SF_TRY(this->commit(view, durability, committed.sequences));
    return committed;
}

Result<Ticket> Handle::submit(const Commit& commit, Durability durability) {
    const CommitView view = SF_TRY(commit.view());
    return write([&](Writer& own) { return own.submit(view, durability); });
}

bool Handle::has_failed_sync() const {
    return live_->check_process() && !live_->current()->check_no_failed_sync();
}

Result<void> Handle::refresh() {
    SF_TRY(SF_TRY(live())->refresh());
    return {};
}

KeyRange Handle::range(std::string_view key) const {
    return live_->current()->inspect([&](const Catalog& catalog) {
        const KeyState* state = catalog.find(key);
        return state == nullptr ? KeyRange{} : KeyRange{state->row.floor, state->row.next};
    });
}

std::optional<std::string> Handle::entry(std::string_view name) const {
    return live_->current()->inspect(
        [&](const Catalog& catalog) { return std::optional<std::string>{catalog.entry(name)}; });
}

void Handle::for_each_entry(
    std::string_view prefix,
    const std::function<void(std::string_view name, std::string_view value)>& visit) const {
    live_->current()->inspect([&](const Catalog& catalog) {
        for (const auto& [name, value] : catalog.entries(prefix)) visit(name, value);
    });
}

std::uint64_t Handle::lost_entries() const {
    return live_->current()->inspect(
        [](const Catalog& catalog) { return catalog.doubt().entries; });
}

Result<Sequence> Handle::resolve(std::string_view key, Position position) {
    SF_TRY(refresh());
    if (position.kind() != Position::Kind::time) {
        return live_->current()->inspect(
            [&](const Catalog& catalog) { return place_of(position, catalog.find(key)).next; });
    }
    const Sequence end = range(key).next;
    LogReader reader{live_, std::vector{std::string{key}}, {}};
    SF_TRY(reader.seek(position));
    const Result<std::optional<Record>> first = reader.next();
    if (first) return *first ? (*first)->sequence : end;
    // Whoever reads from there is told of the loss.
    if (!is_loss(first.error())) return tl::unexpected(first.error());
    return reader.loss().key.empty() ? end : reader.loss().first;
}

Result<std::shared_ptr<Watch>> Handle::watch() {
    return SF_TRY(live())->current()->changes()->watch();
}

Instant Handle::tend() {
    if (!writer()) return Instant::max();
    const Instant next_pass = janitor_->tend();
    return std::min(next_pass, writer_->tend());
}

const Commit& Access::commit(const Batch& batch) {
    static const Commit empty;
    return batch.commit_ ? *batch.commit_ : empty;
}

Reader Access::reader(std::unique_ptr<LogReader> reader) {
    return Reader{std::move(reader)};
}

}  // namespace streamfile::detail
