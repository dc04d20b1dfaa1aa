#include "runtime/persistence/retry_pages.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t retries_per_page = 32;
static_assert(sequences_per_wait_page <= retries_per_page);
/// Later times do not fit in a `Timestamp`.
constexpr std::uint64_t latest_due_ms = INT64_MAX / 1'000'000;

}  // namespace

std::string encode_retry_page(std::span<const Wait> waits, std::chrono::milliseconds offset) {
    Buffer out;
    Sequence sequence = 0;
    std::uint64_t due_ms = 0;
    for (const Wait& wait : waits) {
        if (wait.kind != Wait::Kind::copy) continue;
        const auto own_ms =
            static_cast<std::uint64_t>(wall_time_of(wait.due, offset).time_since_epoch().count());
        out.varint(zigzag(wait.sequence - std::exchange(sequence, wait.sequence)));
        out.varint(zigzag(own_ms - std::exchange(due_ms, own_ms)));
        out.varint(wait.attempts);
    }
    return std::string{out.view()};
}

std::optional<std::vector<Wait>> decode_retry_page(std::string_view value) {
    Parser parser{value};
    std::vector<Wait> waits;
    Sequence sequence = 0;
    std::uint64_t due_ms = 0;
    while (!parser.empty() && waits.size() < retries_per_page) {
        sequence += unzigzag(parser.varint());
        due_ms += unzigzag(parser.varint());
        parser.require(sequence > 0 && sequence < max_number && due_ms <= latest_due_ms);
        waits.push_back({sequence, WaitTime{std::chrono::milliseconds{due_ms}},
                         static_cast<std::uint32_t>(parser.number(UINT32_MAX))});
    }
    if (!parser.done()) return std::nullopt;
    return waits;
}

void mirror_page(Commit& commit, SubscriptionId id, std::uint64_t number,
                 std::span<const Wait> waits, std::chrono::milliseconds offset) {
    const std::string name = entry_prefix(EntryKind::retry_page, id) + std::to_string(number);
    const std::string value = encode_retry_page(waits, offset);
    value.empty() ? commit.erase(name) : commit.set(name, value);
}

Result<std::optional<std::vector<Wait>>> take_retry_pages(const Handle& handle, SubscriptionId id,
                                                          std::vector<std::string>& names) {
    std::optional<std::vector<Wait>> all{std::in_place};
    SF_TRY(handle.for_each_entry(entry_prefix(EntryKind::retry_page, id),
                                 [&](std::string_view name, std::string_view value) {
                                     const auto page = decode_retry_page(value);
                                     if (!page || !all) return all.reset();
                                     all->insert(all->end(), page->begin(), page->end());
                                     names.emplace_back(name);
                                 }));
    return all;
}

}  // namespace streamfile::detail
