// The recipes for masks. docs/choosing-a-model.md says what they reach.

#include <algorithm>
#include <cmath>

#include "config/queries.h"
#include "core/ceil_divide.h"
#include "core/check.h"
#include "data/user_data.h"
#include "models/family.h"
#include "tools/init/kept_head.h"
#include "tools/init/recipe.h"

namespace singa::init {
namespace {

constexpr int64_t kLargestMaskSide = 256;

/// How often the net from scratch halves a sample with that shorter side.
int HalvingsFor(int64_t side) {
  if (side >= 192) return 4;
  return side >= 32 ? 3 : 2;
}

std::string ConvolutionBlock(const std::string& name, int64_t filters, int repeat,
                             const std::string& more = {}) {
  return fmt::format(R"(layer {{ name: "{}" {} {}
      layer {{ type: kConvolution convolution_conf {{ num_filters: {} kernel: 3 pad: 1 bias_term: false }} }}
      layer {{ type: kBatchNorm }} layer {{ type: kReLU }} }})",
                     name, repeat > 1 ? fmt::format("repeat: {}", repeat) : "", more, filters);
}

std::string Join(int level, const std::string& skip) {
  return fmt::format(
      R"(layer {{ type: kConcate srclayers: ["larger{}", "{}"] concate_conf {{ concate_dim: 1 }} }})",
      level, skip);
}

std::string PixelHead(const Survey& survey) {
  return fmt::format(
      R"(layer {{ name: "head" type: kConvolution convolution_conf {{ num_filters: {} kernel: 1 }} }})",
      survey.outputs);
}

/// It also sees each sample at full contrast, as dim pictures would otherwise count for little.
std::string UNetFromScratch(const Survey& survey) {
  const int halvings = HalvingsFor(std::min(survey.shape[1], survey.shape[2]));
  const auto width = [](int level) { return std::min(16 << level, 192); };
  std::string layers = R"(layer { name: "contrast" type: kGroupNorm }
      layer { type: kConcate srclayers: ["data", "contrast"] concate_conf { concate_dim: 1 } })";
  for (int level = 0; level <= halvings; ++level) {
    if (level > 0) layers += "layer { type: kPooling pooling_conf { kernel: 2 stride: 2 } }";
    layers += ConvolutionBlock(fmt::format("down{}", level), width(level), 2);
  }
  for (int level = halvings - 1; level >= 0; --level) {
    layers += fmt::format(R"(layer {{ name: "larger{}" type: kConvolutionTranspose
                                     convolution_conf {{ num_filters: {} kernel: 2 stride: 2 }} }})",
                          level, width(level));
    layers += Join(level, fmt::format("down{}", level)) +
              ConvolutionBlock(fmt::format("up{}", level), width(level), 2);
  }
  return layers + PixelHead(survey);
}

/// The encoder's pooled features tell the deepest level what the whole picture shows. A convolution
/// of the picture itself gives the detail that the encoder's first stride has lost.
std::string DecoderOn(const Survey& survey, const models::Encoder& family) {
  constexpr int64_t kDeepest = 128;
  std::vector<models::Encoder::Stage> stages = family.stages;
  for (models::Encoder::Stage& stage : stages)
    stage.layer = JoinPath(models::kModelBlock, stage.layer);
  stages.insert(stages.begin(), {"detail", 1});
  std::string layers = fmt::format(
      R"(layer {{ name: "context" layer {{ type: kInnerProduct innerproduct_conf {{ num_output: {0} }} }}
                 layer {{ type: kReshape reshape_conf {{ shape: [{0}, 1, 1] }} }} }} {1}
         layer {{ name: "deepest" type: kConvolution srclayers: "{2}" convolution_conf {{ num_filters: {0} kernel: 1 }} }}
         layer {{ type: kOp srclayers: ["deepest", "context"] op_conf {{ name: "Add" }} }})",
      kDeepest, ConvolutionBlock("detail", 16, 1, R"(srclayers: "data")"), stages.back().layer);
  for (int level = static_cast<int>(stages.size()) - 2; level >= 0; --level) {
    layers +=
        fmt::format(R"(layer {{ name: "larger{}" type: kResize resize_conf {{ scale: {} }} }})",
                    level, stages[level + 1].stride / stages[level].stride);
    layers += Join(level, stages[level].layer) +
              ConvolutionBlock(fmt::format("up{}", level),
                               std::clamp<int64_t>(8 * stages[level].stride, 16, kDeepest), 1);
  }
  return layers + PixelHead(survey);
}

