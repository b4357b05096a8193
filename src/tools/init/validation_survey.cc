#include "tools/init/validation_survey.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/check.h"
#include "data/folds.h"
#include "data/hold_out.h"
#include "weights/inherit_split.h"

namespace singa::init {
namespace {

/// A run keeps the split of the model that it starts from, which may not allow the first input's
/// fraction. Returns the split that the run will have.
ValidationSplitProto SuitEarlierSplit(const data::Dataset& dataset, const StoreProto& known,
                                      Survey& survey) {
  StoreProto& store = *survey.inputs.front().mutable_store_conf();
  if (known.validation_split().by_position()) {
    if (known.validation_fraction() > 0) store.set_validation_fraction(known.validation_fraction());
    return {};
  }
  for (const double fraction : {store.validation_fraction(), known.validation_fraction()}) {
    ValidationSplitProto split = known.validation_split();
    if (fraction == 0 || !IfReadable([&] { return data::SideOf(dataset, fraction, split, true); }))
      continue;
    store.set_validation_fraction(fraction);
    return known.validation_split();
  }
  const data::Dataset::Info& info = dataset.info();
  Require(!data::IsSplitByTime(info),
          "{}: it has no rows to validate on that are later than those the model has been trained "
          "on; add some{}",
          info.source,
          survey.forecasts() ? "" : ", or say --time none if its rows are new to the model");
  // New data of few different samples has some of the model's by chance.
  Require(!info.split_keys && !survey.earlier_samples.empty() &&
              !survey.earlier_samples.AreRepeatedIn(dataset),
          "{0}: the model has been trained on {1} that the job would validate on; give only new "
          "{1}, or a folder that has the data as `train` beside others as `val`",
          info.source, info.split_keys ? "groups" : "samples");
  return *store.mutable_validation_split();
}

}  // namespace

std::shared_ptr<const data::Dataset> HoldOut(const std::shared_ptr<const data::Dataset>& dataset,
                                             bool pretrained, Survey& survey) {
  constexpr int64_t kFewSamples = 2000;
  constexpr int64_t kEnoughToSpare = 8000;
  constexpr int64_t kEnoughMasks = 200;
  constexpr int64_t kManySamples = 100000;
  if (survey.has_validation_input()) return dataset;
  const int64_t size = dataset->info().size;
  double fraction = size < kFewSamples ? 0.2 : (size < kManySamples ? 0.1 : 0.02);
  // Fine-tuning is short, and has few models to choose among.
  if (pretrained && size >= kEnoughToSpare) fraction /= 2;
  if (survey.masks() && size >= kEnoughMasks) fraction /= 2;  // Each has many labels.
  ValidationSplitProto split;
  try {
    data::SideOf(*dataset, fraction, split, false);
  } catch (const FieldError&) {
    if (dataset->info().split_keys) throw;  // Any other split would leak.
    survey.validates = false;
    survey.findings.emplace_back(
        "the job does not validate, as the data has no different sample to spare; test the model "
        "on other data");
    return dataset;
  }
  StoreProto& store = *survey.inputs.front().mutable_store_conf();
  store.set_validation_fraction(fraction);
  if (const LayerProto* const known = survey.earlier_input())
    split = SuitEarlierSplit(*dataset, known->store_conf(), survey);
  return data::PartOf(dataset, store.validation_fraction(), split, false);
}

void RequireClassesOnBothSides(const data::Dataset& whole, const data::Dataset& trained,
                               const std::string& time) {
  std::map<float, int64_t> held;
  for (const float label : whole.info().labels.values) ++held[label];
  const std::vector<float>& labels = trained.info().labels.values;
  for (const float label : labels) --held[label];
  const auto validated = std::ranges::count_if(held, [](const auto& each) { return each.second; });
  Require(
      validated > 1 && std::ranges::count(labels, labels.front()) < std::ssize(labels),
      "{0}: the classes change with \"{1}\", and the {2} rows have only one of them; say --time "
      "\"{1}\" to validate on the latest rows all the same, or --time none if the model need not "
      "predict later rows",
      whole.info().source, time, validated > 1 ? "earlier" : "latest");
}

void DescribeGap(const data::Dataset& whole, Survey& survey) {
  const double fraction = survey.inputs.front().store_conf().validation_fraction();
  if (!survey.forecasts() || fraction == 0) return;
  ValidationSplitProto split;
  const std::vector<bool> side = data::SideOf(whole, fraction, split, true);
  const int64_t held = std::count(side.begin(), side.end(), true);
  const int64_t gap = whole.info().size - survey.samples - held;
  if (gap > 0)
    survey.findings.push_back(
        fmt::format("the latest {} samples validate, and the {} before them are left out, as their "
                    "labels reach into that period",
                    held, gap));
}

void NoteRepeatedSamples(DataCatalog& catalog, Survey& survey) {
  for (const LayerProto& input : survey.inputs | std::views::drop(1)) {
    const std::shared_ptr<const data::Dataset> dataset = catalog.Open(input);
    if (!survey.earlier_samples.AreRepeatedIn(*dataset)) continue;
    survey.findings.push_back(fmt::format(
        "{} has many samples that the model has been trained on, so its scores will be too good",
        dataset->info().source));
  }
}

}  // namespace singa::init
