#include "runtime/file_broker/file/copies.hpp"

#include "format/file/entry.hpp"
#include "runtime/delivery/owned_record.hpp"
#include "runtime/delivery/retry_headers.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile::detail {

bool has_room_for_copy(const Handle& handle, std::string_view key, const Record& record,
                       std::size_t earlier_bytes) {
    // This is the most that a copy takes in the file beyond the bytes of its original.
    constexpr std::size_t margin_bytes = 1024;
    // The commit of the copy has to read the same pages, and reports the error if it lasts.
    return handle.has_room(key, earlier_bytes + size_bytes(record) + margin_bytes).value_or(true);
}

void add_copy(Commit& commit, const Sender& sender, std::string_view key, const Record& record,
              std::uint32_t attempts) {
    const auto kind = key == record.key ? Lineage::Kind::addressed_copy : Lineage::Kind::open_copy;
    const Lineage lineage{kind, sender.id, sender.name, attempts, first_origin(record), {}};
    commit.add({key, record.payload, copy_headers(record.headers, attempts), record.partition_key},
               encode(lineage));
}

void add_dead_letter(Commit& commit, const Sender& sender, std::string_view key,
                     const Delivery& delivery) {
    const Record& record = delivery.record;
    const Origin first = first_origin(record);
    const Origin source = first.key == record.key ? first : Origin{record.key, record.sequence};
    const Lineage lineage{Lineage::Kind::dead_letter, sender.id, sender.name,
                          delivery.attempt,           first,     source};
    commit.add({key, record.payload, dead_letter_headers(delivery, source.sequence, sender.name),
                record.partition_key},
               encode(lineage));
    commit.set(entry_name(Space::exempt, key), {});
}

}  // namespace streamfile::detail
