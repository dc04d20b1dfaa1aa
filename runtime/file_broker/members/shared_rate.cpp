#include "runtime/file_broker/members/shared_rate.hpp"

#include "format/errors/try.hpp"
#include "runtime/dispatch/rate_limiter.hpp"
#include "runtime/persistence/entries.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// A booking lasts for this share of the period, within the two bounds. It counts as used at its
/// end, so the share is also what the rate falls short by.
constexpr int stretches_per_period = 64;
constexpr std::chrono::nanoseconds shortest_stretch = 2ms;
constexpr std::chrono::nanoseconds longest_stretch = 50ms;
constexpr std::chrono::nanoseconds pause_after_failure = 100ms;

/// What the file holds. The times of `limiter` are on a scale of its own, which has read `reading`
/// when the wall clock has shown `wall`.
struct Bookings {
    Timestamp wall;
    Instant reading;
    /// When the last booking starts.
    Instant last_start;
    RateLimiter limiter;
};

Instant parse_instant(Parser& parser) {
    return Instant{std::chrono::nanoseconds{parser.number(INT64_MAX)}};
}

void put_instant(Buffer& out, Instant instant) {
    out.varint(static_cast<std::uint64_t>(instant.time_since_epoch().count()));
}

/// A value that is absent or malformed gives no bookings.
Bookings decode_bookings(std::string_view value, RateLimit limit, Timestamp wall) {
    const Bookings none{wall, {}, {}, RateLimiter{limit, stretches_per_period}};
    Parser parser{value};
    Bookings bookings{Timestamp{parse_instant(parser).time_since_epoch()}, parse_instant(parser),
                      parse_instant(parser), none.limiter};
    while (!parser.empty()) {
        const RateLimiter::Group group{parse_instant(parser), parse_instant(parser),
                                       parser.number(UINT32_MAX)};
        bookings.limiter.add(group);
    }
    return parser.done() ? bookings : none;
}

std::string encode_bookings(const Bookings& bookings) {
    Buffer out;
    out.varint(time_bits(bookings.wall));
    put_instant(out, bookings.reading);
    put_instant(out, bookings.last_start);
    for (const RateLimiter::Group& group : bookings.limiter.groups()) {
        put_instant(out, group.first);
        put_instant(out, group.last);
        out.varint(group.count);
    }
    return std::string{out.view()};
}

}  // namespace

Instant SharedRate::free_at(std::size_t count) {
    const Instant now = file_.clock().now();
    if (left_ >= count && now < until_) return from_;
    // A booking that is used up early was too small.
    const std::size_t grown = std::min(2 * booked_, limit_.count / stretches_per_period);
    const std::size_t size = std::max(count, now < until_ ? grown : booked_ - left_);
    // The wait for the write lock must not use up the booking.
    const Result<void> booked = file_.handle().keeping_write_lock([&]() -> Result<void> {
        while (!SF_TRY(try_to_book(size))) continue;
        return {};
    });
    if (!std::exchange(has_failed_, !booked) && !booked) {
        status_.log(LogLevel::warning, "cannot store the rate limit: " + booked.error().message);
    }
    const Instant end = file_.clock().now();
    if (booked && end < until_) return from_;
    return end + (booked ? shortest_stretch : pause_after_failure);
}

Result<bool> SharedRate::try_to_book(std::size_t count) {
    Handle& handle = file_.handle();
    const std::string name = entry_name(NamedKind::rate, status_.name());
    SF_TRY(handle.refresh());
    const std::optional<std::string> stored = SF_TRY(handle.entry(name));
    const Timestamp wall = std::max(file_.clock().wall(), Timestamp{});
    const Instant now = file_.clock().now();
    Bookings bookings = decode_bookings(stored.value_or(""), limit_, wall);
    // A wall clock that has gone back counts as having stood still. And once all bookings are over,
    // the scale starts afresh, so that it cannot run out.
    bookings.reading = after(bookings.reading, wall - bookings.wall);
    bookings.wall = wall;
    if (bookings.limiter.free_at(limit_.count) < bookings.reading) {
        bookings = decode_bookings({}, limit_, wall);
    }

    const std::chrono::nanoseconds stretch =
        std::clamp(limit_.period / stretches_per_period, shortest_stretch, longest_stretch);
    const Instant start =
        std::max({bookings.reading, bookings.last_start, bookings.limiter.free_at(count)});
    bookings.limiter.note(count, start, after(start, stretch));
    bookings.last_start = start;
    Commit commit{Purpose::metadata};
    commit.require(name, stored);
    commit.set(name, encode_bookings(bookings));
    const Result<Committed> committed = handle.commit(commit, Durability::written);
    if (!committed && committed.error().code == ErrorCode::conflict) return false;
    SF_TRY(committed);
    booked_ = left_ = count;
    from_ = after(now, start - bookings.reading);
    until_ = after(from_, stretch);
    return true;
}

}  // namespace streamfile::detail
