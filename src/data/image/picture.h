#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "singa/core/tensor.h"

namespace singa::data {

/// A part of a picture, in pixels. It may reach beyond the edges.
struct Window {
  double top = 0, left = 0, height = 0, width = 0;
};

/// Planes of floats, for an image that is being worked on.
struct Picture {
  int64_t channels = 0, height = 0, width = 0;
  std::vector<float> values = {};

  int64_t area() const { return height * width; }
  std::span<float> Plane(int64_t channel) {
    return std::span(values).subspan(channel * area(), area());
  }
  std::vector<float> Brightness() const;

  /// Bytes are rounded, and kept from 0 to 255.
  void Store(DType dtype, std::span<std::byte> sample) const;
};

/// The grey of a colour, by ITU-R BT.601.
inline float Luma(float red, float green, float blue) {
  return 0.299F * red + 0.587F * green + 0.114F * blue;
}

/// An image from which samples are cut.
struct Canvas {
  int64_t height = 0, width = 0;
  /// The part that makes the sample, unless one is chosen at random.
  Window centre = {};
  /// Returns a part at the size of a sample. The image is read only when this is called.
  std::function<Picture(const Window&)> cut = {};
  /// The same for its mask. It is empty unless the labels are masks.
  std::function<void(const Window&, std::span<float>)> cut_mask = {};
};

}  // namespace singa::data
