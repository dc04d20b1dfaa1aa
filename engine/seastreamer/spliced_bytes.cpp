#include "engine/seastreamer/spliced_bytes.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/seastreamer/end_mark.hpp"

namespace streamfile::detail::sea {
namespace {

using Took = SplicedBytes::Took;
using Kind = DecodedBeacon::Kind;

constexpr std::size_t window_bytes = std::size_t{256} << 10;
static_assert(window_bytes >= max_beacon_bytes);

}  // namespace

Result<Took> SplicedBytes::start_message() {
    message_.clear();
    expected_bytes_.reset();
    return is_at_beacon() ? pass_beacon() : Took::all;
}

Result<Took> SplicedBytes::take(std::size_t size_bytes) {
    while (message_.size() < size_bytes) {
        if (is_at_beacon()) {
            if (const Took passed = SF_TRY(pass_beacon()); passed != Took::all) return passed;
        }
        const std::string_view bytes = SF_TRY(peek(std::min<std::uint64_t>(
            {size_bytes - message_.size(), bytes_to_beacon(), window_bytes})));
        if (bytes.empty()) return Took::cut_short;
        message_ += bytes;
        offset_bytes_ += bytes.size();
    }
    return Took::all;
}

Took SplicedBytes::expect(std::uint64_t size_bytes) {
    if (!expected_bytes_) expected_bytes_ = size_bytes;
    return expected_bytes_ == size_bytes ? Took::all : Took::misframed;
}

Result<bool> SplicedBytes::find_message() {
    while (true) {
        if (!is_at_beacon()) offset_bytes_ += bytes_to_beacon();
        const DecodedBeacon found = SF_TRY(peek_beacon());
        if (found.kind == Kind::cut_short) return false;
        const std::uint64_t skipped_bytes = found.size_bytes + found.beacon.left_bytes;
        if (found.kind == Kind::whole && skipped_bytes < interval_bytes_) {
            offset_bytes_ += skipped_bytes;
            return true;
        }
        offset_bytes_ += interval_bytes_;
    }
}

void SplicedBytes::move_to(std::uint64_t offset_bytes) {
    offset_bytes_ = offset_bytes;
    window_.clear();
}

Result<bool> SplicedBytes::is_at_rest_of_end_mark() {
    const std::size_t max_bytes = max_rest_of_end_mark_bytes(interval_bytes_);
    const std::string_view tail = SF_TRY(peek(max_bytes + 1));
    return tail.size() <= max_bytes && is_rest_of_end_mark(tail, offset_bytes_, interval_bytes_);
}

Result<std::string_view> SplicedBytes::peek(std::size_t size_bytes) {
    if (offset_bytes_ < window_offset_bytes_ ||
        offset_bytes_ + size_bytes > window_offset_bytes_ + window_.size()) {
        window_.clear();
        window_offset_bytes_ = offset_bytes_;
        const std::span<char> into{window_.extend(window_bytes), window_bytes};
        const Result<std::size_t> read =
            file_->read(Offset{offset_bytes_}, into, ReadFrom::anywhere);
        window_.truncate(read.value_or(0));
        SF_TRY(read);
    }
    return window_.view().substr(offset_bytes_ - window_offset_bytes_, size_bytes);
}

Result<DecodedBeacon> SplicedBytes::peek_beacon() {
    SF_ASSERT(is_at_beacon());
    // A valid beacon is shorter than the interval: at least one byte of a message lies between two
    // beacons.
    const std::size_t room_bytes = std::min<std::size_t>(max_beacon_bytes, interval_bytes_ - 1);
    const std::string_view bytes = SF_TRY(peek(room_bytes));
    DecodedBeacon found = decode_beacon(bytes);
    if (found.kind == Kind::cut_short && bytes.size() == room_bytes) found.kind = Kind::malformed;
    return found;
}

Result<Took> SplicedBytes::pass_beacon() {
    const DecodedBeacon found = SF_TRY(peek_beacon());
    if (found.kind == Kind::cut_short) return Took::cut_short;
    if (found.kind == Kind::malformed) return Took::misframed;
    if (!message_.empty() || found.beacon.left_bytes != 0) {
        if (expect(message_.size() + found.beacon.left_bytes) != Took::all) return Took::misframed;
    }
    offset_bytes_ += found.size_bytes;
    return Took::all;
}

}  // namespace streamfile::detail::sea
