#include <streamfile/convert.hpp>

#include "engine/copy/copier.hpp"
#include "engine/seastreamer/file_reader.hpp"
#include "engine/seastreamer/file_writer.hpp"
#include "engine/store/handle.hpp"
#include "engine/threads/interruption.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

#include <unordered_map>

namespace streamfile {
namespace {

using namespace detail;
namespace fs = std::filesystem;

constexpr std::size_t commit_bytes = std::size_t{1} << 20;
constexpr std::uint64_t progress_step_records = 4096;

/// Appends a SeaStreamer file's records to a store, and counts what the conversion has to change.
class Importer {
public:
    Importer(Store store, Converted& converted) : store_(std::move(store)), converted_(converted) {}

    Result<void> add(const Record& record, std::uint64_t shard) {
        const NewRecord added{record.key, record.payload, record.headers, record.partition_key,
                              record.timestamp};
        if (const Result<void> checked = check_record(added); !checked) {
            return fail(checked.error().code, "sequence {} of key {} cannot be stored: {}",
                        record.sequence, quoted(record.key), checked.error().message);
        }
        Stream& stream = streams_.try_emplace(std::string{record.key}, Stream{shard}).first->second;
        if (++stream.last != record.sequence) ++converted_.renumbered_records;
        if (shard != stream.shard && !std::exchange(stream.is_merged, true)) {
            ++converted_.merged_keys;
        }
        ++converted_.records;
        batch_.add(added);
        return batch_.size_bytes() >= commit_bytes ? submit() : Result<void>{};
    }

    Result<void> finish(bool marks_end) {
        converted_.keys = streams_.size();
        if (!batch_.empty()) SF_TRY(submit());
        if (marks_end) SF_TRY(store_.mark_end_of_stream());
        return store_.close();
    }

private:
    struct Stream {
        std::uint64_t shard = 0;
        Sequence last = 0;
        bool is_merged = false;
    };

    /// Submits the batch without waiting. If the commit fails, a later `submit` or `close` reports
    /// it.
    Result<void> submit() {
        SF_TRY(store_.submit(batch_));
        batch_.clear();
        return {};
    }

    Store store_;
    Converted& converted_;
    Batch batch_;
    std::unordered_map<std::string, Stream> streams_;
};

Result<Converted> to_streamfile(sea::FileReader& reader, File& empty, const fs::path& temporary,
                                Disk& disk, const Progress& progress) {
    SF_TRY(empty.write(Offset{0}, encode_preamble(SF_TRY(new_header(disk)))));
    SF_TRY(empty.sync());
    Converted converted;
    Importer importer{
        SF_TRY(Store::open(temporary, {.must_exist = true, .durability = Durability::written})),
        converted};
    converted.damage = SF_TRY(reader.for_each(
        [&](const Record& record) { return importer.add(record, reader.shard()); }, progress));
    SF_TRY(importer.finish(reader.at_end_of_stream()));
    converted.torn_tail_bytes = reader.torn_tail_bytes();
    return converted;
}

Result<bool> has_state(const Store& store) {
    bool has_any = false;
    for (const Space space : {Space::pin, Space::pattern, Space::policy, Space::value}) {
        SF_TRY(Access::handle(store).for_each_entry(
            entry_name(space), [&](std::string_view, std::string_view) { has_any = true; }));
    }
    return has_any;
}

Result<Converted> to_seastreamer(const Store& store, sea::FileWriter writer, Timestamp now,
                                 const Progress& progress) {
    const FileInfo file = SF_TRY(summary(store));
    Converted converted{.left_state = SF_TRY(has_state(store)),
                        .torn_tail_bytes = file.torn_tail_bytes,
                        .damage = file.damage};
    std::uint64_t total_records = file.records;

    Reader reader = SF_TRY(store.read_all());
    while (true) {
        const Result<std::optional<Record>> next = reader.next();
        if (!next && next.error().code == ErrorCode::freed) continue;
        if (!next && next.error().code == ErrorCode::damaged) {
            converted.damage.push_back(next.error().message);
            continue;
        }
        const std::optional<Record> record = SF_TRY(next);
        if (!record) break;
        if (sea::is_reserved(record->key)) {
            return fail(ErrorCode::invalid_argument,
                        "SeaStreamer keeps the key {} for itself, and would hide its records",
                        record->key);
        }
        SF_TRY(check_interruption());
        SF_TRY(writer.add(*record));
        converted.left_state |= deliver_at(*record).has_value();
        if (sea::time_of(sea::milliseconds_of(record->timestamp)) != record->timestamp) {
            ++converted.rounded_times;
        }
        if (++converted.records % progress_step_records == 0 && progress) {
            total_records = std::max(total_records, converted.records);
            progress(file.written_bytes / total_records * converted.records, file.written_bytes);
        }
    }
    converted.keys = writer.keys();
    if (reader.at_end_of_stream()) SF_TRY(writer.add_end_mark(now));
    SF_TRY(writer.finish());
    return converted;
}

/// Whether `path` still leads to `file`, the temporary file of this conversion. Another conversion
/// or copy to the same destination may have replaced it. The two files are compared by their first
/// bytes, which hold a stream file's random id, or a SeaStreamer file's time of creation.
bool is_named(File& file, const fs::path& path, Disk& disk) {
    const auto start_of = [](File& one) -> Result<std::string> {
        std::string bytes(sea::header_bytes, '\0');
        SF_TRY(one.read(Offset{0}, bytes, ReadFrom::anywhere));
        return bytes;
    };
    const auto named = disk.open(path, {.read_only = true});
    return named && start_of(**named).value_or("") == start_of(file).value_or("unreadable");
}

}  // namespace

Result<Converted> convert(const fs::path& original, const fs::path& copy, FileKind to,
                          const Progress& progress) {
    const Environment environment;
    Disk& disk = *environment.disk;
    std::optional<sea::FileReader> reader = SF_TRY(sea::FileReader::open(original, disk));
    std::optional<Store> store;
    if (!reader) store = SF_TRY(Store::open(original, {.read_only = true}));
    if (to == (reader ? FileKind::seastreamer : FileKind::streamfile)) {
        return fail(ErrorCode::invalid_argument, "{} is a {} file already", original.native(),
                    reader ? "SeaStreamer" : "stream");
    }
    SF_TRY(check_copy_path(disk, copy, SF_TRY(disk.locate(original))));

    const fs::path temporary = temporary_path(copy);
    SF_TRY(disk.remove(temporary));
    const std::shared_ptr<File> file =
        SF_TRY(disk.create_copy(temporary, original, CopyRole::separate));
    const Timestamp now = environment.clock->wall();
    const auto write = [&]() -> Result<Converted> {
        Converted converted = SF_TRY(
            reader ? to_streamfile(*reader, *file, temporary, disk, progress)
                   : to_seastreamer(*store, {file, copy.filename().native(), now}, now, progress));
        if (!is_named(*file, temporary, disk)) {
            return fail(ErrorCode::conflict, "someone else has taken {} away", temporary.native());
        }
        SF_TRY(disk.rename(temporary, copy, CopyRole::separate));
        SF_TRY(disk.sync_directory_of(copy));
        return converted;
    };
    Result<Converted> converted = write();
    // A failure to remove the temporary file is ignored, because the next copy to the same path
    // removes it.
    if (!converted && is_named(*file, temporary, disk)) static_cast<void>(disk.remove(temporary));
    return converted;
}

}  // namespace streamfile
