#pragma once

#include "runtime/file_broker/ownership/ownership.hpp"
#include "runtime/persistence/key_reader.hpp"
#include "runtime/persistence/pattern_search.hpp"

namespace streamfile::detail {

/// Reads the unsettled messages of a stored subscription in one stretch of a key. It passes over
/// what is lost or not meant for the subscription, makes delayed messages wait, and works out each
/// message's attempt. One thread at a time.
class MessageReader {
public:
    /// The sequences of a key that are to be read.
    struct Stretch {
        Sequence first = 0;
        Sequence end = 0;
        /// From here on, nothing but the record itself decides how it is delivered.
        Sequence plain_from = 0;
    };
    /// Works out `Stretch::plain_from`.
    static Sequence plain_from(const SubscriptionEdit::Key& key, Sequence suspect_until);
    /// The value of `Delivery::tag` for a message that has a wait. It is 0 for any other.
    static constexpr std::uint64_t has_waited = 1;

    /// Both must outlive the reader, which may be used only once `owner` has its ledger.
    MessageReader(SharedFile& file, Ownership& owner);

    void start(std::string_view key, Stretch stretch);
    /// Makes the reader pass over the messages that commits after this serial have woken, because
    /// another reader gets those.
    void leave_woken_after(std::uint64_t serial) { last_woken_by_ = serial; }
    /// Makes the stretch be read from the block that the walk is at, as far as that is possible.
    /// That saves a search of the key's index.
    void use_block(BlockWalk& walk);
    /// The record's views last until the next call.
    Source::Reading next(Delivery& delivery);

    [[nodiscard]] Sequence cursor() const { return stretch_.first; }
    [[nodiscard]] Sequence end() const { return stretch_.end; }
    void skip_to(Sequence sequence) { stretch_.first = sequence; }
    /// Frees the buffers.
    void rest();

private:
    /// What the subscription's state says of a message.
    struct History {
        /// Whether it is settled by now, or is left to another reader.
        bool is_passed = false;
        /// Whether it lies before the start time, or was settled before a seek.
        bool is_early = false;
        bool is_spent = false;
        /// Whether it may have been with a handler when the last owner died.
        bool is_in_window = false;
        /// Set for a suspect that the file knows of.
        std::optional<std::uint32_t> charges = {};
        /// Set if it has waited, or waits in its lane until `due`.
        std::optional<std::uint32_t> attempts = {};
        Instant due = {};
    };
    /// What is to be done with a record.
    enum class Verdict : std::uint8_t { deliver, pass, stop };

    /// Reads the record at the cursor, or returns `pass` if the cursor has moved on instead.
    Verdict read(Record& record);
    /// Reads the record at the cursor from the decoder, if that has it.
    bool next_of_block(Record& record);
    /// Does `read` after the key's reader has failed.
    Verdict read_after_failure(const Error& error, Record& record);
    /// Moves the cursor past settled messages. Returns false after a failure.
    bool skip_settled();
    /// Fills in the delivery apart from its record. A message that is not to be delivered now is
    /// noted in the ledger.
    Verdict describe(Delivery& delivery);
    /// The rest of `describe`, for a record that has an extension or may have a history.
    Verdict describe_past(Delivery& delivery, bool has_history);
    Result<History> look_up(SubscriptionEdit& edit, const Record& record);
    /// Whether the record lies before the key's start time. One that reaches it clears it.
    Result<bool> is_early(SubscriptionEdit& edit, const KeyPosition& position,
                          const Record& record);
    /// Makes the message wait if it is delayed, and returns whether it is.
    bool delay(const Record& record);
    Verdict stop_with(const Error& error);

    SharedFile& file_;
    Ownership& owner_;
    /// Set for a shared subscription. All messages of a stretch are then claimed and unsettled.
    UnreadClaim* const claim_;
    /// In format 1 a position is stored as a whole, and parking could make it grow without bound.
    const bool can_park_;
    std::uint64_t last_woken_by_ = UINT64_MAX;
    std::string key_;
    /// Its `first` is the cursor.
    Stretch stretch_;
    KeyReader reader_;
    BlockDecoder decoder_;
    /// What the last delivery's record may point into.
    std::unique_ptr<OwnedRecord> aside_;
    Headers headers_;
};

}  // namespace streamfile::detail
