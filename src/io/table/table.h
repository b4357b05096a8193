#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace singa::io {

/// The cells of one column, which take no more room than they do in a file. They are read in order.
class Cells {
 public:
  class Iterator {
   public:
    using value_type = std::string_view;
    using difference_type = ptrdiff_t;

    Iterator() = default;
    explicit Iterator(const char* cell) : cell_(cell) {}

    std::string_view operator*() const { return cell_; }
    Iterator& operator++() { return *this = Iterator(cell_.data() + cell_.size() + 1); }
    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator& other) const { return cell_.data() == other.cell_.data(); }

   private:
    std::string_view cell_;
  };

  /// The cell must have no zero byte.
  void Append(std::string_view cell) { text_.append(cell).push_back('\0'); }
  size_t bytes() const { return text_.size(); }
  /// There must be a cell.
  std::string_view back() const {
    const std::string_view cells(text_.data(), text_.size() - 1);
    return cells.substr(cells.rfind('\0') + 1);
  }

  Iterator begin() const { return Iterator(text_.data()); }
  struct End {
    const char* text;
    bool operator==(const Iterator& at) const { return (*at).data() == text; }
  };
  End end() const { return {text_.data() + text_.size()}; }

 private:
  std::string text_;  // Each cell is followed by a zero.
};

/// Rows under named columns. Every failure is an InputError.
class Table {
 public:
  /// A name may be empty.
  Table(std::string source, std::vector<std::string> names);

  const std::string& source() const { return source_; }
  const std::vector<std::string>& names() const { return names_; }
  size_t rows() const { return lines.size(); }
  /// As in "data.csv:12".
  std::string Locate(size_t row) const;

  /// Returns the column of that name, or else the only one that has the same HeaderKey.
  std::optional<size_t> Find(const std::string& name) const;
  /// The same, but it throws, with the nearest name, if there is none.
  size_t IndexOf(const std::string& name) const;
  /// Adds a column whose cells are all empty.
  size_t AddColumn(const std::string& name);
  /// Takes out the rows that are false. A column without cells is left so.
  void KeepRows(const std::vector<bool>& kept);

  std::vector<Cells> columns;  ///< One for each name.
  std::vector<int64_t> lines;  ///< One for each row.
  char separator = ',';        ///< It hints at the decimal mark.
  bool has_header = true;
  /// For each of the first columns, whether its cells were numbers and not text. Their decimal mark
  /// is then a point.
  std::vector<bool> typed;
  bool keeps_all_rows = false;  ///< Whether even a row of totals counts.
  /// Why some rows could not be cut into cells, by their numbers. Their cells are empty.
  std::map<size_t, std::string> faults;
  std::vector<std::string> remarks;  ///< For people: what was passed over.

 private:
  void Index(size_t column);

  std::string source_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, size_t> by_name_, by_key_;
};

/// The same as Table::KeepRows for one value of each row.
template <typename Value>
void KeepRows(const std::vector<bool>& kept, std::vector<Value>& values) {
  size_t count = 0;
  for (size_t row = 0; row < values.size(); ++row) {
    if (kept[row]) values[count++] = values[row];
  }
  values.resize(count);
}

}  // namespace singa::io
