// How the layers that slide a window over images read their source and their fields.
#pragma once

#include "ops/kernels/window.h"
#include "singa/core/shape.h"

namespace singa {

/// [batch, height, width] is a batch of images with one channel.
inline Shape AsImages(const Shape& shape) {
  return shape.rank() == 3 ? Shape{shape[0], 1, shape[1], shape[2]} : shape;
}

template <typename Conf>
ops::Window WindowOf(const Conf& conf) {
  const auto sweep = [&](int64_t kernel, int64_t stride, int64_t pad) {
    return ops::Sweep{.kernel = conf.has_kernel() ? conf.kernel() : kernel,
                      .stride = conf.has_stride() ? conf.stride() : stride,
                      .pad = conf.has_pad() ? conf.pad() : pad};
  };
  ops::Window window{.y = sweep(conf.kernel_y(), conf.stride_y(), conf.pad_y()),
                     .x = sweep(conf.kernel_x(), conf.stride_x(), conf.pad_x())};
  if constexpr (requires { conf.dilation(); }) {
    window.y.dilation = conf.has_dilation() ? conf.dilation() : conf.dilation_y();
    window.x.dilation = conf.has_dilation() ? conf.dilation() : conf.dilation_x();
  }
  return window;
}

}  // namespace singa
