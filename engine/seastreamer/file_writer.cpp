#include "engine/seastreamer/file_writer.hpp"

#include "format/errors/try.hpp"
#include "format/seastreamer/envelope.hpp"

namespace streamfile::detail::sea {
namespace {

constexpr std::size_t flush_bytes = std::size_t{1} << 20;

}  // namespace

FileWriter::FileWriter(std::shared_ptr<File> file, std::string_view name, Timestamp created,
                       std::uint32_t interval_bytes)
    : file_(std::move(file)),
      interval_bytes_(interval_bytes),
      unwritten_(encode_header(name, created, interval_bytes)) {}

Result<void> FileWriter::add(const Record& record) {
    payload_.clear();
    append_enveloped(payload_, record, Carrier::file);
    const Crc crc = crc_of(payload_);
    const Label label{std::string{record.key}, 0, record.sequence,
                      milliseconds_of(record.timestamp)};
    message_.clear();
    append_message(message_, label, payload_, crc);

    Marker& marker = markers_.try_emplace(label.key, Marker{label}).first->second;
    marker.latest.sequence = label.sequence;
    marker.latest.time_ms = std::max(marker.latest.time_ms, label.time_ms);
    marker.running = update_running_crc(marker.running, crc);

    const auto place = [&] { return (written_bytes_ + unwritten_.size()) % interval_bytes_; };
    for (std::string_view rest = message_; !rest.empty();) {
        const std::string_view piece = rest.substr(0, interval_bytes_ - place());
        unwritten_ += piece;
        rest.remove_prefix(piece.size());
        if (place() == 0) add_beacon(rest.size());
        if (unwritten_.size() >= flush_bytes) SF_TRY(flush());
    }
    return {};
}

Result<void> FileWriter::add_end_mark(Timestamp time) {
    return add({internal_key, 0, time, {}, end_mark, {}, {}});
}

Result<void> FileWriter::finish() {
    SF_TRY(flush());
    return file_->sync();
}

void FileWriter::add_beacon(std::size_t left_bytes) {
    Beacon beacon{static_cast<std::uint32_t>(left_bytes), {}};
    const std::size_t count = std::min(markers_.size(), markers_per_beacon(interval_bytes_));
    for (auto next = markers_.upper_bound(last_marked_); beacon.markers.size() < count; ++next) {
        if (next == markers_.end()) next = markers_.begin();
        beacon.markers.push_back(next->second);
        last_marked_ = next->first;
    }
    append_beacon(unwritten_, beacon);
}

Result<void> FileWriter::flush() {
    SF_TRY(file_->write(Offset{written_bytes_}, unwritten_));
    written_bytes_ += unwritten_.size();
    unwritten_.clear();
    return {};
}

}  // namespace streamfile::detail::sea