void StartFromEncoder(const Survey& survey, const StartingEncoder& encoder, Recipe& recipe) {
  const std::vector<models::Encoder::Stage>& stages = encoder.family.stages;
  Require(!stages.empty() && 32 % stages.back().stride == 0,
          "{}: a U-Net needs a convolutional encoder, such as hf:timm/resnet18.a1_in1k",
          encoder.path);
  const Shape own =
      data::WrittenShape(TrainingInputFor(encoder.job.neuralnet(), "data")->store_conf());
  SetShape(recipe.input, {own[0], survey.shape[1], survey.shape[2]});
  AdaptToPictures(survey, recipe);
  recipe.summary =
      (survey.keeps_head() ? "the model's own U-Net on " : "a U-Net on ") + encoder.path;
  if (survey.keeps_head()) {
    KeepHead(encoder.job, encoder.file, recipe);
  } else {
    recipe.layers = ParseLayers(DecoderOn(survey, encoder.family));
    for (const LayerProto& layer : recipe.layers) {
      if (!layer.layer().empty() || layer.type() == kConvolution)
        recipe.weights.add_fresh(layer.name() + ".*");
    }
  }
  LayerProto block;
  block.set_name(models::kModelBlock);
  block.set_type(kPretrained);
  block.mutable_pretrained_conf()->set_path(encoder.path);
  block.set_lr_scale(static_cast<float>(Readable(RateForConvolutions(encoder) / 2 / recipe.rate)));
  recipe.layers.insert(recipe.layers.begin(), std::move(block));
}

}  // namespace

/// Tiles keep the scale that the net has learnt, for pictures of any size. Only photos of many
/// sizes, whose objects stay wide enough, are each scaled to fit.
void FrameMasks(Survey& survey, bool pretrained) {
  constexpr double kNarrowest = 8;  // The width of an object, in a sample's pixels.
  const Survey::Pictures& pictures = survey.pictures;
  const auto longest =
      static_cast<double>(std::max(pictures.largest.height, pictures.largest.width));
  const double fitting = std::min(1.0, kLargestMaskSide / static_cast<double>(SideOf(survey)));
  const bool fits = pictures.object_width * fitting >= kNarrowest || fitting == 1;
  io::ImageSize size;
  if (fits && !pictures.one_size && longest > kLargestMaskSide) {
    const Shape shape = InProportion(survey, 1, std::min(SideOf(survey), kLargestMaskSide), 1);
    size = {shape[1], shape[2]};
  } else {
    const double wanted = fits ? fitting : std::min(1.0, kNarrowest / pictures.object_width);
    const double scale = std::max(0.01, std::floor(100 * wanted) / 100);
    survey.inputs.front().mutable_mask_conf()->set_tile_scale(static_cast<float>(scale));
    const auto side = [&](int64_t full) {
      const int64_t scaled = std::max<int64_t>(1, std::llround(static_cast<double>(full) * scale));
      return fits ? scaled : CeilDivide(scaled, CeilDivide(scaled, kLargestMaskSide));
    };
    size = {side(pictures.largest.height), side(pictures.largest.width)};
  }
  const int64_t unit =
      pretrained ? 32 : int64_t{1} << HalvingsFor(std::min(size.height, size.width) + 7);
  survey.shape = {survey.shape[0], CeilDivide(size.height, unit) * unit,
                  CeilDivide(size.width, unit) * unit};
}

Recipe ForMasks(const Survey& survey, const StartingEncoder* encoder) {
  constexpr int64_t kPixelsToSee = int64_t{150} << 20;
  const int64_t samples =
      std::clamp<int64_t>(kPixelsToSee / survey.shape[1] / survey.shape[2], 6000, 12000);
  Recipe recipe{.summary = "a U-Net",
                .rate = 3e-3,
                .decay = 0.05,
                .epochs = EpochsFor(survey, encoder != nullptr ? samples / 2 : samples, 3, 100),
                .clip_norm = 1};
  recipe.input.mutable_store_conf()->add_batchsize(
      static_cast<int32_t>(std::min<int64_t>(survey.samples, 8)));
  // The mask moves too, and a convolutional net treats all places alike, so no label is lost.
  if (const int64_t side = std::min(survey.shape[1], survey.shape[2]); side >= 32)
    recipe.augment.set_crop_padding(static_cast<int32_t>(side / 12));
  if (encoder != nullptr) {
    StartFromEncoder(survey, *encoder, recipe);
    return recipe;
  }
  SetShape(recipe.input, survey.shape);
  Standardize(recipe.input, survey);
  recipe.layers = ParseLayers(UNetFromScratch(survey));
  return recipe;
}

}  // namespace singa::init
