#include <streamfile/store.hpp>

#include "engine/read/log_reader.hpp"
#include "engine/store/handle.hpp"
#include "engine/write/writer.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

namespace streamfile {
namespace {

using detail::Access;

Result<Reader> open_reader(const detail::Handle& handle, const detail::KeySelection& keys,
                           Position from, const ReadOptions& options) {
    auto reader = std::make_unique<detail::LogReader>(SF_TRY(handle.live()), keys, options);
    SF_TRY(reader->seek(from));
    return Access::reader(std::move(reader));
}

}  // namespace

Result<Committed> Ticket::wait() const {
    if (!writer_) return detail::fail(ErrorCode::invalid_argument, "the ticket was moved from");
    if (frame_) SF_TRY(writer_->wait(*frame_, durability_));
    return committed_;
}

bool Ticket::ready() const {
    return !frame_ || writer_->is_ready(*frame_, durability_);
}

Store::Store(std::shared_ptr<detail::Handle> handle) : handle_(std::move(handle)) {}

Result<Store> Store::open(const std::filesystem::path& path, const StoreOptions& options) {
    return detail::Handle::open(path, options, {});
}

Result<Appended> Store::append(std::string_view key, std::string_view payload,
                               const Headers& headers) {
    return append(NewRecord{.key = key, .payload = payload, .headers = headers});
}

Result<Appended> Store::append(const NewRecord& record, std::optional<Durability> durability) {
    SF_TRY(check_record(record));
    return handle_->append(record, durability.value_or(handle_->options().durability));
}

Result<Committed> Store::commit(const Batch& batch, std::optional<Durability> durability) {
    return handle_->commit(Access::commit(batch),
                           durability.value_or(handle_->options().durability));
}

Result<Ticket> Store::submit(const Batch& batch, std::optional<Durability> durability) {
    return handle_->submit(Access::commit(batch),
                           durability.value_or(handle_->options().durability));
}

Result<void> Store::flush() {
    if (handle_->options().read_only) return {};
    return SF_TRY(handle_->writer())->flush();
}

Result<void> Store::mark_end_of_stream() {
    detail::Commit mark{detail::Purpose::metadata};
    mark.set(detail::end_of_stream_name, {});
    SF_TRY(handle_->commit(mark, handle_->options().durability));
    return {};
}

Result<Reader> Store::read(std::string_view key, Position from, const ReadOptions& options) const {
    return read_keys({std::string{key}}, from, options);
}

Result<Reader> Store::read_keys(const std::vector<std::string>& keys, Position from,
                                const ReadOptions& options) const {
    for (const std::string& key : keys) SF_TRY(detail::check_name("key", key));
    return open_reader(*handle_, keys, from, options);
}

Result<Reader> Store::read_all(Position from, const ReadOptions& options) const {
    return open_reader(*handle_, detail::Pattern{}, from, options);
}

Result<Reader> Store::read_matching(std::string_view pattern, Position from,
                                    const ReadOptions& options) const {
    const detail::Pattern parsed = SF_TRY(detail::Pattern::parse(pattern));
    return parsed.is_key() ? read(pattern, from, options)
                           : open_reader(*handle_, parsed, from, options);
}

Result<void> Store::set(std::string_view name, std::string_view value) {
    Batch batch;
    batch.set(name, value);
    SF_TRY(commit(batch));
    return {};
}

Result<void> Store::erase(std::string_view name) {
    Batch batch;
    batch.erase(name);
    SF_TRY(commit(batch));
    return {};
}

Result<void> Store::close() {
    return handle_->close();
}

Result<void> Store::health() const {
    return handle_->health();
}

IoPath Store::io_path() const {
    const auto live = handle_->live();
    return live && (*live)->current()->file().queue() ? IoPath::io_uring : IoPath::plain;
}

}  // namespace streamfile
