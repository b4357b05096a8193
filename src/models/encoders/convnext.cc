#include <map>

#include "core/check.h"
#include "models/encoders/convolutions.h"

namespace singa::models {
namespace {

struct ConvNextSizes {
  std::vector<int64_t> depths, widths;
  bool convolves_mlp = false;  ///< Whether the weights of its MLPs are those of convolutions.
  int64_t patch_size = 4;
  double last_epsilon = 1e-6;
  std::string activation = "type: kGELU";
};

// Images are kept channels-last, so these only rename the axes.
constexpr const char* kToChannelsLast =
    R"(layer { type: kOp op_conf { name: "Permute" attribute { name: "order" value: [0, 2, 3, 1] } } })";
constexpr const char* kToImages =
    R"(layer { type: kOp op_conf { name: "Permute" attribute { name: "order" value: [0, 3, 1, 2] } } })";

std::string ConvNextNorm(const std::string& name, double epsilon = 1e-6) {
  return fmt::format(R"(layer {{ name: "{}" type: kLayerNorm norm_conf {{ epsilon: {} }} }})", name,
                     epsilon);
}

std::string ConvNextBlocks(const ConvNextSizes& sizes, size_t stage) {
  const int64_t width = sizes.widths[stage];
  const auto linear = [&](const std::string& name, int64_t outputs) {
    return sizes.convolves_mlp
               ? Conv{.filters = outputs, .bias = true}.Layer(name)
               : fmt::format(
                     R"(layer {{ name: "{}" type: kDense innerproduct_conf {{ num_output: {} }} }})",
                     name, outputs);
  };
  std::string mlp = fmt::format("{} layer {{ {} }} {}", linear("mlp.fc1", 4 * width),
                                sizes.activation, linear("mlp.fc2", width));
  if (sizes.convolves_mlp) mlp = kToImages + mlp + kToChannelsLast;
  return fmt::format(
      R"(layer {{ name: "stages.{}.blocks" repeat: {} residual: true {} {} {} {}
           layer {{ name: "scale" type: kOp op_conf {{ name: "Multiply" weight {{ name: "gamma" shape: {} value: 1 }} }} }}
           {} }})",
      stage, sizes.depths[stage], Conv{width, 7, 1, width, true}.Layer("conv_dw"), kToChannelsLast,
      ConvNextNorm("norm"), mlp, width, kToImages);
}

std::string ConvNextLayers(const ConvNextSizes& sizes) {
  const auto norm = [](const std::string& name) {
    return kToChannelsLast + ConvNextNorm(name) + kToImages;
  };
  std::string layers =
      Conv{sizes.widths.front(), sizes.patch_size, sizes.patch_size, 1, true}.Layer("stem.0") +
      norm("stem.1");
  for (size_t stage = 0; stage < sizes.depths.size(); ++stage) {
    const std::string name = fmt::format("stages.{}.downsample.", stage);
    if (stage > 0)
      layers += norm(name + "0") + Conv{sizes.widths[stage], 2, 2, 1, true}.Layer(name + "1");
    layers += ConvNextBlocks(sizes, stage);
  }
  return layers + kGlobalPooling + kFlattening + ConvNextNorm("head.norm", sizes.last_epsilon);
}

std::vector<Encoder::Stage> ConvNextStages(const ConvNextSizes& sizes) {
  std::vector<Encoder::Stage> stages;
  for (size_t stage = 0; stage < sizes.depths.size(); ++stage)
    AddStage(stages, fmt::format("stages.{}.blocks", stage), stage == 0 ? sizes.patch_size : 2);
  return stages;
}

}  // namespace

std::optional<Encoder> TimmConvNext(const std::string& architecture) {
  const auto sized = [](std::vector<int64_t> depths, int64_t width, bool convolves_mlp) {
    return ConvNextSizes{
        std::move(depths), {width, 2 * width, 4 * width, 8 * width}, convolves_mlp};
  };
  const std::map<std::string, ConvNextSizes> known = {
      {"convnext_atto", sized({2, 2, 6, 2}, 40, true)},
      {"convnext_femto", sized({2, 2, 6, 2}, 48, true)},
      {"convnext_pico", sized({2, 2, 6, 2}, 64, true)},
      {"convnext_nano", sized({2, 2, 8, 2}, 80, true)},
      {"convnext_tiny", sized({3, 3, 9, 3}, 96, false)},
      {"convnext_small", sized({3, 3, 27, 3}, 96, false)},
      {"convnext_base", sized({3, 3, 27, 3}, 128, false)},
      {"convnext_large", sized({3, 3, 27, 3}, 192, false)},
      {"convnext_xlarge", sized({3, 3, 27, 3}, 256, false)}};
  if (!known.contains(architecture)) return std::nullopt;
  Encoder encoder{ConvNextLayers(known.at(architecture)), TimmNames("head.fc")};
  encoder.stages = ConvNextStages(known.at(architecture));
  encoder.names.insert(encoder.names.begin(), {"*.gamma", "model.*.scale.gamma"});
  return encoder;
}

Encoder ConvNext(const Settings& config) {
  if (config.Real("layer_scale_init_value", 1e-6) == 0) config.Refuse("layer_scale_init_value");
  const ConvNextSizes sizes{.depths = config.Sizes("depths", {3, 3, 9, 3}),
                            .widths = config.Sizes("hidden_sizes", {96, 192, 384, 768}),
                            .patch_size = config.Size("patch_size", 4),
                            .last_epsilon = config.Real("layer_norm_eps", 1e-12),
                            .activation = ActivationOf(config, "hidden_act", "gelu")};
  config.RequireStages("depths", sizes.depths, sizes.widths);
  if (sizes.patch_size % 2 == 1) config.Refuse("patch_size", "even sizes");
  const std::string published = "convnext.encoder.stages.*.";
  const std::string own = "model.stages.*.";
  return {.layers = ConvNextLayers(sizes),
          .names = {{"convnext.embeddings.patch_embeddings.*", "model.stem.0.*"},
                    {"convnext.embeddings.layernorm.*", "model.stem.1.*"},
                    {published + "downsampling_layer.*", own + "downsample.*"},
                    {published + "layers.*.dwconv.*", own + "blocks.*.conv_dw.*"},
                    {published + "layers.*.layernorm.*", own + "blocks.*.norm.*"},
                    {published + "layers.*.pwconv*", own + "blocks.*.mlp.fc*"},
                    {published + "layers.*.layer_scale_parameter", own + "blocks.*.scale.gamma"},
                    {"convnext.layernorm.*", "model.head.norm.*"},
                    {"classifier.*", "head.*"}},
          .classifier = "ConvNextForImageClassification",
          .prefix = "convnext.",
          .stages = ConvNextStages(sizes)};
}

}  // namespace singa::models
