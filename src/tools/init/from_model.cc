#include <algorithm>

#include "config/queries.h"
#include "config/reading.h"
#include "core/check.h"
#include "data/format.h"
#include "data/image/framing.h"
#include "data/table/typed_table.h"
#include "data/user_data.h"
#include "tools/init/recipe.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa::init {
namespace {

/// Sorts the job's layers into the recipe. Returns its input for prediction.
LayerProto TakeApart(const JobProto& job, const std::string& source, Recipe& recipe) {
  const PhaseFilter predicts(job.neuralnet(), NetPhase::kPredict);
  std::vector<LayerProto> inputs;
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (IsInput(layer)) {
      if (predicts(layer)) inputs.push_back(layer);
    } else if (IsBlock(layer) || KindOf(layer).traits.role == LayerRole::kNeuron) {
      recipe.layers.push_back(layer);
    }
  }
  Require(inputs.size() == 1, "{}: its net has {} inputs, and a new job has one", source,
          inputs.size());
  Require(!data::IsText(inputs.front()) && !data::TokenizesTable(inputs.front()) &&
              !inputs.front().store_conf().has_mean_file() &&
              !inputs.front().store_conf().has_std_file(),
          "{}: its net reads text, or has a mean_file or std_file; copy the job that trained it, "
          "and give --weights",
          source);
  while (!recipe.layers.empty() &&
         (recipe.layers.back().type() == kFlatten || recipe.layers.back().type() == kSoftmax))
    recipe.layers.pop_back();
  Require(!recipe.layers.empty() && (recipe.layers.back().type() == kInnerProduct ||
                                     recipe.layers.back().type() == kEnsembleHead),
          "{}: its net does not end in a kInnerProduct, which a new head would replace; copy its "
          "job, and give --weights",
          source);
  return inputs.front();
}

/// Nothing damps a change of scale in a net without norms, as one is whose exporter has folded
/// them, so a deep one gets a tenth of the rate.
double RateFor(const io::TensorFile& file, const JobProto& job) {
  constexpr int kDeep = 8;
  int convolutions = 0;
  bool normalizes = false;
  ForEachLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    convolutions += layer.type() == kConvolution ? 1 : 0;
    normalizes =
        normalizes || (layer.type() == kBatchNorm && !layer.frozen()) || layer.type() == kLayerNorm;
  });
  return (!normalizes && convolutions >= kDeep ? 0.1 : 1) * RateBySizeOfWeights(file);
}

/// A new layer needs larger steps than those that have been trained.
void ReplaceHead(const Survey& survey, Recipe& recipe) {
  constexpr float kHeadScale = 5;
  LayerProto& head = recipe.layers.back();
  head.mutable_innerproduct_conf()->set_num_output(static_cast<int32_t>(survey.outputs));
  head.mutable_innerproduct_conf()->clear_bias_term();
  MakeHeadFresh(head, kHeadScale, recipe);
}

/// Small images need not be blown up to the net's own size, if it pools whatever it gets.
Shape ShapeFor(const Survey& survey, const JobProto& job, Shape own, const std::string& source) {
  constexpr int64_t kSmallestSide = 96;
  bool pools = false;
  ForEachLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    pools = pools || layer.pooling_conf().global();
  });
  if (survey.image_files() && data::Framing::Takes(own)) {
    const int64_t side = SideFor(survey, own[1], 32, kSmallestSide);
    const bool same = side == own[1] && own[1] * survey.shape[2] == own[2] * survey.shape[1];
    return pools && !same ? InProportion(survey, own[0], side, side >= kSmallestSide ? 32 : 1)
                          : own;
  }
  Require(own == survey.shape || (pools && survey.images() && own[0] == survey.shape[0]),
          "{}: its net takes samples {}, and those of the data are {}", source, own, survey.shape);
  return survey.shape;
}

