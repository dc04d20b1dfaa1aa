#include "runtime/persistence/lineage.hpp"

#include <limits>

namespace streamfile::detail {
namespace {

void put_origin(Buffer& out, Origin origin) {
    out.string(origin.key);
    out.varint(origin.sequence);
}

Origin parse_origin(Parser& parser) {
    return {parser.string(), parser.number()};
}

}  // namespace

std::string encode(const Lineage& lineage) {
    Buffer out;
    out.varint(static_cast<std::uint64_t>(lineage.kind));
    out.fixed(static_cast<std::uint64_t>(lineage.sender));
    out.string(lineage.sender_name);
    out.varint(lineage.attempts);
    put_origin(out, lineage.first);
    if (lineage.kind == Lineage::Kind::dead_letter) put_origin(out, lineage.source);
    return std::string{out.view()};
}

std::optional<Lineage> lineage_of(const Record& record) {
    Parser parser{record.extension};
    const std::uint64_t kind =
        parser.number(static_cast<std::uint64_t>(Lineage::Kind::dead_letter));
    if (kind == 0) return std::nullopt;
    Lineage lineage;
    lineage.kind = static_cast<Lineage::Kind>(kind);
    lineage.sender = SubscriptionId{parser.fixed<std::uint64_t>()};
    lineage.sender_name = parser.string();
    lineage.attempts =
        static_cast<std::uint32_t>(parser.number(std::numeric_limits<std::uint32_t>::max()));
    lineage.first = parse_origin(parser);
    if (lineage.kind == Lineage::Kind::dead_letter) lineage.source = parse_origin(parser);
    if (!parser.ok()) return std::nullopt;
    return lineage;
}

Origin first_origin(const Record& record) {
    const auto lineage = lineage_of(record);
    return lineage ? lineage->first : Origin{record.key, record.sequence};
}

}  // namespace streamfile::detail
