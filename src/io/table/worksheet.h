#pragma once

// The XML of one sheet of a workbook, as ECMA-376 describes it.

#include <string>
#include <vector>

#include "io/formats/xml.h"

namespace singa::io {

/// What the sheets of a workbook share.
struct WorkbookParts {
  /// What a number stands for, by the format that it is shown in.
  enum class Shown : uint8_t { kNumber, kPercent, kDate, kClock };

  std::vector<std::string> strings;
  std::vector<Shown> styles;
  bool counts_from_1904 = false;
};

/// Writes a sheet as CSV, with each row on the line of its number. Rows end at their last cell.
class WorksheetToCsv final : public XmlHandler {
 public:
  /// `parts` must outlive it.
  WorksheetToCsv(const WorkbookParts& parts, std::string source)
      : parts_(parts), source_(std::move(source)) {}

  void Open(std::string_view name, const Attributes& attributes) override;
  void Text(std::string_view piece) override;
  void Close(std::string_view name) override;

  std::string Take() &&;

 private:
  [[noreturn]] void FailUncalculated(size_t row) const;
  std::string CellText() const;
  void WriteCell();

  const WorkbookParts& parts_;
  std::string source_, text_;
  size_t row_ = 1, rows_seen_ = 0;  // From 1.
  size_t written_ = 0;              // How many separators the row has so far.
  size_t uncalculated_ = 0;         // The first row with a formula over a range that has no result.
  // These are of the cell that is being read.
  size_t column_ = 0, next_column_ = 0, style_ = 0;
  std::string type_, value_;
  bool in_value_ = false, in_phonetics_ = false, has_formula_ = false, has_range_ = false;
};

}  // namespace singa::io
