#include "engine/inspect/tallies.hpp"

#include "engine/log/catalog_scan.hpp"
#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"
#include "format/file/value.hpp"
#include "format/text/name.hpp"

#include <map>

namespace streamfile::detail {
namespace {

constexpr std::size_t max_tallied_entries = std::size_t{256} << 10;

}  // namespace

std::uint64_t BlockTally::hash(std::string_view key, const BlockRef& ref) {
    // The catalog makes gaps of its own for sequences that no frame has.
    if (ref.is_gap()) return 0;
    const std::array numbers{
        to_bytes(ref.frame), to_bytes(ref.offset),  ref.first,
        ref.count,           time_bits(ref.latest), std::uint64_t{ref.size_bytes}};
    return checksum({reinterpret_cast<const char*>(numbers.data()), sizeof numbers}, checksum(key));
}

std::size_t BlockTally::bucket_of(std::string_view key) {
    return checksum(key) % bucket_count;
}

Result<std::vector<std::string>> BlockTally::differences(Log& log) const {
    // For each bucket that differs, its first key and the number of its keys.
    std::map<std::size_t, std::pair<std::string, std::uint64_t>> suspects;
    for (const auto& [bucket, sum] : sums_) {
        if (sum != 0) suspects.try_emplace(bucket);
    }
    std::vector<std::string> sentences;
    if (suspects.empty()) return sentences;
    SF_TRY(for_each_key(log, [&](const KeyRow& row) {
        const auto found = suspects.find(bucket_of(row.key));
        if (found != suspects.end() && found->second.second++ == 0) found->second.first = row.key;
        return Result<void>{};
    }));
    for (const auto& [bucket, keys] : suspects) {
        const auto& [first, count] = keys;
        const std::string others =
            count > 1 ? fmt::format(", or of one of {} others,", count - 1) : "";
        sentences.push_back(count == 0 ? "the catalog lacks a key that has records"
                                       : fmt::format("the index of key {}{} differs from its data",
                                                     quoted(first), others));
    }
    std::ranges::sort(sentences);
    return sentences;
}

void EntryTally::pass_hole() {
    changes_.clear();
    has_all_ = false;
}

void EntryTally::add(const Frame& frame) {
    if (frame.kind != FrameKind::data) return;
    for (const Entry& entry : frame.entries) {
        if (is_in(Space::floor, entry.name) || entry.name == retention_progress_name) continue;
        const std::uint64_t name = checksum(entry.name);
        if ((name & unsampled_bits_) != 0) continue;
        // A merge drops what has expired by its own clock, which need not agree with ours.
        const Timestamp end_of_time = Timestamp::max() - std::chrono::nanoseconds{1};
        changes_[name] = {entry.value ? std::optional{checksum(*entry.value)} : std::nullopt,
                          unless_expired(entry, end_of_time).has_value()};
        if (changes_.size() <= max_tallied_entries) continue;
        unsampled_bits_ = 2 * unsampled_bits_ + 1;
        std::erase_if(changes_,
                      [&](const auto& one) { return (one.first & unsampled_bits_) != 0; });
    }
}

Result<bool> EntryTally::contradicts(Log& log, std::vector<Error>& damage) {
    bool differs = false;
    for (EntryScan scan{log, {}};;) {
        const Result<OwnedEntry*> entry = scan.next();
        if (!entry && entry.error().code == ErrorCode::damaged) {
            damage.push_back(entry.error());
            continue;
        }
        if (SF_TRY(entry) == nullptr) break;
        const std::uint64_t name = checksum((*entry)->name);
        if ((*entry)->name == retention_progress_name || (name & unsampled_bits_) != 0) continue;
        const auto tallied = changes_.extract(name);
        differs |= tallied ? tallied.mapped().value != checksum((*entry)->value) : has_all_;
    }
    const auto is_missing = [](const auto& one) { return one.second.is_lasting; };
    return damage.empty() && (differs || std::ranges::any_of(changes_, is_missing));
}

}  // namespace streamfile::detail
