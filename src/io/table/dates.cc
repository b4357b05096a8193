#include "io/table/dates.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/text.h"
#include "io/formats/delimited_text.h"
#include "io/table/cell_text.h"

namespace singa::io {
namespace {

constexpr std::string_view kDigitCharacters = "0123456789";

/// In English, German, French, Spanish, Italian and Portuguese.
constexpr std::array<std::string_view, 12> kMonthNames = {
    " january januar jänner janvier enero gennaio janeiro",
    " february februar février febrero febbraio fevereiro",
    " march märz mrz mars marzo março",
    " april avril abril aprile",
    " may mai mayo maggio maio",
    " june juni juin junio giugno junho",
    " july juli juillet julio luglio julho",
    " august août agosto",
    " september septembre septiembre settembre setembro",
    " october oktober octobre octubre ottobre outubro",
    " november novembre noviembre novembro",
    " december dezember décembre diciembre dicembre dezembro"};
constexpr std::string_view kWeekdayNames =
    " monday tuesday wednesday thursday friday saturday sunday";

bool StartsAName(std::string_view names, const std::string& word) {
  return word.size() >= 3 && names.find(" " + word) != std::string_view::npos;
}

/// The numbers and words of a date.
struct DateParts {
  struct Number {
    int value = 0;
    size_t digits = 0;
  };

  std::array<Number, 3> numbers = {};
  size_t count = 0;
  int month = 0;        ///< If a word names it.
  int quarter_at = -1;  ///< Which number follows a "Q".
  char mark = 0;        ///< The first that is no space or comma.
  bool month_leads = false;

  /// Returns false for a word that no date has.
  bool AddWord(const std::string& word) {
    constexpr std::array<std::string_view, 9> kFillers = {"st", "nd", "rd", "th", "of",
                                                          "de", "年", "月", "日"};
    const auto* const named = std::ranges::find_if(
        kMonthNames, [&](std::string_view names) { return StartsAName(names, word); });
    if (named != kMonthNames.end() && month == 0) {
      month = static_cast<int>(named - kMonthNames.begin()) + 1;
      month_leads = count == 0;
      return true;
    }
    if (word == "q") quarter_at = static_cast<int>(count);
    if (word == "年") mark = '-';
    return word == "q" || StartsAName(kWeekdayNames, word) ||
           std::ranges::count(kFillers, word) > 0;
  }

