#include "engine/handle.hpp"

#include "engine/io/process_bound.hpp"
#include "engine/read/log_reader.hpp"
#include "engine/write/writer.hpp"
#include "format/try.hpp"

namespace streamfile::detail {

Result<Store> Handle::open(const std::filesystem::path& path, const Options& options,
                           const Environment& environment) {
    return Access::store(
        std::make_shared<Handle>(SF_TRY(Log::open(path, options, environment)), options));
}

Handle::Handle(std::shared_ptr<Log> log, const Options& options)
    : options_(options),
      log_(std::move(log)),
      writer_(options.read_only ? nullptr : make_process_bound<Writer>(log_, options)) {}

Handle::~Handle() {
    // Tickets may keep the writer alive for longer.
    if (writer_ && log_->check_process()) static_cast<void>(writer_->close());
}

const std::filesystem::path& Handle::path() const {
    return log_->path();
}

const FileHeader& Handle::header() const {
    return log_->header();
}

Result<std::shared_ptr<Log>> Handle::log() const {
    SF_TRY(log_->check_process());
    return log_;
}

Result<Writer*> Handle::writer() const {
    SF_TRY(log_->check_process());
    if (!writer_) return fail(ErrorCode::read_only, "{} is open read-only", path().native());
    return writer_.get();
}

Result<Committed> Handle::commit(const Commit& commit, Durability durability) {
    const CommitView view = SF_TRY(commit.view());
    Committed committed{std::vector<Sequence>(view.records.size())};
    SF_TRY(SF_TRY(writer())->commit(view, durability, committed.sequences));
    return committed;
}

Result<Ticket> Handle::submit(const Commit& commit, Durability durability) {
    const CommitView view = SF_TRY(commit.view());
    return SF_TRY(writer())->submit(view, durability);
}

Result<void> Handle::refresh() {
    return SF_TRY(log())->catch_up();
}

KeyRange Handle::range(std::string_view key) const {
    return log_->inspect([&](const Catalog& catalog) {
        const KeyState* state = catalog.find(key);
        return state == nullptr ? KeyRange{} : KeyRange{state->row.floor, state->row.next};
    });
}

std::optional<std::string> Handle::entry(std::string_view name) const {
    return log_->inspect(
        [&](const Catalog& catalog) { return std::optional<std::string>{catalog.entry(name)}; });
}

void Handle::for_each_entry(
    std::string_view prefix,
    const std::function<void(std::string_view name, std::string_view value)>& visit) const {
    log_->inspect([&](const Catalog& catalog) {
        for (auto entry = catalog.entries().lower_bound(prefix);
             entry != catalog.entries().end() && entry->first.starts_with(prefix); ++entry) {
            visit(entry->first, entry->second);
        }
    });
}

std::uint64_t Handle::lost_entries() const {
    return log_->inspect([](const Catalog& catalog) { return catalog.doubt().entries; });
}

Result<Sequence> Handle::resolve(std::string_view key, Position position) {
    SF_TRY(refresh());
    if (position.kind() != Position::Kind::time) {
        return log_->inspect(
            [&](const Catalog& catalog) { return place_of(position, catalog.find(key)).next; });
    }
    const Sequence end = range(key).next;
    LogReader reader{log_, std::vector{std::string{key}}, {}};
    SF_TRY(reader.seek(position));
    const Result<std::optional<Record>> first = reader.next();
    if (first) return *first ? (*first)->sequence : end;
    // Whoever reads from there is told of the loss.
    if (first.error().code != ErrorCode::damaged) return tl::unexpected(first.error());
    return reader.loss().key.empty() ? end : reader.loss().first;
}

Result<std::shared_ptr<Watch>> Handle::watch() {
    return SF_TRY(log())->changes().watch();
}

Instant Handle::tend() {
    const Result<Writer*> own = writer();
    return own ? (*own)->tend() : Instant::max();
}

const Commit& Access::commit(const Batch& batch) {
    static const Commit empty;
    return batch.commit_ ? *batch.commit_ : empty;
}

Reader Access::reader(std::unique_ptr<LogReader> reader) {
    return Reader{std::move(reader)};
}

}  // namespace streamfile::detail
