#include "tools/init/recipe.h"

#include <algorithm>
#include <cmath>

#include "config/queries.h"
#include "core/check.h"
#include "io/formats/delimited_text.h"
#include "io/prototxt/prototxt.h"

namespace singa::init {

int64_t EpochsFor(const Survey& survey, int64_t samples, int64_t least, int64_t most) {
  return std::clamp((samples + survey.samples - 1) / survey.samples, least, most);
}

int64_t SideOf(const Survey& survey) {
  return std::llround(std::sqrt(static_cast<double>(survey.shape[1] * survey.shape[2])));
}

int64_t SideFor(const Survey& survey, int64_t own, int64_t unit, int64_t least) {
  return std::min(own, std::max(least, 4 * SideOf(survey) / unit * unit));
}

Shape InProportion(const Survey& survey, int64_t channels, int64_t side, int64_t unit) {
  const double scale = static_cast<double>(side) / static_cast<double>(SideOf(survey) * unit);
  const auto scaled = [&](int64_t size) {
    return std::max<int64_t>(1, std::llround(static_cast<double>(size) * scale)) * unit;
  };
  return {channels, scaled(survey.shape[1]), scaled(survey.shape[2])};
}

/// On mid grey, both black and white drawings show. A scan with many bits often fills only a sliver
/// of its range, which the model's own scaling would leave black.
void AdaptToPictures(const Survey& survey, Recipe& recipe) {
  if (survey.pictures.transparent) recipe.input.mutable_image_conf()->set_background(128);
  if (!survey.pictures.deep) return;
  StoreProto& store = *recipe.input.mutable_store_conf();
  const int colours = survey.shape[0] >= 3 && store.shape(0) >= 3 ? 3 : 1;
  store.mutable_mean_value()->Assign(survey.mean.begin(), survey.mean.begin() + colours);
  store.mutable_std_value()->Assign(survey.deviation.begin(), survey.deviation.begin() + colours);
  recipe.weights.set_allow_other_scaling(true);
}

bool IsNeuronOrBlock(const LayerProto& layer) {
  return !IsInput(layer) && (IsBlock(layer) || KindOf(layer).traits.role == LayerRole::kNeuron);
}

std::vector<LayerProto> ParseLayers(const std::string& layers) {
  NetProto net;
  io::ParsePrototxt(layers, "a new net", net);
  return {net.layer().begin(), net.layer().end()};
}

/// Adam moves each weight by about its rate, however large the weight is, and recipes for
/// pretraining leave them at sizes that differ tenfold. Those of timm's ResNet-18 are about 0.2,
/// and it fine-tunes better at 2e-3 than at 5e-4 or 8e-3.
double RateBySizeOfWeights(const io::TensorFile& file) {
  double squares = 0;
  double count = 0;
  for (const auto& [name, tensor] : file.tensors) {
    if (tensor.shape.size() < 2) continue;
    for (const double value : tensor.ToFloats()) {
      squares += value * value;
      ++count;
    }
  }
  const double size = std::sqrt(squares / count);
  if (size > 0.15) return 2e-3;
  return size > 0.07 ? 1e-3 : 5e-4;
}

/// A depthwise filter has only a few weights, so the rate of a ResNet would overturn it. ConvNeXt
/// has no batch norms, and takes the small rates of a transformer.
double RateForConvolutions(const StartingEncoder& encoder) {
  bool batch_norms = false;
  bool depthwise = false;
  ForEachLayer(encoder.job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    const ConvolutionProto& conf = layer.convolution_conf();
    batch_norms = batch_norms || layer.type() == kBatchNorm;
    depthwise = depthwise || (conf.groups() > 1 && conf.groups() == conf.num_filters());
  });
  if (!batch_norms) return 7e-5;
  return depthwise ? 4e-4 : RateBySizeOfWeights(encoder.file);
}

double Readable(double value) { return io::ParseNumber(fmt::format("{:.1e}", value)).value_or(0); }

/// A head that starts from zero sends no noise back into the trained layers.
void MakeHeadFresh(LayerProto& head, float lr_scale, Recipe& recipe) {
  head.clear_frozen();
  head.clear_param();
  head.clear_lr_scale();
  if (lr_scale != 1) head.set_lr_scale(lr_scale);
  ParamGenProto& init = *head.add_param()->mutable_init();
  init.set_type(kConstant);
  init.set_value(0);
  recipe.weights.add_fresh(head.name() + ".*");
}

/// Grey pictures are often of letters, which no mirror leaves as they are.
void ProposeAugmentation(const Survey& survey, const Shape& shape, Recipe& recipe) {
  const int64_t side = std::min(shape[1], shape[2]);
  if (side >= 16) recipe.augment.set_crop_padding(static_cast<int32_t>(side / 12));
  if (survey.shape[0] >= 3) recipe.augment.set_mirror(true);
}

void SetShape(LayerProto& input, const Shape& shape) {
  input.mutable_store_conf()->clear_shape();
  for (const int64_t size : shape)
    input.mutable_store_conf()->add_shape(static_cast<int32_t>(size));
}

void Standardize(LayerProto& input, const Survey& survey) {
  StoreProto& store = *input.mutable_store_conf();
  store.mutable_mean_value()->Assign(survey.mean.begin(), survey.mean.end());
  store.mutable_std_value()->Assign(survey.deviation.begin(), survey.deviation.end());
}

}  // namespace singa::init
