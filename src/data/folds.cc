#include "data/folds.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/check.h"
#include "data/hold_out.h"
#include "data/subset.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

/// Returns the time that about that share of the samples reach. It is before the last, unless the
/// share is all of them or they have only one.
double TimeAtShare(const SplitKeys& keys, double share) {
  std::vector<double> times = keys.first_times;
  std::ranges::sort(times);
  if (share >= 1) return times.back();
  const auto before_last = std::ranges::lower_bound(times, times.back()) - times.begin();
  const int64_t count = std::llround(share * static_cast<double>(times.size()));
  return times[std::max<int64_t>(std::min<int64_t>(count, before_last) - 1, 0)];
}

std::vector<bool> TimesBetween(std::span<const double> times, double after, double until) {
  std::vector<bool> chosen;
  for (const double time : times) chosen.push_back(time > after && time <= until);
  return chosen;
}

bool AnyChosen(const std::vector<bool>& chosen) {
  return std::find(chosen.begin(), chosen.end(), true) != chosen.end();
}

/// Samples with one key are in one fold.
std::vector<uint64_t> FoldKeysOf(const Dataset& whole) {
  const Dataset::Info& info = whole.info();
  if (!info.only_fields || info.splits_by_content)
    return info.split_keys ? info.split_keys->groups : whole.ContentHashes();
  std::vector<std::string> names;
  names.reserve(info.fields.size());
  for (const FieldSpec& field : info.fields) names.push_back(field.name);
  return HashFields(whole, names);
}

/// Deals the groups of equal samples to the folds, class by class, so that each has its share.
std::vector<int> DealToFolds(const Dataset& whole, int count) {
  const Dataset::Info& info = whole.info();
  const std::vector<uint64_t> keys = FoldKeysOf(whole);
  struct Group {
    float label = INFINITY;
    int64_t size = 0;
    int fold = 0;
  };
  const std::span<const float> classes = StrataOf(info);
  std::unordered_map<uint64_t, Group> groups;
  for (size_t i = 0; i < keys.size(); ++i) {
    Group& group = groups[keys[i]];
    group.label = std::min(group.label, classes.empty() ? 0 : classes[i]);
    ++group.size;
  }
  RequireField(std::ssize(groups) >= count, "store_conf.fold",
               "{} has {} different {}, which is too few for {} folds", info.source, groups.size(),
               info.split_keys ? "groups" : "samples", count);
  std::vector<std::pair<float, uint64_t>> order;
  order.reserve(groups.size());
  for (const auto& [key, group] : groups) order.emplace_back(group.label, key);
  std::ranges::sort(order);
  std::vector<int64_t> sizes(count);
  for (const auto& [label, key] : order) {
    Group& group = groups[key];
    group.fold = static_cast<int>(std::ranges::min_element(sizes) - sizes.begin());
    sizes[group.fold] += group.size;
  }
  std::vector<int> folds(keys.size());
  std::ranges::transform(keys, folds.begin(), [&](uint64_t key) { return groups[key].fold; });
  return folds;
}

}  // namespace

std::vector<bool> SideByTime(const Dataset::Info& info, double fraction,
                             ValidationSplitProto& split, bool held) {
  const SplitKeys& keys = *info.split_keys;
  double until = fraction > 0 ? TimeAtShare(keys, 1 - fraction) : std::ranges::max(keys.last_times);
  if (split.has_trained_until()) until = std::max(until, split.trained_until());
  const std::vector<bool> later = TimesBetween(keys.first_times, until, INFINITY);
  const std::vector<bool> earlier = TimesBetween(keys.last_times, -INFINITY, until);
  RequireField(fraction == 0 || (AnyChosen(later) && AnyChosen(earlier)),
               "store_conf.validation_fraction", "{}: {}", info.source,
               split.has_trained_until()
                   ? "no row is later than those that the model has been trained on; to choose "
                     "anew, write validation_split {} in store_conf"
                   : "it has too few different times to hold out the latest");
  split.set_trained_until(until);
  return held ? later : earlier;
}

std::vector<bool> SideOfFold(const Dataset& whole, const FoldProto& fold, bool within) {
  const Dataset::Info& info = whole.info();
  RequireField(fold.number() <= fold.count(), "store_conf.fold", "there is no fold {} of {}",
               fold.number(), fold.count());
  std::vector<bool> chosen;
  if (!IsSplitByTime(info)) {
    for (const int own : DealToFolds(whole, fold.count()))
      chosen.push_back((own + 1 == fold.number()) == within);
    return chosen;
  }
  const SplitKeys& keys = *info.split_keys;
  const double start = TimeAtShare(keys, fold.number() / (fold.count() + 1.0));
  const double end = TimeAtShare(keys, (fold.number() + 1) / (fold.count() + 1.0));
  chosen = within ? TimesBetween(keys.first_times, start, end)
                  : TimesBetween(keys.last_times, -INFINITY, start);
  RequireField(AnyChosen(chosen), "store_conf.fold", "{} has too few different times for {} folds",
               info.source, fold.count());
  return chosen;
}

std::vector<bool> TrainedSamplesOf(const Dataset& whole, const StoreProto& store) {
  std::vector<bool> trained = store.has_fold() ? SideOfFold(whole, store.fold(), false)
                                               : std::vector<bool>(whole.info().size, true);
  if (store.validation_fraction() == 0) return trained;
  const std::shared_ptr<const Dataset> borrowed(std::shared_ptr<void>(), &whole);
  ValidationSplitProto split = store.validation_split();
  const std::vector<bool> side = SideOf(store.has_fold() ? *SubsetOf(borrowed, trained) : whole,
                                        store.validation_fraction(), split, false);
  for (size_t row = 0, place = 0; row < trained.size(); ++row)
    trained[row] = trained[row] && side[place++];
  return trained;
}

std::shared_ptr<const Dataset> WithoutTrainedPast(std::shared_ptr<const Dataset> whole,
                                                  const ValidationSplitProto& split) {
  if (!split.has_trained_until() || !IsSplitByTime(whole->info())) return whole;
  const Dataset::Info& info = whole->info();
  const std::vector<bool> later =
      TimesBetween(info.split_keys->first_times, split.trained_until(), INFINITY);
  const int64_t count = std::count(later.begin(), later.end(), true);
  if (count == info.size) return whole;
  if (count == 0) {
    return SubsetOf(whole, std::vector<bool>(info.size, true),
                    info.source +
                        ": all its forecasts are from the period that the model was trained on, so "
                        "they score better than new ones will");
  }
  return SubsetOf(
      whole, later,
      fmt::format("{}: only the {} forecasts after the model's training data are scored",
                  info.source, count));
}

}  // namespace singa::data
