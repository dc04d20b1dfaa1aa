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

std::string entry_name(NamedKind kind, std::string_view subscription) {
    constexpr std::array<std::string_view, 5> words{"start/", "lapses/", "waiting/", "woken/",
                                                    "rate/"};
    return entry_name(Space::state, words.at(static_cast<std::size_t>(kind))).append(subscription);
}

std::string entry_prefix(EntryKind kind, SubscriptionId id) {
    constexpr std::array<std::string_view, 8> words{"retry", "key",   "settled", "wait",
                                                    "due",   "error", "aside",   "claim"};
    return fmt::format("{}{}/{:016x}/", static_cast<char>(Space::state),
                       words.at(static_cast<std::size_t>(kind)), static_cast<std::uint64_t>(id));
}

std::string entry_prefix(EntryKind kind, SubscriptionId id, std::string_view key) {
    return entry_prefix(kind, id).append(key).append(1, '/');
}

std::string entry_name(EntryKind kind, SubscriptionId id, std::string_view key,
                       std::uint64_t number) {
    return with_number(entry_prefix(kind, id, key), number);
}

std::string with_number(std::string prefix, std::uint64_t number) {
    fmt::format_to(std::back_inserter(prefix), "{:0{}x}", number, number_digits);
    return prefix;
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
    const std::array controls{entry.owner, entry.moves, entry.wait_edits,
                              std::uint64_t{entry.is_paused ? 1U : 0U}};
    if (controls != decltype(controls){}) {
        for (const std::uint64_t number : controls) out.varint(number);
    }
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
    if (!parser.empty()) {
        entry.owner = parser.varint();
        entry.moves = parser.varint();
        entry.wait_edits = parser.varint();
        entry.is_paused = parser.number(1) == 1;
    }
    if (!parser.done()) return std::nullopt;
    return entry;
}

std::string encode_key_position(const KeyPosition& position) {
    Buffer out;
    put_position(out, position);
    if (position.start_time) {
        out.varint(position.start_time->first);
        out.fixed(time_bits(position.start_time->time));
    }
    return std::string{out.view()};
}

std::optional<KeyPosition> decode_key_position(std::string_view value) {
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
