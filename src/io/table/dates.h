#pragma once

// Dates and times as people write them. A time is in seconds since the start of 1970, by the clock
// that it is written in: a zone is passed over, as the hour of the day is what matters to a net.

#include <chrono>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

namespace singa::io {

inline constexpr double kSecondsPerDay = 86400;

/// One cell alone does not always show which number is the day, so it has both readings.
struct WrittenDate {
  double day_first = NAN, month_first = NAN;  ///< At most one is NaN, as it does not fit.
  bool has_day = true;                        ///< Otherwise it is a time of day, or a duration.

  /// As "03/04/2025" is.
  bool ambiguous() const {
    return !std::isnan(day_first) && !std::isnan(month_first) && day_first != month_first;
  }
};

/// Returns nothing unless the trimmed cell is a date, a month, a quarter or a time.
std::optional<WrittenDate> ReadDate(std::string_view cell);

/// Returns the end of a date such as "2024-10-27 02:00+01:00" from its sign on, or else nothing.
std::string_view OffsetIn(std::string_view date);

std::chrono::sys_days DayOf(double time);
double TimeOf(std::chrono::sys_days day);
/// As in "2025-03-04", or `with_clock` as in "2025-03-04 14:30:00".
std::string FormatTime(double time, bool with_clock);

}  // namespace singa::io
