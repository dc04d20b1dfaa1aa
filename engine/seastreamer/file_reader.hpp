#pragma once

#include <streamfile/inspect.hpp>

#include "engine/seastreamer/spliced_bytes.hpp"
#include "format/seastreamer/envelope.hpp"

namespace streamfile::detail::sea {

/// Reads the user data of a SeaStreamer file from start to end, with its own sequences, envelopes
/// opened and CRCs checked. Its memory follows the largest message. One thread at a time.
class FileReader {
public:
    /// Nothing if the file lacks SeaStreamer's magic.
    static Result<std::optional<FileReader>> open(const std::filesystem::path& path,
                                                  Disk& disk = *system_disk());

    /// As `Reader::next`: after `damaged` it goes on behind the damage.
    Result<std::optional<Record>> next();
    Result<std::optional<Record>> next(std::chrono::nanoseconds timeout);

    /// Visits all that is left, and gives a sentence for each fault on the way.
    Result<std::vector<std::string>> for_each(
        const std::function<Result<void>(const Record&)>& visit, const Progress& progress);

    // Of the last record.
    [[nodiscard]] std::uint64_t shard() const { return head_.label.shard; }
    [[nodiscard]] std::uint64_t stored_bytes() const { return bytes_->message().size(); }

    /// Whether `next` gave nothing, and the last message was the end mark.
    [[nodiscard]] bool at_end_of_stream() const { return at_end_ && has_end_mark_; }
    /// Once `next` has given nothing: what is there of an unfinished message.
    [[nodiscard]] std::uint64_t torn_tail_bytes() const { return torn_tail_bytes_; }
    [[nodiscard]] Result<FileSize> size() const { return file_->size(); }

private:
    /// What lies where a message should. The checks are false unless all of it was taken.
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

    Result<bool> read_header();
    /// False at the end of the file.
    Result<bool> read_message();
    Result<Found> find_at(std::uint64_t start_bytes);
    Result<SplicedBytes::Took> take_message();
    Result<bool> stop_at(std::uint64_t start_bytes);
    Result<bool> lose_from(std::uint64_t start_bytes);

    std::filesystem::path path_;
    std::shared_ptr<File> file_;
    std::unique_ptr<Watch> watch_;
    /// Nothing while the file ends inside its header.
    std::optional<SplicedBytes> bytes_;
    /// Damage has hidden where the next message starts.
    bool has_lost_framing_ = false;

    MessageHead head_;
    std::string_view payload_;
    EnvelopeOpener opener_;
    bool at_end_ = false;
    bool has_end_mark_ = false;
    std::uint64_t torn_tail_bytes_ = 0;
};

/// Reads the whole file to describe it. Its id is empty.
Result<FileInfo> describe(FileReader& reader, const Progress& progress);

}  // namespace streamfile::detail::sea
