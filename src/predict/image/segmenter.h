#pragma once

#include <functional>
#include <span>
#include <vector>

#include "data/image/framing.h"
#include "data/image/pixel_format.h"
#include "predict/sample_reader.h"

namespace singa {

/// Gives each pixel of a picture a class, whatever its size. Threads may share it.
class Segmenter {
 public:
  /// Takes samples, and returns the probabilities [height, width, classes] of each.
  using Predict = std::function<std::vector<float>(std::span<const float>)>;

  /// `input` is the model's, has a mask_conf, and must outlive this.
  Segmenter(const LayerProto& input, const Shape& shape, Predict predict);

  /// Throws InputError.
  Mask Segment(std::string_view encoded) const;
  void SegmentFiles(std::span<const std::filesystem::path> files,
                    const SampleReader::Options& options,
                    const std::function<void(const MaskPrediction&)>& on_result) const;

 private:
  const LayerProto& input_;
  const Shape shape_;
  const data::Framing framing_;
  const data::MaskCoding coding_;
  const data::PixelConversion conversion_;
  const Predict predict_;
};

}  // namespace singa
