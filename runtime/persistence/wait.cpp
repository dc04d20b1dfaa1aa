#include "runtime/persistence/wait.hpp"

#include "format/text/name.hpp"

#include <fmt/format.h>
#include <charconv>

namespace streamfile::detail {
namespace {

constexpr std::size_t due_digits = 12;
constexpr std::uint64_t has_error_flag = 16;
constexpr std::uint64_t is_aside_flag = 32;
constexpr std::uint64_t is_woken_flag = 64;

std::uint64_t ms_of(WaitTime time) {
    return static_cast<std::uint64_t>(time.time_since_epoch().count());
}

WaitTime checked_time(std::uint64_t ms, Parser& parser) {
    parser.require(ms <= ms_of(latest_wait_time));
    return WaitTime{std::chrono::milliseconds{parser.ok() ? ms : 0}};
}

}  // namespace

std::string encode_wait_page(std::span<const Wait> waits) {
    Buffer out;
    std::uint64_t due_ms = 0;
    for (const Wait& wait : waits) {
        out.varint(wait.sequence % sequences_per_wait_page);
        out.varint(
            static_cast<std::uint64_t>(wait.kind) | static_cast<std::uint64_t>(wait.reason) << 2 |
            (wait.has_error ? has_error_flag : 0) | (wait.aside_bytes > 0 ? is_aside_flag : 0) |
            (wait.woken_by > 0 ? is_woken_flag : 0));
        out.varint(zigzag(ms_of(wait.due) - due_ms));
        due_ms = ms_of(wait.due);
        out.varint(wait.attempts);
        if (wait.reason == WaitReason::delay) out.varint(zigzag(ms_of(wait.deliver_at) - due_ms));
        if (wait.aside_bytes > 0) out.varint(wait.aside_bytes);
        if (wait.woken_by > 0) out.varint(wait.woken_by);
    }
    return std::string{out.view()};
}

std::optional<std::vector<Wait>> decode_wait_page(std::uint64_t number, std::string_view value) {
    Parser parser{value};
    parser.require(number < max_number / sequences_per_wait_page);
    std::vector<Wait> waits;
    for (Wait last; !parser.empty(); last = waits.back()) {
        Wait& wait = waits.emplace_back();
        wait.sequence =
            number * sequences_per_wait_page + parser.number(sequences_per_wait_page - 1);
        const std::uint64_t flags = parser.number(2 * is_woken_flag - 1);
        parser.require(wait.sequence > last.sequence && flags % 4 != 3 && flags / 4 % 4 != 3);
        wait.kind = static_cast<Wait::Kind>(flags % 4);
        wait.reason = static_cast<WaitReason>(flags / 4 % 4);
        wait.has_error = (flags & has_error_flag) != 0;
        wait.due = checked_time(ms_of(last.due) + unzigzag(parser.varint()), parser);
        wait.attempts = static_cast<std::uint32_t>(parser.number(UINT32_MAX));
        if (wait.reason == WaitReason::delay) {
            wait.deliver_at = checked_time(ms_of(wait.due) + unzigzag(parser.varint()), parser);
        }
        if ((flags & is_aside_flag) != 0) wait.aside_bytes = parser.number();
        if ((flags & is_woken_flag) != 0) wait.woken_by = parser.varint();
    }
    if (!parser.done()) return std::nullopt;
    return waits;
}

std::optional<WaitPageId> wait_page_named(std::string_view name, std::size_t prefix_bytes) {
    const std::size_t slash = name.rfind('/');
    const std::optional<std::uint64_t> number = number_of_entry(name);
    if (!number || slash < prefix_bytes) return std::nullopt;
    const std::string_view key = name.substr(prefix_bytes, slash - prefix_bytes);
    return is_name(key) ? std::optional{WaitPageId{key, *number}} : std::nullopt;
}

std::string due_entry_prefix(SubscriptionId id, WaitTime due) {
    return fmt::format("{}{:0{}x}", entry_prefix(EntryKind::due, id), ms_of(due), due_digits);
}

std::string due_entry_name(SubscriptionId id, WaitTime due, WaitPageId page) {
    return with_number(due_entry_prefix(id, due).append("/").append(page.key).append("/"),
                       page.number);
}

std::optional<std::pair<WaitTime, WaitPageId>> parse_due_entry_name(SubscriptionId id,
                                                                    std::string_view name) {
    const std::size_t start = entry_prefix(EntryKind::due, id).size();
    const std::optional<WaitPageId> page = wait_page_named(name, start + due_digits + 1);
    if (!page) return std::nullopt;
    const std::string_view digits = name.substr(start, due_digits);
    std::uint64_t ms = 0;
    if (std::from_chars(digits.begin(), digits.end(), ms, 16).ptr != digits.end()) {
        return std::nullopt;
    }
    return std::pair{WaitTime{std::chrono::milliseconds{ms}}, *page};
}

std::string encode(const WaitSummary& summary) {
    Buffer out;
    out.fixed(static_cast<std::uint64_t>(summary.id));
    for (const std::uint64_t number :
         {summary.serial, summary.count, summary.aside_bytes, ms_of(summary.next_due),
          summary.clock.epoch, ms_of(summary.clock.reading),
          zigzag(static_cast<std::uint64_t>(summary.clock.offset.count()))}) {
        out.varint(number);
    }
    out.varint((summary.is_mirrored ? 1U : 0U) | (summary.recheck_after ? 2U : 0U));
    if (summary.recheck_after) out.string(*summary.recheck_after);
    return std::string{out.view()};
}

std::optional<WaitSummary> decode_wait_summary(std::string_view value) {
    Parser parser{value};
    WaitSummary summary{SubscriptionId{parser.fixed<std::uint64_t>()}, parser.varint(),
                        parser.number(), parser.number(), checked_time(parser.varint(), parser)};
    summary.clock = {parser.varint(), checked_time(parser.varint(), parser),
                     std::chrono::milliseconds{static_cast<std::int64_t>(
                         unzigzag(parser.number(2 * ms_of(latest_wait_time))))}};
    const std::uint64_t flags = parser.number(3);
    summary.is_mirrored = (flags & 1) != 0;
    if ((flags & 2) != 0) summary.recheck_after = parser.string();
    if (!parser.done()) return std::nullopt;
    return summary;
}

}  // namespace streamfile::detail
