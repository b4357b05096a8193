#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace singa {

/// Decides what a table's file leaves open. singa asks for one of these where it needs it.
struct TableOptions {
  enum class DecimalMark : uint8_t { kPoint, kComma };
  enum class DateOrder : uint8_t { kDayFirst, kMonthFirst };

  std::optional<DecimalMark> decimal_mark = {};  ///< For numbers such as 1.200.
  std::optional<DateOrder> date_order = {};      ///< For dates such as 03/04/2025.
  std::optional<bool> header = {};               ///< Whether a line has the names of the columns.
  std::string sheet = {};                        ///< Of a workbook.

  bool operator==(const TableOptions&) const = default;
};

}  // namespace singa
