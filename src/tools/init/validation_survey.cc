#include "tools/init/validation_survey.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/check.h"
#include "data/hold_out.h"
#include "io/model_folder.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"
#include "weights/trained_samples.h"

namespace singa::init {
namespace {

/// Returns the wanted fraction, or the model's own if that alone holds out nothing that it knows.
double UntrainedFraction(const data::Dataset& dataset, double wanted, const StoreProto& known) {
  for (const double fraction : {wanted, known.validation_fraction()}) {
    ValidationSplitProto split = known.validation_split();
    if (fraction > 0 && IfReadable([&] { return data::SideOf(dataset, fraction, split, true); }))
      return fraction;
  }
  Fail(
      "{}: the model has been trained on samples that the job would validate on; give only new "
      "samples, or a folder that has them as `train` beside others as `val`",
      dataset.info().source);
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
  split.Clear();
  if (const LayerProto* const known = survey.earlier_input();
      known != nullptr && !known->store_conf().validation_split().by_position()) {
    split = known->store_conf().validation_split();
    fraction = UntrainedFraction(*dataset, fraction, known->store_conf());
  }
  survey.inputs.front().mutable_store_conf()->set_validation_fraction(fraction);
  return data::PartOf(dataset, fraction, split, false);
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

void NoteRepeatedSamples(const io::Path& from, DataCatalog& catalog, Survey& survey) {
  if (survey.earlier_input() == nullptr || io::ModelFolder::IsAt(ModelPathIn(from))) return;
  const io::TensorFile model = io::ReadMetadata(ModelPathIn(from));
  for (const LayerProto& input : survey.inputs | std::views::drop(1)) {
    const std::shared_ptr<const data::Dataset> dataset = catalog.Open(input);
    if (!RepeatsTrainedSamples(*dataset, model)) continue;
    survey.findings.push_back(fmt::format(
        "{} has many samples that the model has been trained on, so its scores will be too good",
        dataset->info().source));
  }
}

}  // namespace singa::init
