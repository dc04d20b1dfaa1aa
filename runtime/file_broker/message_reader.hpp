#pragma once

#include "runtime/file_broker/ownership.hpp"
#include "runtime/persistence/pattern_search.hpp"

namespace streamfile::detail {

/// Reads the unsettled messages of a stored subscription in one stretch of a key. It passes over
/// what is lost or not meant for the subscription, and works out each message's attempt. One thread
/// at a time.
class MessageReader {
public:
    /// Both must outlive the reader, which may be used only once `owner` has its ledger.
    MessageReader(SharedFile& file, Ownership& owner);

    void start(std::string_view key, Ledger::Stretch stretch);
    /// Makes the stretch be read from the block that the walk is at, as far as that is possible.
    /// That saves a search of the key's index.
    void use_block(BlockWalk& walk);
    /// The record's views last until the next call.
    Source::Reading next(Delivery& delivery);
    /// Reads the original of a retry for whose copy there was no room.
    Source::Reading read_again(RetrySchedule::Due due, Delivery& delivery);

    [[nodiscard]] Sequence cursor() const { return stretch_.first; }
    [[nodiscard]] Sequence end() const { return stretch_.end; }
    void skip_to(Sequence sequence) { stretch_.first = sequence; }
    /// Frees the buffers.
    void rest();

private:
    /// Reads the record at the cursor from the decoder, if that has it.
    bool next_of_block(Record& record);
    /// Returns whether reading may go on.
    bool note_failure(const Error& error);
    /// Returns whether `delivery.record` is to be delivered to this subscription, and fills in the
    /// rest of the delivery. `attempts` is how often a waiting retry has been delivered.
    bool describe(Delivery& delivery, std::optional<std::uint32_t> attempts = {});
    /// The rest of `describe`, for a record that is a copy or that the ledger may know of.
    bool describe_past(Delivery& delivery, std::optional<std::uint32_t> attempts, bool has_history);

    SharedFile& file_;
    Ownership& owner_;
    /// In format 1 a position is stored as a whole, and parking could make it grow without bound.
    bool can_park_;
    std::string key_;
    /// Its `first` is the cursor.
    Ledger::Stretch stretch_;
    KeyReader reader_;
    BlockDecoder decoder_;
    /// What the last delivery's record may point into.
    std::optional<OwnedRecord> kept_;
    Headers headers_;
};

}  // namespace streamfile::detail
