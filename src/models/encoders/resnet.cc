#include <map>

#include "core/check.h"
#include "models/encoders/convolutions.h"

namespace singa::models {
namespace {

struct ResNetSizes {
  std::vector<int64_t> depths;
  bool bottleneck = true;
  int64_t inner = 64;  ///< The channels within a bottleneck whose output has 256.
  int64_t groups = 1;
  std::vector<int64_t> widths = {};  ///< Those that each stage puts out.
  int64_t stem = 64;
  int64_t first_stride = 1;
  bool strides_first = false;  ///< Whether a bottleneck strides in its first convolution.
};

std::string ResNetBranch(const ResNetSizes& sizes, int64_t width, int64_t stride) {
  if (!sizes.bottleneck) {
    return Conv{width, 3, stride}.Normalized("conv1", "bn1", "kReLU") +
           Conv{width, 3}.Normalized("conv2", "bn2");
  }
  const int64_t inner = width * sizes.inner / 256;
  return Conv{inner, 1, sizes.strides_first ? stride : 1}.Normalized("conv1", "bn1", "kReLU") +
         Conv{inner, 3, sizes.strides_first ? 1 : stride, sizes.groups}.Normalized("conv2", "bn2",
                                                                                   "kReLU") +
         Conv{width}.Normalized("conv3", "bn3");
}

std::string ResNetLayers(const ResNetSizes& sizes) {
  std::string layers = Conv{sizes.stem, 7, 2}.Normalized("conv1", "bn1", "kReLU") +
                       "layer { type: kPooling pooling_conf { kernel: 3 stride: 2 pad: 1 } }";
  int64_t inputs = sizes.stem;
  for (size_t stage = 0; stage < sizes.depths.size(); ++stage) {
    const int64_t width = sizes.widths[stage];
    int64_t stride = stage == 0 ? sizes.first_stride : 2;
    for (int64_t number = 0; number < sizes.depths[stage]; ++number, stride = 1, inputs = width) {
      const std::string shortcut = stride == 1 && inputs == width
                                       ? "residual: true"
                                       : fmt::format(R"(shortcut {{ name: "downsample" {} }})",
                                                     Conv{width, 1, stride}.Normalized("0", "1"));
      layers += fmt::format(R"(layer {{ name: "layer{}.{}" {} {} }} layer {{ type: kReLU }})",
                            stage + 1, number, ResNetBranch(sizes, width, stride), shortcut);
    }
  }
  return layers + kGlobalPooling + kFlattening;
}

std::vector<Encoder::Stage> ResNetStages(const ResNetSizes& sizes) {
  std::vector<Encoder::Stage> stages = {{"bn1", 2}};
  for (size_t stage = 0; stage < sizes.depths.size(); ++stage) {
    AddStage(stages, fmt::format("layer{}.{}", stage + 1, sizes.depths[stage] - 1),
             stage == 0 ? 2 * sizes.first_stride : 2);
  }
  return stages;
}

}  // namespace

std::optional<Encoder> TimmResNet(const std::string& architecture) {
  const std::vector<int64_t> of50 = {3, 4, 6, 3};
  const std::vector<int64_t> of101 = {3, 4, 23, 3};
  const std::map<std::string, ResNetSizes> known = {{"resnet18", {{2, 2, 2, 2}, false}},
                                                    {"resnet34", {of50, false}},
                                                    {"resnet26", {{2, 2, 2, 2}}},
                                                    {"resnet50", {of50}},
                                                    {"resnet101", {of101}},
                                                    {"resnet152", {{3, 8, 36, 3}}},
                                                    {"wide_resnet50_2", {of50, true, 128}},
                                                    {"wide_resnet101_2", {of101, true, 128}},
                                                    {"resnext50_32x4d", {of50, true, 128, 32}},
                                                    {"resnext101_32x4d", {of101, true, 128, 32}},
                                                    {"resnext101_32x8d", {of101, true, 256, 32}},
                                                    {"resnext101_64x4d", {of101, true, 256, 64}}};
  if (!known.contains(architecture)) return std::nullopt;
  ResNetSizes sizes = known.at(architecture);
  for (const int64_t width : {64, 128, 256, 512})
    sizes.widths.push_back(sizes.bottleneck ? 4 * width : width);
  return Encoder{
      .layers = ResNetLayers(sizes), .names = TimmNames("fc"), .stages = ResNetStages(sizes)};
}

Encoder ResNet(const Settings& config) {
  config.RequireUsual("hidden_act", "relu");
  const std::string type = config.Text("layer_type", "bottleneck");
  if (type != "basic" && type != "bottleneck") config.Refuse("layer_type", "basic and bottleneck");
  const ResNetSizes sizes{.depths = config.Sizes("depths", {3, 4, 6, 3}),
                          .bottleneck = type == "bottleneck",
                          .widths = config.Sizes("hidden_sizes", {256, 512, 1024, 2048}),
                          .stem = config.Size("embedding_size", 64),
                          .first_stride = config.Flag("downsample_in_first_stage", false) ? 2 : 1,
                          .strides_first = config.Flag("downsample_in_bottleneck", false)};
  config.RequireStages("depths", sizes.depths, sizes.widths);
  Encoder encoder{.layers = ResNetLayers(sizes),
                  .names = {{"classifier.1.*", "head.*"}},
                  .classifier = "ResNetForImageClassification",
                  .prefix = "resnet.",
                  .stages = ResNetStages(sizes)};
  const auto add = [&](const std::string& unit, const std::string& conv, const std::string& norm) {
    encoder.names.push_back({"resnet." + unit + ".convolution.*", "model." + conv + ".*"});
    encoder.names.push_back({"resnet." + unit + ".normalization.*", "model." + norm + ".*"});
  };
  add("embedder.embedder", "conv1", "bn1");
  for (size_t stage = 0; stage < sizes.depths.size(); ++stage) {
    const std::string published = fmt::format("encoder.stages.{}.layers.*.", stage);
    const std::string own = fmt::format("layer{}.*.", stage + 1);
    add(published + "shortcut", own + "downsample.0", own + "downsample.1");
    for (int unit = 1; unit <= 3; ++unit) {
      add(fmt::format("{}layer.{}", published, unit - 1), fmt::format("{}conv{}", own, unit),
          fmt::format("{}bn{}", own, unit));
    }
  }
  return encoder;
}

}  // namespace singa::models
