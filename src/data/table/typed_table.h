#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "data/table/column.h"
#include "io/table/table_reader.h"
#include "singa/data/table_options.h"

namespace singa::data {

using ColumnNames = google::protobuf::RepeatedPtrField<std::string>;

/// Returns whether a list of columns in a job has that name, in any spelling.
bool Lists(const ColumnNames& names, const std::string& name);

/// Writes the options that are set into `conf`.
void ApplyTableOptions(const TableOptions& options, TableProto& conf);
/// Returns what an input knows of its table's file.
io::TableHints HintsOf(const LayerProto& input);

/// A table whose columns are turned from cells into values when they are first needed. Every
/// failure is an InputError.
class TypedTable {
 public:
  /// Reads the input's file, without its rows of totals.
  static TypedTable Open(const LayerProto& input);
  static TypedTable Open(const LayerProto& input, const io::TableHints& hints);
  /// `conventions` are those of the earlier parts of its file.
  explicit TypedTable(io::Table cells, const Conventions& conventions = {})
      : cells_(std::move(cells)), conventions_(conventions) {}

  /// A column that has been parsed has no cells any more.
  const io::Table& cells() const { return cells_; }
  const std::string& source() const { return cells_.source(); }
  size_t rows() const { return cells_.rows(); }
  const Conventions& conventions() const { return conventions_; }

  /// Parses those columns as the input says, or as it has fitted them.
  void Parse(std::span<const std::string> names, const LayerProto& input);
  /// It must have been parsed.
  Column& operator[](const std::string& name) { return columns_.at(cells_.IndexOf(name)); }
  /// Throws if one of those columns cannot be used, and adds a notice for each that has bad cells.
  void RequireSound(std::span<const std::string> names, std::vector<std::string>& notices);

  /// Takes out the rows that are false.
  void KeepRows(const std::vector<bool>& kept);
  /// Makes the rows these, which may repeat. Only the parsed columns are left.
  void GatherRows(std::span<const size_t> rows);
  /// Frees the cells of the columns that have not been parsed.
  void DropCells();

 private:
  io::Table cells_;
  std::map<size_t, Column> columns_;  // By their places.
  Conventions conventions_;
};

}  // namespace singa::data
