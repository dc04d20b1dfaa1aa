#pragma once

/// @file
/// The headers of a record, which are pairs of a name and a value.

#include <streamfile/export.hpp>

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

namespace streamfile {

namespace detail {
struct HeadersAccess;
}

/// One header. Its name and its value may hold any bytes.
struct Header {
    Header() = default;
    // This constructor is a template so that the list `{{"a", "1"}, {"b", "2"}}` cannot be taken
    // for a single header. If the parameters were plain `string_view`s, `{"a", "1"}` would convert
    // to one, with the two literals as its begin and end pointers.
    template <std::convertible_to<std::string_view> Name,
              std::convertible_to<std::string_view> Value>
    constexpr Header(const Name& header_name, const Value& header_value)
        : name(header_name), value(header_value) {}

    std::string_view name;
    std::string_view value;

    bool operator==(const Header&) const = default;
};

/// A view of a record's headers, in their original order and with the case of their names
/// unchanged. Like `std::string_view`, it does not own the bytes.
class STREAMFILE_API HeadersView {
public:
    /// Yields each `Header` by value. The iterator and the headers are valid as long as the
    /// underlying bytes are.
    class Iterator {
    public:
        using iterator_category = std::input_iterator_tag;
        using value_type = Header;
        using difference_type = std::ptrdiff_t;
        using pointer = void;
        using reference = Header;

        Iterator() = default;
        Header operator*() const;
        Iterator& operator++();
        Iterator operator++(int);
        bool operator==(const Iterator& other) const { return rest_.size() == other.rest_.size(); }

    private:
        friend HeadersView;
        explicit Iterator(std::string_view rest) : rest_(rest) {}
        std::string_view rest_;
    };

    HeadersView() = default;

    [[nodiscard]] Iterator begin() const { return Iterator{encoded_}; }
    [[nodiscard]] Iterator end() const { return Iterator{encoded_.substr(encoded_.size())}; }
    [[nodiscard]] bool empty() const { return encoded_.empty(); }
    /// Returns the number of headers, in linear time.
    [[nodiscard]] std::size_t size() const;
    /// Returns the value of the first header with this name, whatever its ASCII case.
    [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const;

    bool operator==(const HeadersView&) const = default;

private:
    friend detail::HeadersAccess;
    std::string_view encoded_;
};

/// Headers that own their bytes. Changing them invalidates the views taken from them. Only one
/// thread at a time may change them. The limits are checked when a record is appended or added to a
/// batch, not here.
class STREAMFILE_API Headers {
public:
    Headers() = default;
    /// Copies a list of headers, such as `{{"a", "1"}, {"b", "2"}}`.
    Headers(std::initializer_list<Header> headers);
    /// Copies the headers that `view` refers to.
    Headers(HeadersView view);

    /// Appends a header, even if the name is already there.
    void add(std::string_view name, std::string_view value);
    /// Removes every header with this name, whatever its ASCII case, and appends this one.
    void set(std::string_view name, std::string_view value);
    /// Removes every header with this name, whatever its ASCII case.
    void erase(std::string_view name);

    /// Returns a view that is valid until the headers are changed, moved or destroyed.
    [[nodiscard]] HeadersView view() const;
    operator HeadersView() const { return view(); }

    [[nodiscard]] HeadersView::Iterator begin() const { return view().begin(); }
    [[nodiscard]] HeadersView::Iterator end() const { return view().end(); }
    [[nodiscard]] bool empty() const { return encoded_.empty(); }
    /// Returns the number of headers, in linear time.
    [[nodiscard]] std::size_t size() const { return view().size(); }
    /// Returns the value of the first header with this name, whatever its ASCII case.
    [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const {
        return view().find(name);
    }

    bool operator==(const Headers&) const = default;

private:
    std::string encoded_;
};

}  // namespace streamfile
