#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace streamfile::tools {

inline constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

/// Columns of ASCII text, each as wide as its widest cell.
class Table {
public:
    enum class Align : std::uint8_t {
        left,
        right,
        /// Left-aligned. If the table is too wide, the middle of a long cell is replaced with `..`.
        name,
    };

    struct Column {
        std::string title;
        Align align = Align::right;
        /// If the table is too wide, columns are left out from the highest rank down. A column of
        /// rank 0 is never left out.
        int rank = 0;
    };

    explicit Table(std::vector<Column> columns);

    /// Adds a row, which must have one cell for each column.
    void add(std::vector<std::string> row);

    /// Returns the line of column titles, and then a line for each row. The lines are wider than
    /// `width` only if the columns that are never left out do not fit, even after their
    /// `Align::name` cells are shortened.
    [[nodiscard]] std::vector<std::string> lines(std::size_t width = unlimited) const;
    [[nodiscard]] std::string text() const;

private:
    /// Returns the width of each column, which is 0 for one that is left out.
    [[nodiscard]] std::vector<std::size_t> widths_within(std::size_t width) const;

    std::vector<Column> columns_;
    std::vector<std::size_t> widths_;
    std::vector<std::vector<std::string>> rows_;
};

}  // namespace streamfile::tools