/// As when a net that was trained on pixels from 0 to 1 gets bytes, or the other way round.
bool HasOtherRange(const Survey& survey, const StoreProto& store) {
  constexpr float kMostRatio = 10;
  if (!survey.images()) return false;
  const float ratio =
      survey.deviation.front() / (store.std_value().empty() ? 1 : store.std_value(0));
  return ratio > kMostRatio || ratio < 1 / kMostRatio;
}

}  // namespace

Recipe FromModel(const Survey& survey, const std::filesystem::path& model) {
  const std::string source = ModelPathIn(model).string();
  const io::TensorFile file = ReadMergedModel(source);
  Require(HasJob(file),
          "{}: this file has weights but no net; name the model on the hub, as in --from "
          "hf:timm/resnet18.a1_in1k, or a folder that also has its config.json",
          source);
  const JobProto job = JobOf(file, source);
  Recipe recipe{.summary = "the net of " + source + ", with a new head",
                .rate = RateFor(file, job),
                .decay = 0.05,
                .epochs = EpochsFor(survey, 36000, 2, 30)};
  recipe.weights = job.weights_conf();
  const LayerProto old = TakeApart(job, source, recipe);
  Require(
      data::IsTable(old) || !old.table_conf().embedded(),
      "{}: its net reads pictures and columns; copy the job that trained it, and give --weights",
      source);
  ReplaceHead(survey, recipe);
  recipe.input.set_name(old.name());
  StoreProto& store = *recipe.input.mutable_store_conf();
  store.add_batchsize(static_cast<int32_t>(std::min<int64_t>(survey.samples, 32)));
  if (old.type() == kTableInput && survey.inputs.front().type() == kTableInput) {
    const TableProto& own = survey.inputs.front().table_conf();
    for (const ColumnProto& column : old.table_conf().feature()) {
      Require(std::ranges::count(own.target(), column.name()) +
                      std::ranges::count(own.ignore(), column.name()) ==
                  0,
              "{}: its net reads the column \"{}\", which cannot then be a target or be ignored",
              source, column.name());
    }
    const LayerProto& input = survey.inputs.front();
    const io::Table table =
        io::TableReader::Open(input.store_conf().path(), data::HintsOf(input))->Read(1);
    for (const ColumnProto& column : old.table_conf().feature()) {
      Require(table.Find(column.name()).has_value(),
              "{}: its net reads the column \"{}\", which {} lacks", source, column.name(),
              table.source());
    }
    recipe.summary += " and that model's columns";
    Require(own.has_forecast() == old.table_conf().has_forecast(),
            "{}: only a model that forecasts can start one that does", source);
    *recipe.input.mutable_table_conf()->mutable_feature() = old.table_conf().feature();
    if (old.table_conf().embedded()) recipe.input.mutable_table_conf()->set_embedded(true);
    if (own.has_forecast()) {
      ForecastProto& forecast = *recipe.input.mutable_table_conf()->mutable_forecast() =
          old.table_conf().forecast();
      forecast.clear_series();
      forecast.clear_horizon();
    }
    recipe.calibrates = true;
    return recipe;
  }

  const Shape own = data::WrittenShape(old.store_conf());
  const Shape shape = ShapeFor(survey, job, own, source);
  if (survey.image_files()) SetShape(recipe.input, shape);
  if (survey.image_files() && old.image_conf().has_interpolation())
    recipe.input.mutable_image_conf()->set_interpolation(old.image_conf().interpolation());
  *store.mutable_mean_value() = old.store_conf().mean_value();
  *store.mutable_std_value() = old.store_conf().std_value();
  const bool converts = survey.image_files() && !old.store_conf().pixel_range().empty();
  if (!converts && HasOtherRange(survey, store)) {
    Standardize(recipe.input, survey);
    recipe.weights.set_allow_other_scaling(true);
    recipe.summary += ", on values scaled by the data's own mean and deviation";
  }
  if (survey.image_files()) {
    recipe.input.mutable_image_conf()->set_pad(true);
    if (shape[0] % 2 == 1) AdaptToPictures(survey, recipe);
  }
  if (survey.images()) ProposeAugmentation(survey, shape, recipe);
  return recipe;
}

}  // namespace singa::init
