#include <array>
#include <cmath>
#include <map>

#include "models/encoders/convolutions.h"

namespace singa::models {

/// Each size scales the channels and the depths of B0 (Tan and Le, 2019).
std::optional<Encoder> TimmEfficientNet(const std::string& architecture) {
  struct Stage {
    double depth, channels;
    int64_t kernel, stride, expansion;
  };
  constexpr std::array<Stage, 7> kStages = {{{1, 16, 3, 1, 1},
                                             {2, 24, 3, 2, 6},
                                             {2, 40, 5, 2, 6},
                                             {3, 80, 3, 2, 6},
                                             {3, 112, 5, 1, 6},
                                             {4, 192, 5, 2, 6},
                                             {1, 320, 3, 1, 6}}};
  const std::map<std::string, std::pair<double, double>> known = {
      {"efficientnet_b0", {1.0, 1.0}}, {"efficientnet_b1", {1.0, 1.1}},
      {"efficientnet_b2", {1.1, 1.2}}, {"efficientnet_b3", {1.2, 1.4}},
      {"efficientnet_b4", {1.4, 1.8}}, {"efficientnet_b5", {1.6, 2.2}},
      {"efficientnet_b6", {1.8, 2.6}}, {"efficientnet_b7", {2.0, 3.1}},
      {"efficientnet_b8", {2.2, 3.6}}};
  if (!known.contains(architecture)) return std::nullopt;
  const auto [wider, deeper] = known.at(architecture);

  int64_t channels = RoundChannels(32 * wider);
  std::string layers = Conv{channels, 3, 2}.Normalized("conv_stem", "bn1", "kSiLU");
  std::vector<Encoder::Stage> outputs = {{"bn1", 2}};
  for (int64_t place = 0; place < std::ssize(kStages); ++place) {
    const Stage& stage = kStages[place];
    const auto depth = static_cast<int64_t>(std::ceil(stage.depth * deeper));
    for (int64_t number = 0; number < depth; ++number) {
      const InvertedResidual block{.inputs = channels,
                                   .inner = channels * stage.expansion,
                                   .outputs = RoundChannels(stage.channels * wider),
                                   .kernel = stage.kernel,
                                   .stride = number == 0 ? stage.stride : 1,
                                   .expands = place > 0,
                                   .activation = "kSiLU",
                                   .squeezed = channels / 4,
                                   .squeeze_activation = "kSiLU",
                                   .gate = "kSigmoid"};
      layers += block.Block(place, number, outputs);
      channels = block.outputs;
    }
  }
  layers += Conv{RoundChannels(1280 * wider)}.Normalized("conv_head", "bn2", "kSiLU");
  return Encoder{.layers = layers + kGlobalPooling + kFlattening,
                 .names = TimmNames("classifier"),
                 .stages = outputs};
}

}  // namespace singa::models
