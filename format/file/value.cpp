#include "format/file/value.hpp"

#include "format/bytes/checksum.hpp"

namespace streamfile::detail {

std::optional<Timestamp> StoredValue::expiry() const {
    if (lifetime.count() == 0) return std::nullopt;
    return std::min(set_at, Timestamp::max() - lifetime) + lifetime;
}

bool StoredValue::is_live(Timestamp now) const {
    if (lifetime.count() == 0) return true;
    const std::uint64_t distance_ns =
        time_bits(std::max(now, set_at)) - time_bits(std::min(now, set_at));
    return distance_ns < static_cast<std::uint64_t>(std::chrono::nanoseconds{lifetime}.count());
}

std::string encode_value(const StoredValue& value) {
    Buffer out;
    out.varint(static_cast<std::uint64_t>(value.lifetime.count()));
    if (value.lifetime.count() != 0) out.fixed(time_bits(value.set_at));
    return std::string{out.view()}.append(value.bytes);
}

std::optional<StoredValue> decode_value(std::string_view encoded) {
    Parser parser{encoded};
    StoredValue value;
    value.lifetime = std::chrono::milliseconds{
        parser.number(static_cast<std::uint64_t>(longest_duration.count()))};
    if (value.lifetime.count() != 0) value.set_at = time_from_bits(parser.fixed<std::uint64_t>());
    value.bytes = parser.rest();
    if (!parser.ok()) return std::nullopt;
    return value;
}

std::optional<StoredValue> live_value(std::optional<std::string_view> encoded, Timestamp now) {
    const std::optional<StoredValue> value = decode_value(encoded.value_or(""));
    if (!value || !value->is_live(now)) return std::nullopt;
    return value;
}

void stamp_value(std::string& encoded, Timestamp now) {
    const std::optional<StoredValue> value = decode_value(encoded);
    if (!value || value->lifetime.count() == 0) return;
    const std::uint64_t bits = time_bits(now);
    std::memcpy(&encoded[encoded.size() - value->bytes.size() - sizeof bits], &bits, sizeof bits);
}

std::optional<std::string_view> unless_expired(const Entry& entry, Timestamp now) {
    if (!entry.value || !can_expire(entry.name)) return entry.value;
    // A value from the future is kept, because it may be the present clock that is wrong.
    const std::optional<StoredValue> value = decode_value(*entry.value);
    if (value && value->expiry().value_or(Timestamp::max()) <= now) return std::nullopt;
    return entry.value;
}

std::string encode_locked_names(std::uint64_t holder, const std::set<std::string>& prefixes) {
    Buffer out;
    out.fixed(holder);
    for (const std::string& prefix : prefixes) out.string(prefix);
    return std::string{out.view()};
}

bool is_locked(std::string_view locked_names, std::string_view name) {
    Parser parser{locked_names};
    for (parser.fixed<std::uint64_t>(); parser.ok() && !parser.empty();) {
        if (name.starts_with(parser.string()) && parser.ok()) return true;
    }
    return false;
}

void ValueDigest::add(std::string_view name, std::string_view value) {
    sum_ = checksum(value, checksum(name, sum_));
}

std::string ValueDigest::encoded() const {
    return encode_numbers({sum_});
}

std::string idempotency_name(std::string_view key, std::string_view idempotency_key) {
    return entry_name(Space::idempotency, key).append(1, '/').append(idempotency_key);
}

}  // namespace streamfile::detail
