#include "engine/seastreamer/file_reader.hpp"

#include "engine/diagnostics/progress.hpp"
#include "engine/log/path_check.hpp"
#include "engine/threads/interruption.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/seastreamer/end_mark.hpp"
#include "format/text/name.hpp"

#include <map>

namespace streamfile::detail::sea {
namespace {

using Took = SplicedBytes::Took;

Result<std::string> read_bytes(File& file, std::uint64_t offset_bytes, std::size_t size_bytes) {
    std::string bytes(size_bytes, '\0');
    bytes.resize(SF_TRY(file.read(Offset{offset_bytes}, bytes, ReadFrom::anywhere)));
    return bytes;
}

}  // namespace

FileReader::FileReader(std::filesystem::path path, std::shared_ptr<File> file)
    : path_(std::move(path)), file_(std::move(file)) {}

Result<std::optional<FileReader>> FileReader::open(const std::filesystem::path& path, Disk& disk) {
    FileReader reader{path, SF_TRY(disk.open(path, {.read_only = true}))};
    if (SF_TRY(read_bytes(*reader.file_, 0, magic.size())) != magic) return std::nullopt;
    SF_TRY(reader.read_header());
    return reader;
}

Result<bool> FileReader::read_header() {
    const std::string header = SF_TRY(read_bytes(*file_, 0, header_bytes));
    torn_tail_bytes_ = header.size();
    if (header.size() < header_bytes) return false;
    const std::optional<std::uint32_t> interval_bytes = decode_header(header);
    if (!interval_bytes) {
        // The code `damaged` would tell the caller that it can skip the damage and read on. Nothing
        // can be read without the header, so the code is `foreign_file`.
        return fail(ErrorCode::foreign_file, "{} is a SeaStreamer file whose header is damaged",
                    path_.native());
    }
    bytes_.emplace(file_, *interval_bytes);
    return true;
}

Result<std::optional<Record>> FileReader::next() {
    at_end_ = false;
    while ((bytes_ || SF_TRY(read_header())) && SF_TRY(read_message())) {
        const Label& label = head_.label;
        has_end_mark_ = label.key == internal_key && payload_ == end_mark;
        if (is_reserved(label.key)) continue;
        Record record{label.key, label.sequence, *time_of(label.time_ms), {}, payload_, {}, {}};
        opener_.open(record);
        return record;
    }
    at_end_ = true;
    return std::nullopt;
}

Result<std::optional<Record>> FileReader::next(std::chrono::nanoseconds timeout) {
    if (!watch_) {
        watch_ = SF_TRY(file_->watch());
        watch_->watch_path(path_);
    }
    const Instant deadline = after(Instant::clock::now(), timeout);
    while (true) {
        // The path is checked before reading, so that all that was written before the file was
        // deleted or replaced is still returned.
        const PathState state = SF_TRY(file_->state_of(path_));
        const std::optional<Record> record = SF_TRY(next());
        if (record || at_end_of_stream()) return record;
        if (state == PathState::deleted || state == PathState::replaced) {
            return file_is_gone(path_, state);
        }
        if (Instant::clock::now() >= deadline) return record;
        SF_TRY(watch_->wait(deadline));
    }
}

Result<bool> FileReader::read_message() {
    SF_ASSERT(bytes_.has_value());
    torn_tail_bytes_ = 0;
    if (has_lost_framing_ && !SF_TRY(bytes_->find_message())) return false;
    has_lost_framing_ = false;

    const Took started = SF_TRY(bytes_->start_message());
    const std::uint64_t start_bytes = bytes_->offset_bytes();
    Found found = started == Took::all ? SF_TRY(find_at(start_bytes)) : Found{started};
    if (started == Took::all && !found.is_sound()) {
        bytes_->move_to(start_bytes);
        if (SF_TRY(bytes_->is_at_rest_of_end_mark())) {
            bytes_->move_to(start_bytes);
            return false;
        }
        // A writer that reopens the file appends over its end-of-stream mark. So the buffered bytes
        // may be left from an old mark, where the file now has a new message. Read the message
        // again from the file before treating it as damaged.
        SF_TRY(bytes_->start_message());
        found = SF_TRY(find_at(start_bytes));
    }
    if (found.is_sound()) return true;
    if (found.took == Took::cut_short) return stop_at(start_bytes);
    // A message ends with a CRC and a delimiter byte. If either is right, the message's size was
    // right too, so only this message is lost. If both are wrong, it is not known where the next
    // message starts.
    if (!found.has_its_crc && !found.is_delimited) return lose_from(start_bytes);
    return fail(ErrorCode::damaged, "{} is damaged: sequence {} of key {}, at byte {}, {}",
                path_.native(), head_.label.sequence, quoted(head_.label.key), start_bytes,
                found.has_its_crc ? "is malformed" : "fails its CRC");
}

Result<FileReader::Found> FileReader::find_at(std::uint64_t start_bytes) {
    const Result<Took> taken = take_message();
    if (!taken) bytes_->move_to(start_bytes);
    if (SF_TRY(taken) != Took::all) return Found{*taken};
    const std::string_view message = bytes_->message();
    const Foot foot = decode_foot(message.substr(message.size() - foot_bytes));
    payload_ = message.substr(head_bytes(message.front()), head_.payload_bytes);
    return Found{Took::all, foot.crc == crc_of(payload_), foot.is_delimited,
                 is_name(head_.label.key) && time_of(head_.label.time_ms)};
}

Result<Took> FileReader::take_message() {
    Took took = SF_TRY(bytes_->take(1));
    if (took == Took::all) took = SF_TRY(bytes_->take(head_bytes(bytes_->message().front())));
    if (took != Took::all) return took;
    head_ = decode_head(bytes_->message());
    const std::uint64_t size_bytes = bytes_->message().size() + head_.payload_bytes + foot_bytes;
    if (head_.payload_bytes > max_envelope_bytes || bytes_->expect(size_bytes) != Took::all) {
        return Took::misframed;
    }
    took = SF_TRY(bytes_->take(size_bytes));
    return took == Took::cut_short && !is_name(head_.label.key) ? Took::misframed : took;
}

Result<bool> FileReader::stop_at(std::uint64_t start_bytes) {
    const std::uint64_t size_bytes = to_bytes(SF_TRY(file_->size()).end);
    const std::string_view ending = ending_of_end_mark();
    // The message seems to run past the end of the file. But if the file ends in an end-of-stream
    // mark, its writer left no message unfinished. Then this is no torn tail, and the message's
    // size must be damaged.
    if (size_bytes == bytes_->offset_bytes() && size_bytes >= start_bytes + ending.size() &&
        SF_TRY(read_bytes(*file_, size_bytes - ending.size(), ending.size())) == ending) {
        return lose_from(start_bytes);
    }
    bytes_->move_to(start_bytes);
    torn_tail_bytes_ = excess(size_bytes, start_bytes);
    return false;
}

Result<bool> FileReader::lose_from(std::uint64_t start_bytes) {
    has_lost_framing_ = true;
    has_end_mark_ = false;
    has_lost_framing_ = !SF_TRY(bytes_->find_message());
    return fail(ErrorCode::damaged,
                "{} is damaged, or has a message past the limit of {} MiB: those from byte {} to "
                "{} are lost",
                path_.native(), limits::payload_bytes >> 20, start_bytes,
                has_lost_framing_ ? "the end" : fmt::format("byte {}", bytes_->offset_bytes()));
}

Result<std::vector<std::string>> FileReader::for_each(
    const std::function<Result<void>(const Record&)>& visit, const Progress& progress) {
    const std::uint64_t total_bytes = to_bytes(SF_TRY(size()).end);
    std::vector<std::string> damage;
    for (std::uint64_t reported_bytes = 0;;) {
        const Result<std::optional<Record>> record = next();
        if (!record && record.error().code == ErrorCode::damaged) {
            damage.push_back(record.error().message);
            continue;
        }
        if (!SF_TRY(record)) return damage;
        SF_TRY(check_interruption());
        SF_TRY(visit(**record));
        if (progress && bytes_->offset_bytes() >= reported_bytes + progress_step_bytes) {
            reported_bytes = bytes_->offset_bytes();
            progress(reported_bytes, std::max(total_bytes, reported_bytes));
        }
    }
}

Result<FileInfo> describe(FileReader& reader, const Progress& progress) {
    std::map<std::string, KeyInfo, std::less<>> keys;
    const auto count = [&](const Record& record) {
        auto found = keys.find(record.key);
        if (found == keys.end()) {
            const std::string key{record.key};
            found = keys.emplace(key, KeyInfo{key, record.sequence, 0, 0, 0, {}}).first;
        }
        KeyInfo& key = found->second;
        key.first = std::min(key.first, record.sequence);
        key.last = std::max(key.last, record.sequence);
        key.latest = std::max(key.latest, record.timestamp);
        ++key.records;
        key.stored_bytes += reader.stored_bytes();
        return Result<void>{};
    };
    FileInfo file;
    file.kind = FileKind::seastreamer;
    file.format = version;
    file.damage = SF_TRY(reader.for_each(count, progress));
    const FileSize size = SF_TRY(reader.size());
    file.size_bytes = to_bytes(size.end);
    file.disk_bytes = size.disk_bytes;
    file.torn_tail_bytes = reader.torn_tail_bytes();
    file.written_bytes = excess(file.size_bytes, file.torn_tail_bytes);
    file.key_count = keys.size();
    for (auto& [name, key] : keys) {
        file.records += key.records;
        file.stored_bytes += key.stored_bytes;
        file.keys.push_back(std::move(key));
    }
    return file;
}

}  // namespace streamfile::detail::sea
