#include "data/table/time_grid.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "io/formats/delimited_text.h"
#include "io/table/dates.h"

namespace singa::data {
namespace {

namespace chrono = std::chrono;

constexpr double kSecondsPerHour = 3600;

int64_t MonthsUpTo(double time) {
  const chrono::year_month_day date(io::DayOf(time));
  return 12 * int64_t{int{date.year()}} + unsigned{date.month()};
}

bool IsWeekend(double time) { return chrono::weekday(io::DayOf(time)).iso_encoding() > 5; }

/// A weekend counts as its Friday.
int64_t WeekdaysUpTo(double time) {
  const int64_t weekday = chrono::weekday(io::DayOf(time)).iso_encoding() - 1;
  const int64_t monday = io::DayOf(time).time_since_epoch().count() - weekday;
  return (monday + 3) / 7 * 5 + std::min<int64_t>(weekday, 4);
}

/// Returns 0.1 for the float that is nearest to that.
double AsWritten(float gap) {
  return gap == std::floor(gap) ? gap : io::ParseNumber(fmt::format("{}", gap)).value_or(gap);
}

}  // namespace

bool FitTimeStep(std::span<const std::vector<double>> series, bool dates, ForecastProto& conf) {
  constexpr int64_t kEnoughToShowWeekends = 10;
  constexpr double kDaysPerMonth = 30.44;
  std::map<float, int64_t> gaps;
  int64_t count = 0;
  bool weekends = false;
  for (const std::vector<double>& times : series) {
    for (size_t i = 1; i < times.size(); ++i) {
      if (times[i] > times[i - 1]) ++gaps[static_cast<float>(times[i] - times[i - 1])];
    }
    count = std::max(count, std::ssize(times));
    weekends = weekends || (dates && std::ranges::any_of(times, IsWeekend));
  }
  if (gaps.empty()) return false;
  const double step = AsWritten(
      std::ranges::max_element(gaps, {}, [](const auto& gap) { return gap.second; })->first);
  conf.set_unit(dates ? ForecastProto::kSeconds : ForecastProto::kNumbers);
  conf.set_step(step);
  if (!dates) return true;
  const double days = step / io::kSecondsPerDay;
  const double months = std::round(days / kDaysPerMonth);
  const bool whole_weeks = std::fmod(days, 7) == 0 && gaps.size() == 1 && count > 2;
  if (months >= 1 && std::fabs(days - months * kDaysPerMonth) < 3 && !whole_weeks &&
      (gaps.size() > 1 || months >= 12 || count <= 3)) {
    conf.set_unit(ForecastProto::kMonths);
    conf.set_step(months);
  } else if (days == 1 && !weekends && count >= kEnoughToShowWeekends) {
    conf.set_unit(ForecastProto::kWeekdays);
    conf.set_step(1);
  }
  return true;
}

int64_t StepsBetween(double from, double to, const ForecastProto& conf) {
  constexpr double kMostSteps = 1e15;
  double distance = to - from;
  if (conf.unit() == ForecastProto::kMonths)
    distance = static_cast<double>(MonthsUpTo(to) - MonthsUpTo(from));
  if (conf.unit() == ForecastProto::kWeekdays)
    distance = static_cast<double>(WeekdaysUpTo(to) - WeekdaysUpTo(from));
  return std::llround(std::min(distance / conf.step(), kMostSteps));
}

bool EndsMonth(double time) { return MonthsUpTo(time + io::kSecondsPerDay) > MonthsUpTo(time); }

double TimeAfter(double time, int64_t steps, const ForecastProto& conf) {
  const double distance = static_cast<double>(steps) * conf.step();
  if (conf.unit() == ForecastProto::kWeekdays) {
    const int64_t days = std::llround(distance);
    time += std::floor(distance / 5) * 7 * io::kSecondsPerDay;
    for (int64_t left = days % 5; left > 0; left -= IsWeekend(time) ? 0 : 1)
      time += io::kSecondsPerDay;
    return time;
  }
  if (conf.unit() != ForecastProto::kMonths) return time + distance;
  const chrono::year_month_day date(io::DayOf(time));
  const chrono::year_month month =
      date.year() / date.month() + chrono::months(std::llround(distance));
  const chrono::day last = (month / chrono::last).day();
  return io::TimeOf(month / (EndsMonth(time) ? last : std::min(date.day(), last))) +
         (time - io::TimeOf(date));
}

int64_t UsualLagsOf(const ForecastProto& conf) {
  constexpr int64_t kOtherwise = 24;
  constexpr double kMostLags = 336;
  if (conf.unit() == ForecastProto::kMonths)
    return std::max<int64_t>(std::llround(24 / conf.step()), 6);
  if (conf.unit() == ForecastProto::kWeekdays) return 20;
  if (conf.unit() == ForecastProto::kNumbers) return kOtherwise;
  const double days = conf.step() / io::kSecondsPerDay;
  if (days == 7) return 53;
  if (days == 1) return 28;
  return days < 1 ? std::llround(std::min(7 / days, kMostLags)) : kOtherwise;
}

std::string DescribeStep(const ForecastProto& conf) {
  constexpr std::array<std::pair<double, const char*>, 4> kUnits = {
      {{io::kSecondsPerDay, "day"}, {kSecondsPerHour, "hour"}, {60, "minute"}, {1, "second"}}};
  const auto counted = [](double count, const char* unit) {
    return fmt::format("{:g} {}{}", count, unit, count == 1 ? "" : "s");
  };
  if (conf.unit() == ForecastProto::kNumbers) return fmt::format("{:g}", conf.step());
  if (conf.unit() != ForecastProto::kSeconds)
    return counted(conf.step(), conf.unit() == ForecastProto::kMonths ? "month" : "weekday");
  for (const auto& [seconds, unit] : kUnits) {
    if (std::fmod(conf.step(), seconds) == 0) return counted(conf.step() / seconds, unit);
  }
  return counted(conf.step(), "second");
}

std::string FormatSeriesTime(double time, const ForecastProto& conf) {
  if (conf.unit() == ForecastProto::kNumbers) return fmt::format("{:.12g}", time);
  const bool within_days =
      conf.unit() == ForecastProto::kSeconds && conf.step() < io::kSecondsPerDay;
  return io::FormatTime(time, within_days || std::fmod(time, io::kSecondsPerDay) != 0);
}

}  // namespace singa::data
