#include "format/file/delay.hpp"

#include "format/bytes/bytes.hpp"

#include <algorithm>

namespace streamfile {
namespace detail {
namespace {

constexpr char delay_kind = 4;

}  // namespace

void DelayExtension::encode(Timestamp deliver_at, bool has_time_of_commit) {
    const std::uint64_t bits = time_bits(deliver_at);
    bytes_ = {delay_kind, has_time_of_commit ? '\1' : '\0'};
    std::memcpy(&bytes_[2], &bits, sizeof bits);
    size_ = bytes_.size();
}

std::chrono::nanoseconds Delay::left(const Record& record, Timestamp now) const {
    const Timestamp from =
        std::max({now, has_time_of_commit ? record.timestamp : now, Timestamp{}});
    return std::max(deliver_at, from) - from;
}

std::optional<Delay> delay_of(const Record& record) {
    if (!record.extension.starts_with(delay_kind)) return std::nullopt;
    Parser parser{record.extension.substr(1)};
    const bool has_time_of_commit = (parser.varint() & 1) != 0;
    const Delay delay{time_from_bits(parser.fixed<std::uint64_t>()), has_time_of_commit};
    return parser.ok() ? std::optional{delay} : std::nullopt;
}

}  // namespace detail

std::optional<Timestamp> deliver_at(const Record& record) {
    const std::optional<detail::Delay> delay = detail::delay_of(record);
    return delay ? std::optional{delay->deliver_at} : std::nullopt;
}

}  // namespace streamfile
