#pragma once

// The steps of a forecast's series: so many seconds, weekdays or months, or plain numbers.

#include <span>
#include <string>
#include <vector>

#include "singa/job.pb.h"

namespace singa::data {

/// Writes into `conf` the commonest distance between the times of each series, which are sorted.
/// Returns false if no series has two different ones.
bool FitTimeStep(std::span<const std::vector<double>> series, bool dates, ForecastProto& conf);

/// Returns the nearest number of steps from one time to another.
int64_t StepsBetween(double from, double to, const ForecastProto& conf);
bool EndsMonth(double time);
/// A time at the end of its month stays there.
double TimeAfter(double time, int64_t steps, const ForecastProto& conf);

/// Returns how many past values suit that step: they cover its usual cycles.
int64_t UsualLagsOf(const ForecastProto& conf);
/// As in "1 day" or "3 months".
std::string DescribeStep(const ForecastProto& conf);
std::string FormatSeriesTime(double time, const ForecastProto& conf);

}  // namespace singa::data
