#pragma once

// Numbers as people write them: "$2,301.00", "12,5 %", "(1 200)" or "70 kg".

#include <cmath>
#include <optional>
#include <string_view>

namespace singa::io {

/// A double keeps so many decimal digits.
inline constexpr size_t kExactDigits = 15;

/// One cell alone does not always show which mark is the decimal one, so it has both readings.
struct WrittenNumber {
  /// With a decimal point, and with a decimal comma. At most one is NaN, as it does not fit.
  double with_point = NAN, with_comma = NAN;
  std::string_view unit = {};  ///< A part of the cell, such as "$", "%" or "kg".

  bool fits_both() const { return !std::isnan(with_point) && !std::isnan(with_comma); }
  /// As "1.200" is.
  bool ambiguous() const { return fits_both() && with_point != with_comma; }
};

/// Returns nothing unless the trimmed cell is a number, with at most a currency before it or a unit
/// after it.
std::optional<WrittenNumber> ReadNumber(std::string_view cell);

bool IsCurrency(std::string_view unit);

}  // namespace singa::io
