#include "runtime/persistence/key_reader.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

void KeyReader::set_key(std::string_view key) {
    if (key == key_) return;
    reader_.reset();
    key_ = key;
}

Sequence KeyReader::after_loss() const {
    const Loss lost = loss();
    return lost.key.empty() ? next_ : std::max(next_, lost.last + 1);
}

Result<std::optional<Record>> KeyReader::move_and_read(Sequence sequence) {
    if (!reader_ || sequence < next_ || sequence - next_ > max_skipped_records) {
        reader_.reset();
        reader_ = SF_TRY(store_.read(key_, Position::sequence(sequence), {visibility_}));
        next_ = sequence;
    }
    while (true) {
        Result<std::optional<Record>> record = reader_->next();
        if (!record) {
            const Sequence before = std::exchange(next_, after_loss());
            if (is_loss(record.error()) && before < next_ && next_ <= sequence) continue;
        } else if (*record) {
            next_ = (*record)->sequence + 1;
            if (next_ <= sequence) continue;
        }
        return record;
    }
}

Result<Record> KeyReader::read(std::string_view key, Sequence sequence) {
    set_key(key);
    const std::optional<Record> record = SF_TRY(next(sequence));
    if (record && record->sequence == sequence) return *record;
    return fail(ErrorCode::damaged, "record {} of {} is not in the file", sequence, key);
}

}  // namespace streamfile::detail
