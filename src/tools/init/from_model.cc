#include <algorithm>
#include <functional>

#include "config/job_origin.h"
#include "config/queries.h"
#include "config/reading.h"
#include "core/check.h"
#include "data/format.h"
#include "data/image/framing.h"
#include "data/table/typed_table.h"
#include "data/user_data.h"
#include "io/prototxt/prototxt.h"
#include "models/encoders/preprocessing.h"
#include "onnx/conversion.h"
#include "tools/init/kept_head.h"
#include "tools/init/recipe.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"
#include "weights/preprocessing_notes.h"
#include "weights/read_model.h"

namespace singa::init {
namespace {

/// Sorts the job's layers into the recipe. Returns its input for prediction.
LayerProto TakeApart(const JobProto& job, const std::string& source, Recipe& recipe) {
  const PhaseFilter predicts(job.neuralnet(), NetPhase::kPredict);
  std::vector<LayerProto> inputs;
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (IsInput(layer) && predicts(layer)) inputs.push_back(layer);
    if (IsNeuronOrBlock(layer)) recipe.layers.push_back(layer);
  }
  Require(inputs.size() == 1, "{}: its net has {} inputs, and a new job has one", source,
          inputs.size());
  Require(!data::IsText(inputs.front()) && !data::TokenizesTable(inputs.front()) &&
              !inputs.front().store_conf().has_mean_file() &&
              !inputs.front().store_conf().has_std_file(),
          "{}: its net reads text, or has a mean_file or std_file; copy the job that trained it, "
          "and give --weights",
          source);
  return inputs.front();
}

/// An imported net with layer norms is taken for one, which needs small steps.
bool IsPretrainedTransformer(const NetProto& net) {
  const auto has = [&](LayerType type) {
    return std::ranges::count(net.layer(), type, &LayerProto::type) > 0;
  };
  return has(kOnnx) && (has(kLayerNorm) || has(kRMSNorm));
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
  if (IsPretrainedTransformer(job.neuralnet())) return 7e-5;
  return (!normalizes && convolutions >= kDeep ? 0.1 : 1) * RateBySizeOfWeights(file);
}

/// Returns the net that predicts, for samples of that shape if it has any axes.
std::shared_ptr<NeuralNet> ShapesOf(JobProto job, const io::TensorFile& file,
                                    const Shape& sample = {}) {
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    if (IsInput(layer) && sample.rank() > 0) SetShape(layer, sample);
  }
  return onnx::ShapeOnlyNetOf(
      Job({.text = io::PrintPrototxt(job), .source = "its job", .in_model = true}), file);
}

/// Returns whether the same parameters serve for samples of that shape, as in a net that pools
/// whatever it gets.
bool Takes(const JobProto& job, const io::TensorFile& file, const Shape& sample) {
  const auto same = [](const Param* a, const Param* b) { return a->shape() == b->shape(); };
  const auto other = IfReadable([&] { return ShapesOf(job, file, sample); });
  return other && std::ranges::equal((*other)->params(), ShapesOf(job, file)->params(), same);
}

/// Small images need not be blown up to the net's own size, if it takes others.
Shape ShapeFor(const Survey& survey, const Shape& own,
               const std::function<bool(const Shape&)>& takes, const std::string& source) {
  constexpr int64_t kSmallestSide = 96;
  if (survey.image_files() && !survey.masks() && data::Framing::Takes(own)) {
    const int64_t side = SideFor(survey, own[1], 32, kSmallestSide);
    const bool same = side == own[1] && own[1] * survey.shape[2] == own[2] * survey.shape[1];
    const Shape other = InProportion(survey, own[0], side, side >= kSmallestSide ? 32 : 1);
    return !same && takes(other) ? other : own;
  }
  Shape shape = survey.shape;
  if (survey.masks()) shape[0] = own[0];
  Require(own == shape || takes(shape),
          "{}: its net takes samples {}, and those of the data are {}", source, own, shape);
  return shape;
}

