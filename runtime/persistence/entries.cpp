#include "runtime/persistence/entries.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"
#include "format/text/pattern.hpp"

#include <fmt/format.h>
#include <charconv>
#include <limits>

namespace streamfile::detail {
namespace {

constexpr std::uint64_t entry_version = 1;
/// The version of the entry of a subscription to a pattern.
constexpr std::uint64_t pattern_entry_version = 2;
constexpr std::size_t number_digits = 15;
/// The latest time at which a waiting retry can be due. Later times do not fit in a `Timestamp`.
constexpr std::uint64_t latest_due_ms = std::numeric_limits<std::int64_t>::max() / 1'000'000;

std::uint32_t parse_attempts(Parser& parser) {
    return static_cast<std::uint32_t>(parser.number(std::numeric_limits<std::uint32_t>::max()));
}

void put_position(Buffer& out, const KeyPosition& position) {
    out.varint(position.delivery_limit);
    position.settled.encode(out);
    position.spent.encode(out);
    out.varint(position.charges.size());
    for (const auto& [sequence, attempts] : position.charges) {
        out.varint(sequence);
        out.varint(attempts);
    }
}

KeyPosition parse_key_position(Parser& parser) {
    KeyPosition position;
    position.delivery_limit = parser.varint();
    position.settled = RangeSet::decode(parser);
    position.spent = RangeSet::decode(parser);
    for (std::uint64_t left = parser.number(); left > 0 && parser.ok(); --left) {
        const Sequence sequence = parser.number();
        position.charges[sequence] = parse_attempts(parser);
    }
    return position;
}

void put_position(Buffer& out, const PatternPosition& position) {
    const Position start = position.start;
    out.varint(static_cast<std::uint64_t>(start.kind()));
    out.varint(start.kind() == Position::Kind::time ? time_bits(start.timestamp())
                                                    : start.number());
    out.fixed(position.place.salt);
    out.varint(to_bytes(position.place.frame));
    out.varint(position.is_running ? 1 : 0);
}

PatternPosition parse_pattern_position(Parser& parser) {
    const std::uint64_t kind = parser.number(static_cast<std::uint64_t>(Position::Kind::last));
    const std::uint64_t number = parser.varint();
    const std::array starts{Position::beginning(), Position::end(), Position::sequence(number),
                            Position::time(time_from_bits(number)), Position::last(number)};
    return {parser.ok() ? starts.at(kind) : starts.front(),
            {parser.fixed<std::uint64_t>(), Offset{parser.number()}},
            parser.number(1) == 1};
}

}  // namespace

std::string subscription_entry_name(std::string_view name) {
    return entry_name(Space::state, "sub/").append(name);
}

std::string start_time_entry_name(std::string_view subscription) {
    return entry_name(Space::state, "start/").append(subscription);
}

std::string lapses_entry_name(std::string_view subscription) {
    return entry_name(Space::state, "lapses/").append(subscription);
}

std::string entry_prefix(EntryKind kind, SubscriptionId id) {
    constexpr std::array<std::string_view, 5> words{"retry", "key", "settled", "wait", "error"};
    return fmt::format("{}{}/{:016x}/", static_cast<char>(Space::state),
                       words.at(static_cast<std::size_t>(kind)), static_cast<std::uint64_t>(id));
}

std::string entry_prefix(EntryKind kind, SubscriptionId id, std::string_view key) {
    return entry_prefix(kind, id).append(key).append(1, '/');
}

std::string entry_name(EntryKind kind, SubscriptionId id, std::string_view key,
                       std::uint64_t number) {
    return fmt::format("{}{:0{}x}", entry_prefix(kind, id, key), number, number_digits);
}

std::optional<std::uint64_t> number_of_entry(std::string_view name) {
    const std::string_view digits = name.substr(name.rfind('/') + 1);
    std::uint64_t number = 0;
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
    if (digits.size() != number_digits || parsed.ptr != digits.data() + digits.size()) {
        return std::nullopt;
    }
    return number;
}

std::string encode(const SubscriptionEntry& entry) {
    Buffer out;
    out.varint(entry.pattern ? pattern_entry_version : entry_version);
    out.fixed(static_cast<std::uint64_t>(entry.id));
    out.string(entry.key);
    out.varint(entry.serial);
    out.varint(entry.lost_entries);
    entry.pattern ? put_position(out, *entry.pattern) : put_position(out, entry.position);
    return std::string{out.view()};
}

std::optional<SubscriptionEntry> decode_subscription(std::string_view value) {
    Parser parser{value};
    const std::uint64_t version = parser.varint();
    SubscriptionEntry entry;
    entry.id = SubscriptionId{parser.fixed<std::uint64_t>()};
    entry.key = parser.string();
    entry.serial = parser.varint();
    entry.lost_entries = parser.varint();
    if (version == pattern_entry_version) {
        parser.require(is_pattern(entry.key) && Pattern::parse(entry.key));
        entry.pattern = parse_pattern_position(parser);
    } else {
        parser.require(version == entry_version && is_name(entry.key));
        entry.position = parse_key_position(parser);
    }
    if (!parser.done()) return std::nullopt;
    return entry;
}

std::string encode_key_row(const KeyPosition& position) {
    Buffer out;
    put_position(out, position);
    if (position.start_time) {
        out.varint(position.start_time->first);
        out.fixed(time_bits(position.start_time->time));
    }
    return std::string{out.view()};
}

std::optional<KeyPosition> decode_key_row(std::string_view value) {
    Parser parser{value};
    KeyPosition position = parse_key_position(parser);
    if (!parser.empty()) {
        position.start_time = {parser.number(), time_from_bits(parser.fixed<std::uint64_t>())};
    }
    if (!parser.done()) return std::nullopt;
    return position;
}

tl::unexpected<Error> malformed_subscription(const std::filesystem::path& file,
                                             std::string_view name) {
    return fail(ErrorCode::damaged,
                "{}: the state of subscription {} is malformed, or from a newer streamfile",
                file.native(), quoted(name));
}

std::string retry_page_name(const SubscriptionEntry& entry, std::uint64_t number,
                            std::string_view key) {
    const std::string name = entry_prefix(EntryKind::retry_page, entry.id) + std::to_string(number);
    return entry.pattern ? fmt::format("{}/{}", name, key) : name;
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
