#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "io/formats/image.h"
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

  /// With one channel, that is the brightness.
  static Picture Of(const io::Image& image, int64_t channels);

  int64_t area() const { return height * width; }
  std::span<float> Plane(int64_t channel) {
    return std::span(values).subspan(channel * area(), area());
  }
  std::vector<float> Brightness() const;

  /// The window at another size, with each pixel a weighted mean of those that it covers. What lies
  /// outside the picture is 0.
  Picture Resample(const Window& window, int64_t rows, int64_t columns, bool cubic) const;

  /// Bytes are rounded, and kept from 0 to 255.
  void Store(DType dtype, std::span<std::byte> sample) const;
};

/// An image with the part that makes its sample, unless that is chosen at random.
struct Canvas {
  Picture picture;
  Window centre;
  bool cubic = false;
};

}  // namespace singa::data