/// A graph whose one input has a free length has it as a field, and the new job as its samples.
void ReadSamplesForField(const std::string& source, JobProto& job) {
  LayerProto& old = *job.mutable_neuralnet()->mutable_layer(0);
  StoreProto& store = *old.mutable_store_conf();
  if (store.has_samples()) return;
  Require(store.field_size() == 1,
          "{}: its net has {} inputs, and a new job has one; for an encoder of text, import it "
          "with its tokenizer.json beside it",
          source, store.field_size());
  const std::string field = old.name() + ":" + store.field(0).name();
  store.mutable_shape()->CopyFrom(store.field(0).shape());
  store.clear_field();
  store.clear_has_samples();
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    std::ranges::replace(*layer.mutable_srclayers(), field, old.name());
  }
}

/// Gives `old` the preprocessing of pictures that the options or the files beside an imported graph
/// name.
void TakePreprocessing(const InitOptions& options, const io::TensorFile& file, LayerProto& old,
                       Recipe& recipe) {
  const std::optional<LayerProto> noted = NotedPreprocessing(file);
  const bool given = !options.mean.empty() || !options.deviation.empty();
  if (!given && (!noted || noted->has_text_conf() || !old.store_conf().pixel_range().empty()))
    return;
  if (given) {
    models::ScalePixels(options.mean, options.deviation, old);
  } else {
    const Shape own = data::WrittenShape(old.store_conf());
    old.MergeFrom(*noted);
    SetShape(old, own);
  }
  *recipe.input.mutable_store_conf()->mutable_pixel_range() = old.store_conf().pixel_range();
  recipe.weights.set_allow_other_scaling(true);
  recipe.summary += given ? "" : ", on pictures scaled as its graph expects";
}

/// As when a net that was trained on pixels from 0 to 1 gets bytes, or the other way round.
bool HasOtherRange(const Survey& survey, const StoreProto& store) {
  constexpr float kMostRatio = 10;
  if (!survey.images()) return false;
  const float ratio =
      survey.deviation.front() / (store.std_value().empty() ? 1 : store.std_value(0));
  return ratio > kMostRatio || ratio < 1 / kMostRatio;
}

void TakeColumns(const Survey& survey, const LayerProto& old, const std::string& source,
                 Recipe& recipe) {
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
    const ForecastProto& fit = survey.training_data.table_conf().forecast();
    Require(
        fit.unit() == old.table_conf().forecast().unit() &&
            fit.step() == old.table_conf().forecast().step(),
        "{}: it forecasts in steps of another length than the rows of {} have; leave out --from",
        source, survey.source);
    ForecastProto& forecast = *recipe.input.mutable_table_conf()->mutable_forecast() =
        old.table_conf().forecast();
    forecast.clear_series();
    forecast.clear_horizon();
  }
  recipe.calibrates = true;
}

void PutChannelsLast(Recipe& recipe) {
  LayerProto layer =
      ParseLayers(fmt::format("layer {{ name: 'channels_last' {} }}", models::kChannelsLastLayer))
          .front();
  for (LayerProto& reader : recipe.layers)
    std::ranges::replace(*reader.mutable_srclayers(), recipe.input.name(), layer.name());
  recipe.layers.insert(recipe.layers.begin(), std::move(layer));
}

