#pragma once

#include "format/bytes/bytes.hpp"

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The pages of a sorted run. A page lists names in order, each with a value. In a leaf the values
// are those of the catalog. In an inner page each value is a link to a page of the level below, and
// each name is the last name under that link.
namespace streamfile::detail {

/// The first bytes of a name, as a number that sorts as they do.
template <class Number>
Number lead_of(std::string_view name) {
    Number lead = 0;
    for (std::size_t index = 0; index < sizeof lead; ++index) {
        lead = lead << 8 | (index < name.size() ? static_cast<std::uint8_t>(name[index]) : 0U);
    }
    return lead;
}

/// Says where a page is stored, and holds its checksum. So no other page passes in its place.
struct PageLink {
    Offset offset{};
    std::uint32_t size_bytes = 0;
    std::uint64_t checksum = 0;

    /// Where the second copy of an inner page lies. The copies share no page of the disk, so that
    /// one bad sector cannot take both.
    [[nodiscard]] Offset second_copy() const { return page_ceiling(offset + size_bytes); }
    bool operator==(const PageLink&) const = default;
};

void encode_page_link(const PageLink& link, Buffer& out);
/// It is a parse error if the page ends after `bound`.
PageLink decode_page_link(Parser& parser, Offset bound);

/// A Bloom filter over the names of one leaf. It is stored with the link to the leaf, so that a
/// search for a name which the leaf lacks rarely has to read the leaf.
class Filter {
public:
    Filter() = default;
    explicit Filter(std::string_view bits) : bits_(bits) {}

    /// What a filter needs to know of a name.
    static std::uint64_t hash(std::string_view name);
    /// Appends the bits of a filter over the names that have these hashes.
    static void encode(std::span<const std::uint64_t> hashes, Buffer& out);

    /// False if the leaf surely lacks the name with this hash. A filter with no bits rules out
    /// nothing.
    [[nodiscard]] bool may_contain(std::uint64_t name_hash) const;
    [[nodiscard]] std::string_view bits() const { return bits_; }

private:
    std::string_view bits_;
};

/// A value of an inner page.
struct ChildLink {
    PageLink page;
    /// The filter of the page, if the page is a leaf.
    Filter filter;
};

/// A page that has been read and checked.
class Page {
public:
    /// Returns nothing unless `bytes` are the page that `link` describes, and are well formed.
    static std::optional<Page> decode(const PageLink& link, std::string bytes);

    /// The number of names, which is at least 1.
    [[nodiscard]] std::size_t size() const { return names_.size(); }
    /// Replaces `name` with the name at `index`.
    void copy_name(std::size_t index, std::string& name) const;
    [[nodiscard]] bool has_name(std::size_t index, std::string_view name) const;
    /// The value at `index`, or nothing if the name is a tombstone.
    [[nodiscard]] std::optional<std::string_view> value(std::size_t index) const;
    /// The value at `index` of an inner page, or nothing if it is no valid link.
    [[nodiscard]] std::optional<ChildLink> child(std::size_t index) const;
    /// The index of the first name that is not less than `name`, or `size()` if there is none.
    [[nodiscard]] std::size_t lower_bound(std::string_view name) const;

    [[nodiscard]] std::size_t memory_bytes() const {
        return sizeof(Page) + bytes_.capacity() + names_.capacity() * sizeof(Name);
    }

private:
    struct Name {
        /// The `lead_of` what follows the prefix. Most steps of a search need no more than this,
        /// which saves them a cache miss.
        std::uint32_t lead = 0;
        /// The index in `bytes_` at which the name is stored.
        std::uint32_t start = 0;
    };

    [[nodiscard]] Parser parser_at(std::uint32_t start) const {
        return Parser{std::string_view{bytes_}.substr(start)};
    }
    /// The bytes that all names of the page start with.
    [[nodiscard]] std::string_view prefix() const { return parser_at(0).string(); }

    Offset offset_{};
    std::string bytes_;
    std::vector<Name> names_;
};

/// Collects the names of one page, in order.
class PageBuilder {
public:
    [[nodiscard]] std::size_t size() const { return items_.size(); }
    /// Roughly how large the page would be with one more name, whose value has `value_bytes`.
    [[nodiscard]] std::size_t bytes_with(std::string_view name, std::size_t value_bytes) const;
    /// Adds a name, which must be greater than the last. Without a value it is a tombstone.
    void add(std::string_view name, std::optional<std::string_view> value);

    /// These three need at least one name.
    [[nodiscard]] std::string_view last_name() const { return name_of(items_.back()); }
    void encode(Buffer& out) const;
    void encode_filter(Buffer& out) const;

    void clear();

private:
    /// Where a name lies in `bytes_`. Its value follows it.
    struct Item {
        std::size_t start = 0;
        std::size_t name_bytes = 0;
        /// The size of the value plus 1, or 0 for a tombstone.
        std::size_t value_code = 0;
    };

    [[nodiscard]] std::string_view name_of(const Item& item) const {
        return bytes_.view().substr(item.start, item.name_bytes);
    }
    /// The number of leading bytes that `name` has in common with the first name.
    [[nodiscard]] std::size_t prefix_bytes(std::string_view name) const;

    Buffer bytes_;
    std::vector<Item> items_;
};

}  // namespace streamfile::detail
