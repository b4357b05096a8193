#include "tools/init/label_survey.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/check.h"

namespace singa::init {
namespace {

/// Returns whether some are far more common than others, while neighbours are about as common as
/// each other. Counts and ages have such a histogram.
bool HaveSmoothHistogram(std::span<const double> counts) {
  const auto size = static_cast<double>(counts.size());
  double mean = 0;
  for (const double count : counts) mean += count / size;
  double squares = 0;
  double steps = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    squares += (counts[i] - mean) * (counts[i] - mean);
    if (i > 0) steps += (counts[i] - counts[i - 1]) * (counts[i] - counts[i - 1]);
  }
  // In a random order, the steps would be twice the squares.
  return std::ranges::max(counts) >= 3 * std::ranges::min(counts) && 2 * steps < squares;
}

/// Returns whether a value of the samples, or their sum, rises or falls with the label.
bool FollowSamples(const data::Dataset& dataset) {
  constexpr int64_t kSampled = 512;
  constexpr double kLeastCorrelation = 0.4;
  constexpr double kStandardErrors = 5;
  struct Sums {
    double values = 0, squares = 0, products = 0;
  };
  const data::Dataset::Info& info = dataset.info();
  std::vector<Sums> sums(info.shape.elements() + 2);  // The last two: the sum, and the label.
  double count = 0;
  for (int64_t index = 0; index < info.size; index += 1 + info.size / kSampled, ++count) {
    std::vector<float> values = data::ReadFloats(dataset, index);
    float total = 0;
    for (const float value : values) total += value;
    values.insert(values.end(), {total, info.labels.values[index]});
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i].values += values[i];
      sums[i].squares += double{values[i]} * values[i];
      sums[i].products += double{values[i]} * values.back();
    }
  }
  const auto spread = [&](const Sums& own) {
    return own.squares - own.values * own.values / count;
  };
  const Sums& labels = sums.back();
  const double least = std::max(kLeastCorrelation, kStandardErrors / std::sqrt(count));
  return std::any_of(sums.begin(), sums.end() - 1, [&](const Sums& own) {
    const double covariance = own.products - own.values * labels.values / count;
    return spread(own) > 1e-9 * own.squares &&
           std::fabs(covariance) > least * std::sqrt(spread(own) * spread(labels));
  });
}

}  // namespace

bool AreCounts(const data::Dataset& dataset) {
  constexpr size_t kFewClasses = 20;
  constexpr int64_t kFewestInAClass = 5;
  const data::Dataset::Info& info = dataset.info();
  std::map<float, double> histogram;
  for (const float label : info.labels.values) ++histogram[label];
  if (histogram.size() <= kFewClasses) return false;
  std::vector<double> counts;
  counts.reserve(histogram.size());
  for (const auto& [label, count] : histogram) counts.push_back(count);
  const auto [fewest, most] = std::ranges::minmax(counts);
  if (most <= 1.1 * fewest + 1) return false;  // Somebody has balanced them.
  const bool spread_like_counts =
      info.size < kFewestInAClass * std::ssize(counts) || HaveSmoothHistogram(counts);
  Require(spread_like_counts == FollowSamples(dataset),
          "{}: its labels are {} different whole numbers from {} to {}, which could be classes or "
          "quantities; say --task classes or --task regression",
          info.source, counts.size(), histogram.begin()->first, histogram.rbegin()->first);
  return spread_like_counts;
}

std::vector<std::string> NamesOfCodes(const data::Labels& labels, bool asked) {
  constexpr size_t kMostCodes = 10;
  const std::set<float> codes(labels.values.begin(), labels.values.end());
  if (labels.shape.rank() > 0 || !labels.class_names.empty() || codes.size() < 2 ||
      !std::ranges::all_of(codes, [](float code) { return code == std::floor(code); }))
    return {};
  const bool gapless = *codes.rbegin() - *codes.begin() + 1 == static_cast<float>(codes.size());
  const bool likely = 2 * codes.size() <= labels.values.size() &&
                      (codes.size() <= kMostCodes || (gapless && *codes.begin() == 1));
  if ((gapless && *codes.begin() == 0) || !(asked || likely)) return {};
  std::vector<std::string> names;
  names.reserve(codes.size());
  for (const float code : codes) names.push_back(fmt::format("{}", code));
  return names;
}

bool NumberObjects(std::span<const std::vector<data::MaskValue>> masks, bool by_colour) {
  constexpr size_t kMostNestedClasses = 3;  // Such as an organ, its tumour and a cyst.
  constexpr size_t kFewestCounts = 3;
  constexpr size_t kManyValues = 20;
  constexpr int32_t kOutline = 255;
  std::map<int32_t, size_t> uses;
  std::set<size_t> counts;
  size_t counted = 0;
  for (const std::vector<data::MaskValue>& mask : masks) {
    std::set<int32_t> own;
    for (const data::MaskValue& value : mask) own.insert(by_colour ? value.colour : value.number);
    own.erase(0);
    if (!own.contains(kOutline - 1)) own.erase(kOutline);
    for (const int32_t value : own) ++uses[value];
    if (!own.empty() && std::cmp_not_equal(*own.rbegin(), own.size())) continue;
    ++counted;
    if (!own.empty()) counts.insert(own.size());
  }
  // Either each mask counts its objects from 1, or each object has a value that no other has.
  if (10 * counted >= 9 * masks.size() && counts.size() >= kFewestCounts &&
      *counts.rbegin() > kMostNestedClasses)
    return true;
  const size_t once = std::ranges::count_if(uses, [](const auto& use) { return use.second == 1; });
  return masks.size() > 2 && uses.size() > kManyValues && 10 * once >= 9 * uses.size();
}

}  // namespace singa::init