/// Gives the new input the shape and the scaling that suit both the net and the data.
void TakeSamples(const Survey& survey, const LayerProto& old,
                 const std::function<bool(const Shape&)>& takes, const std::string& source,
                 Recipe& recipe) {
  StoreProto& store = *recipe.input.mutable_store_conf();
  const Shape given = data::WrittenShape(old.store_conf());
  const Shape own = survey.images() && given.rank() == 3 && given != survey.shape
                        ? models::AsPlanes(given)
                        : given;
  const auto takes_planes = [&](const Shape& planes) {
    return takes(own == given ? planes : Shape{planes[1], planes[2], planes[0]});
  };
  const Shape shape = ShapeFor(survey, own, takes_planes, source);
  if (own != given) PutChannelsLast(recipe);
  if (survey.image_files()) SetShape(recipe.input, shape);
  if (survey.image_files() && old.image_conf().has_interpolation())
    recipe.input.mutable_image_conf()->set_interpolation(old.image_conf().interpolation());
  *store.mutable_mean_value() = old.store_conf().mean_value();
  *store.mutable_std_value() = old.store_conf().std_value();
  const bool known_arrays =
      !store.pixel_range().empty() && !survey.training_data.store_conf().pixel_range().empty();
  const bool converts =
      known_arrays || (survey.image_files() && !old.store_conf().pixel_range().empty());
  if (!converts && HasOtherRange(survey, store)) {
    Standardize(recipe.input, survey);
    recipe.weights.set_allow_other_scaling(true);
    recipe.summary += ", on values scaled by the data's own mean and deviation";
  }
  if (survey.masks()) {
    const Recipe usual = ForMasks(survey, nullptr);
    *store.mutable_batchsize() = usual.input.store_conf().batchsize();
    recipe.epochs = std::max<int64_t>(usual.epochs / 2, 3);
    recipe.augment = usual.augment;
    return;
  }
  if (survey.image_files()) {
    recipe.input.mutable_image_conf()->set_pad(true);
    if (shape[0] % 2 == 1) AdaptToPictures(survey, recipe);
  }
  if (survey.images()) ProposeAugmentation(survey, shape, recipe);
}

}  // namespace

Recipe FromModel(const Survey& survey, const InitOptions& options, const StartingEncoder* encoder) {
  const std::string source = ModelPathIn(options.from).string();
  const io::TensorFile file = ReadMergedModel(source);
  Require(HasJob(file),
          "{}: this file has weights but no net; name the model on the hub, as in --from "
          "hf:timm/resnet18.a1_in1k, or a folder that also has its config.json",
          source);
  JobProto job = JobOf(file, source);
  if (encoder == nullptr && job.neuralnet().layer_size() > 0) ReadSamplesForField(source, job);
  Recipe recipe{.summary = fmt::format("the net of {}, with {} head", source,
                                       survey.keeps_head() ? "its own" : "a new"),
                .rate = RateFor(file, job),
                .decay = 0.05,
                .epochs = EpochsFor(survey, 36000, 2, 30)};
  recipe.weights = job.weights_conf();
  LayerProto old = TakeApart(job, source, recipe);
  Require(
      data::IsTable(old) || !old.table_conf().embedded(),
      "{}: its net reads pictures and columns; copy the job that trained it, and give --weights",
      source);
  if (survey.keeps_head()) {
    recipe.layers.clear();
    KeepHead(job, file, recipe);
  } else {
    // A new layer needs larger steps than those that have been trained.
    const float head_scale = IsPretrainedTransformer(job.neuralnet()) ? 30 : 5;
    WithinField("", source + ": ",
                [&] { GiveNewHead(survey, *ShapesOf(job, file), head_scale, recipe); });
  }
  recipe.input.set_name(old.name());
  recipe.input.mutable_store_conf()->add_batchsize(
      static_cast<int32_t>(std::min<int64_t>(survey.samples, 32)));
  if (encoder != nullptr) {
    recipe.epochs = EpochsFor(survey, 36000, 2, 12);
    ReadTokensOfTable(*encoder, recipe);
    return recipe;
  }
  if (old.type() == kTableInput && survey.inputs.front().type() == kTableInput) {
    TakeColumns(survey, old, source, recipe);
    return recipe;
  }

  TakePreprocessing(options, file, old, recipe);
  TakeSamples(survey, old, std::bind_front(Takes, std::cref(job), std::cref(file)), source, recipe);
  return recipe;
}

}  // namespace singa::init
