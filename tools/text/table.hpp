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
        /// Left, and where room is short `..` stands for the middle.
        name,
    };

    struct Column {
        std::string title;
        Align align = Align::right;
        /// Where room is short, columns are left out from the highest rank down. Rank 0 stays.
        int rank = 0;
    };

    explicit Table(std::vector<Column> columns);

    /// Takes one cell for each column.
    void add(std::vector<std::string> row);

    /// The titles, and then the rows. They are wider than asked only if what must stay is.
    [[nodiscard]] std::vector<std::string> lines(std::size_t width = unlimited) const;
    [[nodiscard]] std::string text() const;

private:
    /// 0 for a column that is left out.
    [[nodiscard]] std::vector<std::size_t> widths_within(std::size_t width) const;

    std::vector<Column> columns_;
    std::vector<std::size_t> widths_;
    std::vector<std::vector<std::string>> rows_;
};

}  // namespace streamfile::tools
