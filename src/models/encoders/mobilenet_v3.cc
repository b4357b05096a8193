#include <map>

#include "core/check.h"
#include "models/encoders/convolutions.h"

namespace singa::models {
namespace {

struct MobileStage {
  std::vector<double> expansions;  ///< One for each block.
  double channels;
  int64_t kernel, stride;
  bool excites;
  const char* activation;
};

/// Tables 1 and 2 of Howard and others (2019).
std::vector<MobileStage> MobileStagesOf(bool large) {
  if (large) {
    return {{{1}, 16, 3, 1, false, "kReLU"},
            {{4, 3}, 24, 3, 2, false, "kReLU"},
            {{3, 3, 3}, 40, 5, 2, true, "kReLU"},
            {{6, 2.5, 2.3, 2.3}, 80, 3, 2, false, "kHardSwish"},
            {{6, 6}, 112, 3, 1, true, "kHardSwish"},
            {{6, 6, 6}, 160, 5, 2, true, "kHardSwish"}};
  }
  return {{{1}, 16, 3, 2, true, "kReLU"},
          {{4.5, 3.67}, 24, 3, 2, false, "kReLU"},
          {{4, 6, 6}, 40, 5, 2, true, "kHardSwish"},
          {{3, 3}, 48, 5, 1, true, "kHardSwish"},
          {{6, 6, 6}, 96, 5, 2, true, "kHardSwish"}};
}

}  // namespace

std::optional<Encoder> TimmMobileNetV3(const std::string& architecture) {
  const std::map<std::string, double> known = {{"mobilenetv3_small_050", 0.5},
                                               {"mobilenetv3_small_075", 0.75},
                                               {"mobilenetv3_small_100", 1},
                                               {"mobilenetv3_large_075", 0.75},
                                               {"mobilenetv3_large_100", 1}};
  if (!known.contains(architecture)) return std::nullopt;
  const double wider = known.at(architecture);
  const bool large = architecture.find("large") != std::string::npos;
  const std::vector<MobileStage> stages = MobileStagesOf(large);

  int64_t channels = 16;
  std::string layers = Conv{channels, 3, 2}.Normalized("conv_stem", "bn1", "kHardSwish");
  std::vector<Encoder::Stage> outputs = {{"bn1", 2}};
  for (int64_t place = 0; place < std::ssize(stages); ++place) {
    const MobileStage& stage = stages[place];
    for (int64_t number = 0; number < std::ssize(stage.expansions); ++number) {
      const int64_t inner = RoundChannels(static_cast<double>(channels) * stage.expansions[number]);
      const InvertedResidual block{
          .inputs = channels,
          .inner = inner,
          .outputs = RoundChannels(stage.channels * wider),
          .kernel = stage.kernel,
          .stride = number == 0 ? stage.stride : 1,
          .expands = place > 0,
          .activation = stage.activation,
          .squeezed = stage.excites ? RoundChannels(static_cast<double>(inner) / 4) : 0,
          .squeeze_activation = "kReLU",
          .gate = "kHardSigmoid"};
      layers += block.Block(place, number, outputs);
      channels = block.outputs;
    }
  }
  layers += fmt::format(
      R"(layer {{ name: "blocks.{}.0" {} }} {} {} layer {{ type: kHardSwish }} {})", stages.size(),
      Conv{RoundChannels(6 * stages.back().channels * wider)}.Normalized("conv", "bn1",
                                                                         "kHardSwish"),
      kGlobalPooling, Conv{.filters = large ? 1280 : 1024, .bias = true}.Layer("conv_head"),
      kFlattening);
  return Encoder{.layers = layers, .names = TimmNames("classifier"), .stages = outputs};
}

}  // namespace singa::models
