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

using DatasetPtr = std::shared_ptr<const data::Dataset>;

DatasetPtr TrainingPartOf(const DatasetPtr& whole, double fraction,
                          ValidationSplitProto split = {}) {
  return data::PartOf(whole, fraction, split, false);
}

/// A run keeps the split of the model that it starts from, which may not allow the first input's
/// fraction. Returns what the run will train on, or null if it draws that fraction anew.
DatasetPtr SuitEarlierSplit(const DatasetPtr& dataset, const StoreProto& known, Survey& survey) {
  StoreProto& store = *survey.inputs.front().mutable_store_conf();
  if (known.validation_split().by_position()) {
    if (known.validation_fraction() == 0) return nullptr;
    store.set_validation_fraction(known.validation_fraction());
    return TrainingPartOf(dataset, known.validation_fraction());
  }
  for (const double fraction : {store.validation_fraction(), known.validation_fraction()}) {
    if (fraction == 0) continue;
    const auto trained =
        IfReadable([&] { return TrainingPartOf(dataset, fraction, known.validation_split()); });
    if (!trained) continue;
    store.set_validation_fraction(fraction);
    return *trained;
  }
  const data::Dataset::Info& info = dataset->info();
  Require(!data::IsSplitByTime(info),
          "{}: it has no rows to validate on that are later than those the model has been trained "
          "on; add some{}",
          info.source,
          survey.forecasts() ? "" : ", or say --time none if its rows are new to the model");
  // New data of few different samples has some of the model's by chance.
  Require(!info.split_keys && !survey.earlier_samples.empty() &&
              !survey.earlier_samples.AreRepeatedIn(*dataset),
          "{0}: the model has been trained on {1} that the job would validate on; give only new "
          "{1}, or a folder that has the data as `train` beside others as `val`",
          info.source, info.split_keys ? "groups" : "samples");
  store.mutable_validation_split();
  return nullptr;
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
  DatasetPtr trained;
  try {
    trained = TrainingPartOf(dataset, fraction);
  } catch (const FieldError&) {
    if (dataset->info().split_keys) throw;  // Any other split would leak.
    survey.validates = false;
    survey.findings.emplace_back(
        "the job does not validate, as the data has no different sample to spare; test the model "
        "on other data");
    return dataset;
  }
  survey.inputs.front().mutable_store_conf()->set_validation_fraction(fraction);
  const LayerProto* const known = survey.earlier_input();
  const DatasetPtr inherited =
      known != nullptr ? SuitEarlierSplit(dataset, known->store_conf(), survey) : nullptr;
  return inherited != nullptr ? inherited : trained;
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
  if (const LayerProto* const known = survey.earlier_input())
    split = known->store_conf().validation_split();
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
