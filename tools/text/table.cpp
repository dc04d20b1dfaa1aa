#include "tools/text/table.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace streamfile::tools {

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), widths_(columns_.size()) {
    std::vector<std::string> titles;
    for (const Column& column : columns_) titles.push_back(column.title);
    add(std::move(titles));
}

void Table::add(std::vector<std::string> row) {
    assert(row.size() == columns_.size());
    for (std::size_t column = 0; column < row.size(); ++column) {
        widths_[column] = std::max(widths_[column], row[column].size());
    }
    rows_.push_back(std::move(row));
}

std::string Table::text() const {
    std::string text;
    for (const auto& row : rows_) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            const std::string padding(widths_[column] - row[column].size(), ' ');
            const bool left = columns_[column].align == Align::left;
            text += left ? row[column] + padding : padding + row[column];
            text += "  ";
        }
        text.erase(text.find_last_not_of(' ') + 1);
        text += '\n';
    }
    return text;
}

}  // namespace streamfile::tools
