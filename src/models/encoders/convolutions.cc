#include "models/encoders/convolutions.h"

#include <algorithm>

#include "core/check.h"

namespace singa::models {

std::string Conv::Layer(const std::string& name) const {
  return fmt::format(R"(layer {{ name: "{}" type: kConvolution convolution_conf {{
      num_filters: {} kernel: {} stride: {} pad: {} groups: {} bias_term: {} }} }})",
                     name, filters, kernel, stride, kernel % 2 == 1 ? kernel / 2 : 0, groups, bias);
}

std::string Conv::Normalized(const std::string& name, const std::string& norm,
                             const std::string& activation) const {
  return fmt::format(R"({} layer {{ name: "{}" type: kBatchNorm }} {})", Layer(name), norm,
                     activation.empty() ? "" : fmt::format("layer {{ type: {} }}", activation));
}

std::vector<Encoder::Name> TimmNames(const std::string& head) {
  return {{head + ".*", "head.*"}, {"*", "model.*"}};
}

void AddStage(std::vector<Encoder::Stage>& stages, std::string layer, int64_t stride) {
  const int64_t before = stages.empty() ? 1 : stages.back().stride;
  if (stride == 1 && !stages.empty()) stages.pop_back();
  stages.push_back({std::move(layer), before * stride});
}

int64_t RoundChannels(double channels) {
  constexpr int64_t kMultiple = 8;
  const int64_t nearest =
      std::max(kMultiple, static_cast<int64_t>(channels + kMultiple / 2.0) / kMultiple * kMultiple);
  return nearest + (static_cast<double>(nearest) < 0.9 * channels ? kMultiple : 0);
}

std::string InvertedResidual::Block(int64_t stage, int64_t number,
                                    std::vector<Encoder::Stage>& stages) const {
  AddStage(stages, fmt::format("blocks.{}.{}", stage, number), stride);
  std::string layers = expands ? Conv{inner}.Normalized("conv_pw", "bn1", activation) : "";
  layers +=
      Conv{inner, kernel, stride, inner}.Normalized("conv_dw", expands ? "bn2" : "bn1", activation);
  if (squeezed > 0) {
    layers += fmt::format(
        R"(layer {{ name: "se" layer {{ name: "input" type: kBlock }}
                    {} {} layer {{ type: {} }} {} layer {{ name: "gate" type: {} }}
                    layer {{ type: kMultiply srclayers: ["input", "gate"] }} }})",
        kGlobalPooling, Conv{.filters = squeezed, .bias = true}.Layer("conv_reduce"),
        squeeze_activation, Conv{.filters = inner, .bias = true}.Layer("conv_expand"), gate);
  }
  layers += Conv{outputs}.Normalized(expands ? "conv_pwl" : "conv_pw", expands ? "bn3" : "bn2");
  return fmt::format(R"(layer {{ name: "blocks.{}.{}" residual: {} {} }})", stage, number,
                     stride == 1 && inputs == outputs, layers);
}

}  // namespace singa::models
