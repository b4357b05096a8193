#include "tools/init/kept_head.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "config/queries.h"
#include "core/text.h"
#include "data/format.h"
#include "data/table/names.h"
#include "io/table/cell_text.h"
#include "models/family.h"

namespace singa::init {
namespace {

bool IsLossLayer(const LayerProto& layer) {
  return !IsBlock(layer) && KindOf(layer).traits.role == LayerRole::kLoss;
}

/// A new job has one input of samples and labels, and at most an encoder right behind it.
bool FitsNewJob(const NetProto& net, const LayerProto& input) {
  const auto reads_field = [&](const LayerProto& layer) {
    return IsLossLayer(layer) &&
           std::ranges::any_of(layer.srclayers(), [&](const std::string& source) {
             return source.starts_with(input.name() + ":");
           });
  };
  const LayerProto* const encoder = FindPretrained(net);
  return std::ranges::none_of(net.layer(), reads_field) &&
         (encoder == nullptr || (encoder->name() == models::kModelBlock &&
                                 encoder == &*std::ranges::find_if(net.layer(), IsNeuronOrBlock)));
}

int64_t OutputsOf(const NetProto& net, const LayerProto& input) {
  if (!input.store_conf().class_name().empty()) return input.store_conf().class_name_size();
  int64_t outputs = 0;
  for (const LayerSpec& spec : ExpandIfSound(net, NetPhase::kPredict)) {
    if (spec.proto.has_innerproduct_conf()) outputs = spec.proto.innerproduct_conf().num_output();
    if (spec.proto.has_convolution_conf()) outputs = spec.proto.convolution_conf().num_filters();
  }
  return outputs;
}

/// Returns the model's classes that the data lacks, or nothing unless the two are the same task.
/// Rare classes come and go with a sample, whereas a small selection is a task of its own.
std::optional<std::vector<std::string>> MissingClasses(const StoreProto& known,
                                                       const Survey& survey) {
  const auto& written = survey.inputs.front().store_conf().class_name();
  const auto& names = written.empty() ? survey.training_data.store_conf().class_name() : written;
  if (names.empty() != known.class_name().empty()) return std::nullopt;
  const data::NameIndex index(known.class_name());
  std::set<int> found;
  for (const std::string& name : names) {
    const std::optional<int> number = index.Find(name);
    if (!number || !found.insert(*number).second) return std::nullopt;
  }
  std::vector<std::string> missing;
  for (int i = 0; i < known.class_name_size(); ++i) {
    if (!found.contains(i)) missing.push_back(known.class_name(i));
  }
  if (!missing.empty() && found.size() <= 2 * missing.size()) return std::nullopt;
  return missing;
}

/// A head keeps its targets' scaling, so one for dollars is no start for cents.
bool HaveLikeScales(const LayerProto& known, const Survey& survey) {
  constexpr double kMostDeviations = 3;
  constexpr double kMostRatio = 3;
  const LayerProto& own = data::IsTable(known) ? survey.training_data : survey.inputs.front();
  return std::ranges::equal(
      data::TargetScalesOf(known), data::TargetScalesOf(own),
      [](const ColumnProto& before, const ColumnProto& now) {
        return std::fabs(now.mean() - before.mean()) <= kMostDeviations * before.std() &&
               now.std() <= kMostRatio * before.std() && before.std() <= kMostRatio * now.std();
      });
}

std::set<std::string> ColumnKeysOf(const LayerProto& input) {
  std::set<std::string> keys;
  for (const ColumnProto& column : input.table_conf().feature())
    keys.insert(io::HeaderKey(column.name()));
  return keys;
}

bool HasSameTargets(const LayerProto& known, const Survey& survey) {
  const LayerProto& own = survey.inputs.front();
  const auto& targets = known.table_conf().target();
  const bool same_names =
      std::ranges::equal(targets, own.table_conf().target(), {}, io::HeaderKey, io::HeaderKey);
  if (survey.loss() == kMSELoss) return same_names && HaveLikeScales(known, survey);
  return (same_names || targets.empty()) &&
         std::ranges::equal(known.mask_conf().value(), own.mask_conf().value());
}

bool HasTensorsOf(const io::TensorFile& file, const LayerProto& layer) {
  const std::string prefix = layer.name() + ".";
  const auto first = file.tensors.lower_bound(prefix);
  return first != file.tensors.end() && first->first.starts_with(prefix);
}

}  // namespace

void SurveyEarlierHead(Survey& survey) {
  const NetProto& net = survey.earlier.neuralnet();
  const LayerProto* const known = survey.earlier_input();
  if (known == nullptr || std::ranges::count(net.layer(), survey.loss(), &LayerProto::type) == 0 ||
      !FitsNewJob(net, *known) || !HasSameTargets(*known, survey))
    return;
  // A table's own net goes on reading its columns, but an encoder is joined with those of the data.
  if ((!data::IsTable(*known) || data::TokenizesTable(*known)) &&
      ColumnKeysOf(*known) != ColumnKeysOf(survey.training_data))
    return;
  const std::optional<std::vector<std::string>> missing =
      MissingClasses(known->store_conf(), survey);
  const int64_t outputs = OutputsOf(net, *known);
  if (!missing || survey.outputs + std::ssize(*missing) != outputs) return;
  survey.kept_outputs = outputs;
  if (missing->empty()) return;
  survey.findings.push_back(
      fmt::format("the data has no sample of {}, which the model will therefore learn to predict "
                  "less often; add some to keep that from happening",
                  ListSome(*missing)));
}

void KeepHead(const JobProto& model, const io::TensorFile& file, Recipe& recipe) {
  LayerProto* head = nullptr;
  recipe.layers.reserve(recipe.layers.size() + model.neuralnet().layer_size());
  for (const LayerProto& own : model.neuralnet().layer()) {
    if (&own == FindPretrained(model.neuralnet()) || !(IsNeuronOrBlock(own) || IsLossLayer(own)))
      continue;
    LayerProto& layer = recipe.layers.emplace_back(own);
    layer.clear_lr_scale();
    if (!HasTensorsOf(file, layer)) continue;
    head = &layer;
    if (recipe.lora) recipe.lora->add_train_fully(layer.name() + ".*");
  }
  if (head != nullptr) head->clear_frozen();
}

void LeaveLabelsToModel(const LayerProto& known, LayerProto& input) {
  input.mutable_store_conf()->clear_class_name();
  input.mutable_store_conf()->clear_target_scale();
  if (!known.table_conf().target().empty() && !input.table_conf().target().empty())
    *input.mutable_table_conf()->mutable_target() = known.table_conf().target();
}

}  // namespace singa::init
