#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace streamfile::tools {

/// Columns of ASCII text, each as wide as its widest cell.
class Table {
public:
    enum class Align : std::uint8_t { left, right };

    struct Column {
        std::string title;
        Align align = Align::right;
    };

    explicit Table(std::vector<Column> columns);

    /// Takes one cell for each column.
    void add(std::vector<std::string> row);

    [[nodiscard]] std::string text() const;

private:
    std::vector<Column> columns_;
    std::vector<std::size_t> widths_;
    std::vector<std::vector<std::string>> rows_;
};

}  // namespace streamfile::tools
