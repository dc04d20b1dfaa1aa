#include "runtime/file_broker/rereader.hpp"

#include "format/errors/try.hpp"
#include "runtime/file_broker/loss.hpp"

namespace streamfile::detail {

Result<Record> Rereader::read(const Store& store, std::string_view key, Sequence sequence) {
    const Sequence next = std::exchange(next_, 0);
    if (!reader_) {
        reader_ = SF_TRY(store.read(key, Position::sequence(sequence)));
    } else if (next == 0 || sequence < next || sequence - next > max_skipped_records) {
        SF_TRY(reader_->seek(Position::sequence(sequence)));
    }
    while (true) {
        const Result<std::optional<Record>> record = reader_->next();
        if (!record) {
            // A loss that lies wholly before the wanted record does not matter.
            const Loss& loss = reader_->loss();
            if (is_loss(record.error()) && !loss.key.empty() && loss.last < sequence) continue;
            return tl::unexpected(record.error());
        }
        if (!*record || (*record)->sequence > sequence) {
            return fail(ErrorCode::damaged, "record {} of {} is not in the file", sequence, key);
        }
        if ((*record)->sequence < sequence) continue;
        next_ = sequence + 1;
        return **record;
    }
}

}  // namespace streamfile::detail