  bool Read(std::string_view text) {
    while (!text.empty()) {
      const char c = text.front();
      size_t size = 1;
      if (c >= '0' && c <= '9') {
        size = std::min(text.find_first_not_of(kDigitCharacters), text.size());
        if (count == numbers.size() || size > 8) return false;
        const std::string_view digits = text.substr(0, size);
        std::from_chars(digits.data(), digits.data() + digits.size(), numbers[count].value);
        numbers[count++].digits = size;
      } else if (c == '-' || c == '/' || c == '.') {
        if (count == 0 && month == 0) return false;
        if (mark == 0) mark = c;
      } else if (c != ' ' && c != ',') {
        size = std::min(text.find_first_of("0123456789-/., "), text.size());
        if (!AddWord(Normalized(text.substr(0, size)))) return false;
      }
      text.remove_prefix(size);
    }
    return true;
  }
};

/// Returns NaN for a day that does not exist. Two digits are a year from 1969 to 2068, as in POSIX.
double StartOf(DateParts::Number year, int month, int day) {
  if (year.digits == 2) year.value += year.value < 69 ? 2000 : 1900;
  if (year.value < 1600 || year.value > 2200 || month > 12 || day > 31) return NAN;
  const std::chrono::year_month_day date = std::chrono::year(year.value) / month / day;
  return date.ok() ? TimeOf(date) : NAN;
}

WrittenDate Certain(double time) { return {time, time}; }

WrittenDate DateOfNumbers(const DateParts& parts) {
  const auto& [a, b, c] = parts.numbers;
  if (parts.count == 1 && a.digits == 8 && parts.mark == 0)
    return Certain(StartOf({a.value / 10000, 4}, a.value / 100 % 100, a.value % 100));
  if (parts.mark == 0) return {};
  if (parts.count == 2 && parts.mark != '.') {
    if (a.digits == 4 && b.digits <= 2) return Certain(StartOf(a, b.value, 1));
    if (b.digits == 4 && a.digits <= 2) return Certain(StartOf(b, a.value, 1));
  }
  if (parts.count != 3 || b.digits > 2) return {};
  if (a.digits == 4) return Certain(StartOf(a, b.value, c.value));
  if (parts.mark != '.') return {StartOf(c, b.value, a.value), StartOf(c, a.value, b.value)};
  const bool version = c.digits == 2 && a.digits + b.digits < 4;  // Such as 1.2.10.
  return version ? WrittenDate() : Certain(StartOf(c, b.value, a.value));
}

WrittenDate DateOf(const DateParts& parts) {
  const auto& [a, b, c] = parts.numbers;
  if (parts.quarter_at >= 0) {
    if (parts.count != 2 || parts.quarter_at > 1 || parts.month != 0) return {};
    const int quarter = parts.numbers[parts.quarter_at].value;
    return Certain(StartOf(parts.numbers[1 - parts.quarter_at], 3 * quarter - 2, 1));
  }
  if (parts.month == 0) return DateOfNumbers(parts);
  if (parts.count == 2)
    return Certain(a.digits == 4 ? StartOf(a, parts.month, b.value)
                                 : StartOf(b, parts.month, a.value));
  // Excel shows a month as "Jan-24".
  const bool year = a.digits == 4 || (parts.month_leads && parts.mark == '-');
  return parts.count == 1 && year ? Certain(StartOf(a, parts.month, 1)) : WrittenDate();
}

bool IsZone(std::string_view text) {
  if (text.starts_with("utc") || text.starts_with("gmt")) text.remove_prefix(3);
  if (text.starts_with('+') || text.starts_with('-'))
    return text.find_first_not_of("0123456789:", 1) == std::string_view::npos;
  return text.empty() || text == "z" || (text.size() <= 4 && text.ends_with('t'));
}

/// Returns the seconds of a time such as "2:30:15.5 PM", or NaN.
double ReadClock(std::string_view text) {
  std::array<double, 3> numbers = {};
  size_t count = 0;
  for (bool more = true; more && count < numbers.size(); ++count) {
    const size_t size = std::min(
        text.find_first_not_of(count == 2 ? "0123456789." : kDigitCharacters), text.size());
    numbers[count] = count > 0 && size < 2 ? NAN : ParseNumber(text.substr(0, size)).value_or(NAN);
    more = count < 2 && text.substr(size).starts_with(':');
    text.remove_prefix(size + (more ? 1 : 0));
  }
  auto [hours, minutes, seconds] = numbers;
  const std::string lowered = Lowered(std::string(Trimmed(text)));
  std::string_view rest = lowered;
  if (rest.starts_with("am") || rest.starts_with("pm")) {
    hours = std::fmod(hours, 12) + (rest.front() == 'p' ? 12 : 0);
    rest = Trimmed(rest.substr(2));
  }
  return minutes < 60 && seconds < 61 && IsZone(rest) ? (hours * 60 + minutes) * 60 + seconds : NAN;
}

}  // namespace

std::optional<WrittenDate> ReadDate(std::string_view cell) {
  constexpr size_t kLongest = 64;
  if (cell.size() > kLongest || cell.find_first_of(kDigitCharacters) == std::string_view::npos)
    return std::nullopt;
  double clock = 0;
  if (const size_t colon = cell.find(':'); colon != std::string_view::npos) {
    const size_t start = cell.substr(0, colon).find_last_not_of(kDigitCharacters) + 1;
    clock = ReadClock(cell.substr(start));
    if (std::isnan(clock) || colon - start > 3) return std::nullopt;
    if (start == 0) return WrittenDate{clock, clock, false};
    cell = cell.substr(0, cell[start - 1] == 'T' ? start - 1 : start);
  }
  DateParts parts;
  if (!parts.Read(cell) || clock > kSecondsPerDay) return std::nullopt;
  const WrittenDate date = DateOf(parts);
  if (std::isnan(date.day_first) && std::isnan(date.month_first)) return std::nullopt;
  return WrittenDate{date.day_first + clock, date.month_first + clock};
}

std::string_view OffsetIn(std::string_view date) {
  return date.substr(std::min(date.find_first_of("+-", date.find(':')), date.size()));
}

std::chrono::sys_days DayOf(double time) {
  return std::chrono::sys_days(std::chrono::days(std::llround(std::floor(time / kSecondsPerDay))));
}

double TimeOf(std::chrono::sys_days day) {
  return static_cast<double>(day.time_since_epoch().count()) * kSecondsPerDay;
}

std::string FormatTime(double time, bool with_clock) {
  time = std::round(time);
  const std::chrono::year_month_day date(DayOf(time));
  const std::string day =
      fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                  static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  const int64_t seconds = std::llround(time - TimeOf(DayOf(time)));
  return with_clock ? fmt::format("{} {:02}:{:02}:{:02}", day, seconds / 3600, seconds / 60 % 60,
                                  seconds % 60)
                    : day;
}

}  // namespace singa::io
