#pragma once

// Scaling as Pillow does it, on which most published models were trained: each new pixel is a
// weighted mean of those that it covers, first along the rows and then down the columns. An image
// of bytes is rounded after each of the two passes.

#include <algorithm>

#include "data/image/picture.h"
#include "io/formats/image.h"

namespace singa::data {

/// A window of a picture, and the size that it is scaled to. What lies outside the picture is 0.
struct Resampling {
  Window window;
  int64_t rows = 0, columns = 0;
  bool cubic = false;  ///< Otherwise the filter is linear.
};

inline uint8_t ToByte(float value) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is not negative.
  return static_cast<uint8_t>(static_cast<int>(std::min(std::max(value, 0.0F), 255.0F) + 0.5F));
}

Picture Resample(const Picture& picture, const Resampling& to);
Picture Resample(const io::Image& image, const Resampling& to);
/// The result has the image's channels, depth and full size.
io::Image ResampleImage(const io::Image& image, const Resampling& to);

}  // namespace singa::data
