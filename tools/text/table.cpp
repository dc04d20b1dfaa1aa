#include "tools/text/table.hpp"

#include "format/errors/assert.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

namespace streamfile::tools {
namespace {

constexpr std::string_view gap = "  ";
/// A table that is too wide is narrowed in three steps. First its `Align::name` columns are cut to
/// `readable_name` characters, then whole columns are left out, and last the name columns are cut
/// to `shortest_name` characters.
constexpr std::size_t readable_name = 24;
constexpr std::size_t shortest_name = 8;

/// Shortens a cell by replacing its middle with `..`, since names often differ only at the end.
std::string shortened(const std::string& cell, std::size_t width) {
    if (cell.size() <= width) return cell;
    const std::size_t head = (width - 2) / 2;
    return cell.substr(0, head) + ".." + cell.substr(cell.size() - (width - 2 - head));
}

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), widths_(columns_.size()) {
    std::vector<std::string> titles;
    for (const Column& column : columns_) titles.push_back(column.title);
    add(std::move(titles));
}

void Table::add(std::vector<std::string> row) {
    SF_ASSERT(row.size() == columns_.size());
    for (std::size_t column = 0; column < row.size(); ++column) {
        widths_[column] = std::max(widths_[column], row[column].size());
    }
    rows_.push_back(std::move(row));
}

std::vector<std::size_t> Table::widths_within(std::size_t width) const {
    std::vector<std::size_t> widths = widths_;
    const auto fits = [&] {
        std::size_t total = 0;
        for (const std::size_t own : widths) total += own == 0 ? 0 : own + gap.size();
        return total <= gap.size() || total - gap.size() <= width;
    };
    // Narrows the `Align::name` columns to the greatest width that fits, but not below `least`.
    // Returns whether the table fits.
    const auto cut_names = [&](std::size_t least) {
        for (std::size_t most = std::ranges::max(widths_); most >= least; --most) {
            for (std::size_t column = 0; column < widths.size(); ++column) {
                if (columns_[column].align != Align::name || widths[column] == 0) continue;
                widths[column] = std::min(widths_[column], most);
            }
            if (fits()) return true;
        }
        return fits();
    };
    for (int rank = std::ranges::max(columns_, {}, &Column::rank).rank;
         rank > 0 && !cut_names(readable_name); --rank) {
        for (std::size_t column = 0; column < widths.size(); ++column) {
            if (columns_[column].rank == rank) widths[column] = 0;
        }
    }
    cut_names(shortest_name);
    return widths;
}

std::vector<std::string> Table::lines(std::size_t width) const {
    const std::vector<std::size_t> widths = widths_within(width);
    std::vector<std::string> lines;
    for (const auto& row : rows_) {
        std::string& line = lines.emplace_back();
        for (std::size_t column = 0; column < row.size(); ++column) {
            if (widths[column] == 0) continue;
            const std::string cell = shortened(row[column], widths[column]);
            const std::string padding(widths[column] - cell.size(), ' ');
            line += columns_[column].align == Align::right ? padding + cell : cell + padding;
            line += gap;
        }
        line.erase(line.find_last_not_of(' ') + 1);
    }
    return lines;
}

std::string Table::text() const {
    std::string text;
    for (const std::string& line : lines()) text.append(line).push_back('\n');
    return text;
}

}  // namespace streamfile::tools
