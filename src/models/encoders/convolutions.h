#pragma once

// What the convolutional encoders share. Their layers have timm's names.

#include "models/encoders/encoder.h"

namespace singa::models {

struct Conv {
  int64_t filters;
  int64_t kernel = 1, stride = 1, groups = 1;
  bool bias = false;

  /// An odd kernel is padded by half of its side, and an even one cuts the image into patches.
  std::string Layer(const std::string& name) const;
  /// The same with a batch norm, and unless `activation` is empty, a layer of that type.
  std::string Normalized(const std::string& name, const std::string& norm,
                         const std::string& activation = {}) const;
};

inline constexpr const char* kGlobalPooling =
    R"(layer { name: "pool" type: kPooling pooling_conf { pool: AVG global: true } })";
inline constexpr const char* kFlattening = R"(layer { name: "features" type: kFlatten })";

/// The names of a model of timm, whose last layer is `head`.
std::vector<Encoder::Name> TimmNames(const std::string& head);

/// Notes the next layer or block of a net, which has that stride of its own.
void AddStage(std::vector<Encoder::Stage>& stages, std::string layer, int64_t stride);

/// Rounds to a multiple of 8, and by no more than a tenth down.
int64_t RoundChannels(double channels);

/// The block of MobileNet and EfficientNet: a wider pointwise convolution, a depthwise one, perhaps
/// squeeze-and-excitation, and a pointwise one back.
struct InvertedResidual {
  int64_t inputs, inner, outputs;
  int64_t kernel, stride;
  bool expands;  ///< Whether it has the first convolution.
  std::string activation;
  int64_t squeezed = 0;  ///< The channels within the excitation, or 0 for none.
  std::string squeeze_activation = {}, gate = {};

  /// Also adds it to the stages.
  std::string Block(int64_t stage, int64_t number, std::vector<Encoder::Stage>& stages) const;
};

}  // namespace singa::models
