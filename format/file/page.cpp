#include "format/file/page.hpp"

#include <streamfile/limits.hpp>

#include "format/bytes/checksum.hpp"
#include "format/errors/assert.hpp"

namespace streamfile::detail {
namespace {

/// With these two numbers, a filter wrongly lets about one name in a hundred pass.
constexpr std::size_t filter_bits_per_name = 10;
constexpr std::uint32_t filter_probes = 6;
/// No entry is larger than a commit, and a page with a large entry holds little else.
constexpr std::size_t max_page_bytes = 2 * limits::commit_bytes;

/// Returns the index of the bit that stands for a name in the given probe.
std::uint64_t filter_bit(std::uint64_t name_hash, std::uint32_t probe, std::size_t filter_bytes) {
    const std::uint32_t mixed =
        static_cast<std::uint32_t>(name_hash) + probe * static_cast<std::uint32_t>(name_hash >> 32);
    return (std::uint64_t{mixed} * filter_bytes * 8) >> 32;
}

}  // namespace

void encode_page_link(const PageLink& link, Buffer& out) {
    out.varint(to_bytes(link.offset));
    out.varint(link.size_bytes);
    out.fixed(link.checksum);
}

PageLink decode_page_link(Parser& parser, Offset bound) {
    PageLink link;
    link.offset = Offset{parser.number()};
    link.size_bytes = static_cast<std::uint32_t>(parser.number(max_page_bytes));
    link.checksum = parser.fixed<std::uint64_t>();
    parser.require(link.offset + link.size_bytes <= bound);
    return link;
}

std::uint64_t Filter::hash(std::string_view name) {
    return checksum(name);
}

void Filter::encode(std::span<const std::uint64_t> hashes, Buffer& out) {
    const std::size_t size_bytes = (hashes.size() * filter_bits_per_name + 7) / 8;
    char* const bits = out.extend(size_bytes);
    std::fill_n(bits, size_bytes, '\0');
    for (const std::uint64_t name_hash : hashes) {
        for (std::uint32_t probe = 0; probe < filter_probes; ++probe) {
            const std::uint64_t bit = filter_bit(name_hash, probe, size_bytes);
            bits[bit / 8] = static_cast<char>(bits[bit / 8] | 1 << bit % 8);
        }
    }
}

bool Filter::may_contain(std::uint64_t name_hash) const {
    for (std::uint32_t probe = 0; probe < filter_probes && !bits_.empty(); ++probe) {
        const std::uint64_t bit = filter_bit(name_hash, probe, bits_.size());
        if ((bits_[bit / 8] & 1 << bit % 8) == 0) return false;
    }
    return true;
}

std::optional<Page> Page::decode(const PageLink& link, std::string bytes) {
    if (bytes.size() != link.size_bytes || checksum(bytes) != link.checksum) return std::nullopt;
    Page page;
    page.offset_ = link.offset;
    page.bytes_ = std::move(bytes);
    Parser parser{page.bytes_};
    parser.string();
    // A name and its value take at least two bytes.
    page.names_.resize(parser.number(parser.rest().size() / 2));
    std::optional<std::string_view> previous;
    for (auto& [lead, start] : page.names_) {
        start = static_cast<std::uint32_t>(page.bytes_.size() - parser.rest().size());
        const std::string_view suffix = parser.string();
        parser.require(previous < suffix);
        previous = suffix;
        lead = lead_of<std::uint32_t>(suffix);
        parser.bytes(excess(parser.varint(), 1));
    }
    if (!parser.done() || page.names_.empty()) return std::nullopt;
    return page;
}

void Page::copy_name(std::size_t index, std::string& name) const {
    name.assign(prefix()).append(parser_at(names_[index].start).string());
}

bool Page::has_name(std::size_t index, std::string_view name) const {
    const std::string_view common = prefix();
    return name.starts_with(common) &&
           name.substr(common.size()) == parser_at(names_[index].start).string();
}

std::optional<std::string_view> Page::value(std::size_t index) const {
    Parser parser = parser_at(names_[index].start);
    parser.string();
    const std::uint64_t code = parser.varint();
    if (code == 0) return std::nullopt;
    return parser.bytes(code - 1);
}

std::optional<ChildLink> Page::child(std::size_t index) const {
    Parser parser{value(index).value_or("")};
    const PageLink link = decode_page_link(parser, offset_);
    if (!parser.ok()) return std::nullopt;
    return ChildLink{link, Filter{parser.rest()}};
}

std::size_t Page::lower_bound(std::string_view name) const {
    const std::string_view common = prefix();
    if (!name.starts_with(common)) return name < common ? 0 : size();
    name.remove_prefix(common.size());
    const std::uint32_t lead = lead_of<std::uint32_t>(name);
    const auto is_less = [&](const Name& listed) {
        return listed.lead != lead ? listed.lead < lead : parser_at(listed.start).string() < name;
    };
    return static_cast<std::size_t>(std::ranges::partition_point(names_, is_less) - names_.begin());
}

std::size_t PageBuilder::prefix_bytes(std::string_view name) const {
    if (items_.empty()) return name.size();
    return static_cast<std::size_t>(std::ranges::mismatch(name, name_of(items_.front())).in1 -
                                    name.begin());
}

std::size_t PageBuilder::bytes_with(std::string_view name, std::size_t value_bytes) const {
    return bytes_.size() + name.size() + value_bytes + 2 * (size() + 1) -
           size() * prefix_bytes(name);
}

void PageBuilder::add(std::string_view name, std::optional<std::string_view> value) {
    SF_ASSERT(items_.empty() || name > last_name());
    items_.push_back({bytes_.size(), name.size(), value ? value->size() + 1 : 0});
    bytes_.bytes(name);
    bytes_.bytes(value.value_or(""));
}

void PageBuilder::encode(Buffer& out) const {
    const std::size_t common_bytes = prefix_bytes(last_name());
    out.string(last_name().substr(0, common_bytes));
    out.varint(size());
    for (const Item& item : items_) {
        out.string(name_of(item).substr(common_bytes));
        out.varint(item.value_code);
        out.bytes(bytes_.view().substr(item.start + item.name_bytes, excess(item.value_code, 1)));
    }
}

void PageBuilder::encode_filter(Buffer& out) const {
    std::vector<std::uint64_t> hashes;
    hashes.reserve(size());
    for (const Item& item : items_) hashes.push_back(Filter::hash(name_of(item)));
    Filter::encode(hashes, out);
}

void PageBuilder::clear() {
    bytes_.clear();
    items_.clear();
}

}  // namespace streamfile::detail
