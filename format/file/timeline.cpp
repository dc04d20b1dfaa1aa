#include "format/file/timeline.hpp"

#include "format/file/entry.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t timeline_bytes = sizeof(FileId) + sizeof(std::uint64_t);

/// Returns the index of the first timeline that was left after it had given out `sequence`.
std::optional<std::uint64_t> index_for(std::string_view ends, Sequence sequence) {
    for (Parser parser{ends}; parser.ok() && !parser.empty();) {
        const std::uint64_t index = parser.number();
        if (sequence < parser.number() && parser.ok()) return index;
    }
    return std::nullopt;
}

}  // namespace

std::uint64_t timeline_count(std::string_view timelines) {
    return timelines.size() / timeline_bytes;
}

std::optional<FileId> first_timeline(std::string_view timelines) {
    if (timeline_count(timelines) == 0) return std::nullopt;
    Parser parser{timelines};
    return FileId{parser.fixed<std::uint64_t>(), parser.fixed<std::uint64_t>()};
}

void add_timeline(std::string& timelines, const FileId& id, Timestamp time) {
    Buffer out;
    for (const std::uint64_t number : {id[0], id[1], time_bits(time)}) out.fixed(number);
    timelines.resize(timeline_count(timelines) * timeline_bytes);
    timelines += out.view();
}

bool add_timeline_end(std::string& ends, std::uint64_t index, Sequence next) {
    if (index_for(ends, next - 1)) return false;
    ends += encode_numbers({index, next});
    return true;
}

std::optional<FileId> earlier_timeline_of(std::string_view timelines, std::string_view ends,
                                          Sequence sequence) {
    const std::optional<std::uint64_t> index = index_for(ends, sequence);
    if (!index || *index >= timeline_count(timelines)) return std::nullopt;
    return first_timeline(timelines.substr(*index * timeline_bytes));
}

}  // namespace streamfile::detail
