#pragma once

#include <streamfile/inspect.hpp>

#include "engine/seastreamer/spliced_bytes.hpp"
#include "format/seastreamer/envelope.hpp"

namespace streamfile::detail::sea {

/// Reads a SeaStreamer file's messages from start to end, as records. It skips the messages under
/// the format's internal keys. It keeps each message's sequence, checks its CRC, and unpacks its
/// headers if the payload is an envelope. Its memory use grows with the largest message. Only one
/// thread may use it at a time.
class FileReader {
public:
    /// Returns nothing if the file does not start with SeaStreamer's magic bytes.
    static Result<std::optional<FileReader>> open(const std::filesystem::path& path,
                                                  Disk& disk = *system_disk());

    /// These return the next record, or nothing at the end of the file. The second waits up to
    /// `timeout` for a writer to add one. After a `damaged` error, the next call goes on after the
    /// damage.
    Result<std::optional<Record>> next();
    Result<std::optional<Record>> next(std::chrono::nanoseconds timeout);

    /// Visits all remaining records, and returns a sentence for each fault that it met.
    Result<std::vector<std::string>> for_each(
        const std::function<Result<void>(const Record&)>& visit, const Progress& progress);

    // These describe the record that `next` returned last.
    [[nodiscard]] std::uint64_t shard() const { return head_.label.shard; }
    [[nodiscard]] std::uint64_t stored_bytes() const { return bytes_->message().size(); }

    /// Whether `next` returned nothing, and the last message was the end-of-stream mark.
    [[nodiscard]] bool at_end_of_stream() const { return at_end_ && has_end_mark_; }
    /// The size of the unfinished message at the end of the file. Valid once `next` has returned
    /// nothing.
    [[nodiscard]] std::uint64_t torn_tail_bytes() const { return torn_tail_bytes_; }
    [[nodiscard]] Result<FileSize> size() const { return file_->size(); }

private:
    /// The result of trying to read one message. The three flags are false unless `took` is `all`.
    struct Found {
        SplicedBytes::Took took = SplicedBytes::Took::all;
        bool has_its_crc = false;
        bool is_delimited = false;
        bool has_valid_label = false;

        [[nodiscard]] bool is_sound() const {
            return has_its_crc && is_delimited && has_valid_label;
        }
    };

    FileReader(std::filesystem::path path, std::shared_ptr<File> file);

    /// Returns false if the file is still shorter than its header.
    Result<bool> read_header();
    /// Reads the next message into `head_` and `payload_`. Returns false at the end of the file.
    Result<bool> read_message();
    Result<Found> find_at(std::uint64_t start_bytes);
    Result<SplicedBytes::Took> take_message();
    /// Deals with a message that the file's end cuts short. Returns false if it is a torn tail, and
    /// fails if it is damage.
    Result<bool> stop_at(std::uint64_t start_bytes);
    /// Skips to the next message that a beacon points to, and fails with `damaged` for the bytes in
    /// between.
    Result<bool> lose_from(std::uint64_t start_bytes);

    std::filesystem::path path_;
    std::shared_ptr<File> file_;
    std::unique_ptr<Watch> watch_;
    /// Empty until the file's header has been read in full.
    std::optional<SplicedBytes> bytes_;
    /// Set when damage makes it impossible to tell where the next message starts. It is cleared
    /// once a beacon has led to the start of a message.
    bool has_lost_framing_ = false;

    MessageHead head_;
    std::string_view payload_;
    EnvelopeOpener opener_;
    bool at_end_ = false;
    bool has_end_mark_ = false;
    std::uint64_t torn_tail_bytes_ = 0;
};

/// Reads the whole file to describe it. The result's `id` is empty, since the format has none.
Result<FileInfo> describe(FileReader& reader, const Progress& progress);

}  // namespace streamfile::detail::sea
