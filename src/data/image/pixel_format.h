#pragma once

// The range of an image's values and the order of its colours, which must be the same wherever a
// model is trained, tested or used.

#include <memory>
#include <optional>
#include <span>

#include "data/dataset.h"

namespace singa {
class StoreProto;
}

namespace singa::data {

struct PixelRange {
  float black = 0, white = 255;

  bool operator==(const PixelRange&) const = default;
};

/// Brings the pixels of some data into the format that a net takes. By default it does nothing.
struct PixelConversion {
  PixelRange from = {}, to = {};
  bool swaps_colours = false;

  /// `image` is one sample, as planes.
  void Apply(std::span<float> image) const;
};

/// Writes the format of the training data into the input, as far as it has none and the data shows
/// one.
void FitPixelFormat(const Dataset& dataset, LayerProto& input);

/// For decoded image files. Throws InputError if the input does not say what range its net takes.
PixelConversion ConversionOfImageFiles(const LayerProto& input);
/// For samples whose values are all that is known of them.
PixelConversion ConversionOfValues(std::span<const float> samples, const LayerProto& input);

/// The input's data in the input's format, which may be `dataset` itself. Throws FieldError within
/// the layer.
std::shared_ptr<const Dataset> InPixelFormat(std::shared_ptr<const Dataset> dataset,
                                             const LayerProto& input);

}  // namespace singa::data
