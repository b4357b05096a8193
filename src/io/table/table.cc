#include "io/table/table.h"

#include "core/check.h"
#include "core/text.h"
#include "io/table/cell_text.h"

namespace singa::io {
namespace {

constexpr size_t kSeveralColumns = SIZE_MAX;

}  // namespace

Table::Table(std::string source, std::vector<std::string> names)
    : columns(names.size()), source_(std::move(source)), names_(std::move(names)) {
  for (size_t column = 0; column < names_.size(); ++column) Index(column);
}

void Table::Index(size_t column) {
  if (names_[column].empty()) return;
  by_name_.emplace(names_[column], column);
  const auto [known, added] = by_key_.emplace(HeaderKey(names_[column]), column);
  if (!added) known->second = kSeveralColumns;
}

std::string Table::Locate(size_t row) const { return fmt::format("{}:{}", source_, lines[row]); }

std::optional<size_t> Table::Find(const std::string& name) const {
  if (const auto exact = by_name_.find(name); exact != by_name_.end()) return exact->second;
  const auto alike = by_key_.find(HeaderKey(name));
  if (name.empty() || alike == by_key_.end() || alike->second == kSeveralColumns)
    return std::nullopt;
  return alike->second;
}

size_t Table::IndexOf(const std::string& name) const {
  if (const std::optional<size_t> column = Find(name)) return *column;
  Fail("{}: there is no column \"{}\"{}; {}", source_, name,
       has_header ? "" : ", and the file seems to have no header", Suggest(name, names_));
}

size_t Table::AddColumn(const std::string& name) {
  names_.push_back(name);
  Index(columns.size());
  Cells& cells = columns.emplace_back();
  for (size_t row = 0; row < rows(); ++row) cells.Append({});
  return columns.size() - 1;
}

void Table::KeepRows(const std::vector<bool>& kept) {
  for (Cells& cells : columns) {
    Cells left;
    for (size_t row = 0; const std::string_view cell : cells) {
      if (kept[row++]) left.Append(cell);
    }
    cells = std::move(left);
  }
  std::map<size_t, std::string> moved;
  for (size_t row = 0, place = 0; row < rows() && !faults.empty(); place += kept[row++] ? 1 : 0) {
    if (kept[row] && faults.contains(row)) moved.emplace(place, std::move(faults[row]));
  }
  faults = std::move(moved);
  io::KeepRows(kept, lines);
}

}  // namespace singa::io
