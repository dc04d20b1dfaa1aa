#pragma once

#include "engine/io/disk.hpp"
#include "format/seastreamer/seastreamer.hpp"

#include <map>

namespace streamfile::detail::sea {

/// Fills an empty file with SeaStreamer messages on shard 0, and with a beacon at each interval.
/// Its memory use grows with the number of keys and the largest message. Only one thread may use it
/// at a time.
class FileWriter {
public:
    FileWriter(std::shared_ptr<File> file, std::string_view name, Timestamp created,
               std::uint32_t interval_bytes = default_interval_bytes);

    Result<void> add(const Record& record);
    Result<void> add_end_mark(Timestamp time);
    [[nodiscard]] std::size_t keys() const { return markers_.size(); }
    /// Writes and syncs all that was added.
    Result<void> finish();

private:
    /// `left_bytes` is how much of the current message follows the beacon.
    void add_beacon(std::size_t left_bytes);
    Result<void> flush();

    std::shared_ptr<File> file_;
    std::uint32_t interval_bytes_;
    std::uint64_t written_bytes_ = 0;
    std::string unwritten_;
    std::string payload_;
    std::string message_;
    std::map<std::string, Marker, std::less<>> markers_;
    /// A beacon holds one `Marker` for each key, but may not have room for all keys, so the keys
    /// take turns. This is the key of the last marker that was written. The next beacon starts with
    /// the key after it.
    std::string last_marked_;
};

}  // namespace streamfile::detail::sea
