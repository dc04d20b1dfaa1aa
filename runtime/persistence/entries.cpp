#include "runtime/persistence/entries.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

#include <fmt/format.h>
#include <limits>

namespace streamfile::detail {
namespace {

constexpr std::uint64_t entry_version = 1;
/// The latest time at which a waiting retry can be due. Later times do not fit in a `Timestamp`.
constexpr std::uint64_t latest_due_ms = std::numeric_limits<std::int64_t>::max() / 1'000'000;

std::uint32_t parse_attempts(Parser& parser) {
    return static_cast<std::uint32_t>(parser.number(std::numeric_limits<std::uint32_t>::max()));
}

}  // namespace

std::string subscription_entry_name(std::string_view name) {
    return entry_name(Space::state, "sub/").append(name);
}

std::string encode(const SubscriptionEntry& entry) {
    Buffer out;
    out.varint(entry_version);
    out.fixed(static_cast<std::uint64_t>(entry.id));
    out.string(entry.key);
    out.varint(entry.serial);
    out.varint(entry.lost_entries);
    out.varint(entry.delivery_limit);
    entry.settled.encode(out);
    entry.spent.encode(out);
    out.varint(entry.charges.size());
    for (const auto& [sequence, attempts] : entry.charges) {
        out.varint(sequence);
        out.varint(attempts);
    }
    return std::string{out.view()};
}

std::optional<SubscriptionEntry> decode_subscription(std::string_view value) {
    Parser parser{value};
    parser.require(parser.varint() == entry_version);
    SubscriptionEntry entry;
    entry.id = SubscriptionId{parser.fixed<std::uint64_t>()};
    entry.key = parser.string();
    parser.require(is_name(entry.key));
    entry.serial = parser.varint();
    entry.lost_entries = parser.varint();
    entry.delivery_limit = parser.varint();
    entry.settled = RangeSet::decode(parser);
    entry.spent = RangeSet::decode(parser);
    for (std::uint64_t left = parser.number(); left > 0 && parser.ok(); --left) {
        const Sequence sequence = parser.number();
        entry.charges[sequence] = parse_attempts(parser);
    }
    if (!parser.done()) return std::nullopt;
    return entry;
}

tl::unexpected<Error> malformed_subscription(const std::filesystem::path& file,
                                             std::string_view name) {
    return fail(ErrorCode::damaged,
                "{}: the state of subscription {} is malformed, or from a newer streamfile",
                file.native(), quoted(name));
}

std::string retry_page_prefix(SubscriptionId id) {
    return entry_name(Space::state, fmt::format("retry/{:016x}/", static_cast<std::uint64_t>(id)));
}

std::string encode(std::span<const WaitingRetry> page) {
    Buffer out;
    Sequence sequence = 0;
    std::uint64_t due_ms = 0;
    for (const WaitingRetry& retry : page) {
        if (retry.sequence == 0) continue;
        const auto own_ms = static_cast<std::uint64_t>(retry.due.time_since_epoch().count());
        out.varint(zigzag(retry.sequence - std::exchange(sequence, retry.sequence)));
        out.varint(zigzag(own_ms - std::exchange(due_ms, own_ms)));
        out.varint(retry.attempts);
    }
    return std::string{out.view()};
}

std::optional<std::vector<WaitingRetry>> decode_retry_page(std::string_view value) {
    Parser parser{value};
    std::vector<WaitingRetry> page;
    Sequence sequence = 0;
    std::uint64_t due_ms = 0;
    while (!parser.empty() && page.size() < retries_per_page) {
        sequence += unzigzag(parser.varint());
        due_ms += unzigzag(parser.varint());
        parser.require(sequence > 0 && sequence < max_number && due_ms <= latest_due_ms);
        const std::chrono::milliseconds due{static_cast<std::int64_t>(due_ms)};
        page.push_back({sequence, std::chrono::sys_time<std::chrono::milliseconds>{due},
                        parse_attempts(parser)});
    }
    if (!parser.done()) return std::nullopt;
    return page;
}

std::string redrive_entry_name(std::string_view key) {
    return entry_name(Space::state, "redrive/").append(key);
}

std::string encode_redriven(const RangeSet& done) {
    Buffer out;
    out.varint(entry_version);
    done.encode(out);
    return std::string{out.view()};
}

std::optional<RangeSet> decode_redriven(std::string_view value) {
    Parser parser{value};
    parser.require(parser.varint() == entry_version);
    RangeSet done = RangeSet::decode(parser);
    if (!parser.done()) return std::nullopt;
    return done;
}

}  // namespace streamfile::detail
