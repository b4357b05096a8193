// Going on with a model's own head, where the new data asks what the model has learnt to answer.

#include <algorithm>
#include <cmath>
#include <set>

#include "config/queries.h"
#include "data/format.h"
#include "data/table/names.h"
#include "models/family.h"
#include "tools/init/recipe.h"

namespace singa::init {
namespace {

/// Returns whether the net ends as a job of init's would, in a layer that such a loss reads.
bool EndsIn(const NetProto& net, LayerType loss) {
  const auto found = std::ranges::find(net.layer(), loss, &LayerProto::type);
  if (found == net.layer().end() || std::any_of(found, net.layer().end(), IsNeuronOrBlock))
    return false;
  const auto last = std::find_if(net.layer().rbegin(), net.layer().rend(), IsNeuronOrBlock);
  return last != net.layer().rend() &&
         (found->srclayers().empty() || found->srclayers(0) == last->name());
}

int64_t OutputsOf(const NetProto& net) {
  int64_t outputs = 0;
  for (const LayerSpec& spec : ExpandIfSound(net, NetPhase::kPredict)) {
    if (spec.proto.has_innerproduct_conf()) outputs = spec.proto.innerproduct_conf().num_output();
    if (spec.proto.has_convolution_conf()) outputs = spec.proto.convolution_conf().num_filters();
  }
  return outputs;
}

/// Rare classes come and go with a sample, whereas a small selection is a task of its own.
bool AreMostOf(int64_t some, int64_t all) { return some <= all && 3 * some > 2 * all; }

bool HasMostClasses(const StoreProto& known, int64_t outputs, const Survey& survey) {
  const auto& written = survey.inputs.front().store_conf().class_name();
  const auto& names = written.empty() ? survey.training_data.store_conf().class_name() : written;
  if (names.empty() || known.class_name().empty()) {
    return names.empty() && known.class_name().empty() &&
           (survey.classes ? AreMostOf(survey.outputs, outputs) : survey.outputs == outputs);
  }
  const data::NameIndex index(known.class_name());
  std::set<std::optional<int>> found;
  for (const std::string& name : names) found.insert(index.Find(name));
  return !found.contains(std::nullopt) && std::ssize(found) == names.size() &&
         AreMostOf(names.size(), known.class_name_size());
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

std::set<std::string> ColumnsOf(const LayerProto& input) {
  std::set<std::string> names;
  for (const ColumnProto& column : input.table_conf().feature()) names.insert(column.name());
  return names;
}

bool HasTensorsOf(const io::TensorFile& file, const LayerProto& layer) {
  const std::string prefix = layer.name() + ".";
  const auto first = file.tensors.lower_bound(prefix);
  return first != file.tensors.end() && first->first.starts_with(prefix);
}

}  // namespace

bool SuitsEarlierHead(const Survey& survey) {
  const NetProto& net = survey.earlier.neuralnet();
  const LayerProto* const known = TrainingInputFor(net, "data");
  if (known == nullptr || !EndsIn(net, survey.loss())) return false;
  if (const LayerProto* const block = FindPretrained(net);
      block != nullptr && (block->name() != models::kModelBlock ||
                           block != &*std::ranges::find_if(net.layer(), IsNeuronOrBlock)))
    return false;
  const LayerProto& own = survey.inputs.front();
  // A table's own net goes on reading its columns, but an encoder is joined with those of the data.
  if ((!data::IsTable(*known) || data::TokenizesTable(*known)) &&
      ColumnsOf(*known) != ColumnsOf(survey.training_data))
    return false;
  const bool same_targets =
      std::ranges::equal(known->table_conf().target(), own.table_conf().target());
  if (survey.loss() == kMSELoss)
    return same_targets && OutputsOf(net) == survey.outputs && HaveLikeScales(*known, survey);
  return (same_targets || known->table_conf().target().empty()) &&
         std::ranges::equal(known->mask_conf().value(), own.mask_conf().value()) &&
         HasMostClasses(known->store_conf(), OutputsOf(net), survey);
}

void KeepHead(const StartingEncoder& encoder, Recipe& recipe) {
  recipe.layers.resize(1);
  recipe.layers.front().mutable_pretrained_conf()->clear_first_token();  // It has its own pooling.
  recipe.weights.clear_fresh();
  for (LayerProto layer : encoder.job.neuralnet().layer()) {
    if (!IsNeuronOrBlock(layer) || layer.name() == models::kModelBlock) continue;
    layer.clear_frozen();
    layer.clear_lr_scale();
    if (recipe.lora && HasTensorsOf(encoder.file, layer))
      recipe.lora->add_train_fully(layer.name() + ".*");
    recipe.layers.push_back(std::move(layer));
  }
  const TableProto& columns = TrainingInputFor(encoder.job.neuralnet(), "data")->table_conf();
  if (columns.feature().empty()) return;
  *recipe.input.mutable_table_conf()->mutable_feature() = columns.feature();
  recipe.input.mutable_table_conf()->set_embedded(columns.embedded());
}

void LeaveLabelsToModel(Survey& survey) {
  survey.outputs = OutputsOf(survey.earlier.neuralnet());
  for (LayerProto& input : survey.inputs) {
    input.mutable_store_conf()->clear_class_name();
    input.mutable_store_conf()->clear_target_scale();
  }
}

}  // namespace singa::init
