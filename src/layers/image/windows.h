#pragma once

// How the layers that slide a window over images read their source and their fields.

#include "layers/layers.h"

namespace singa {

/// [batch, height, width] is a batch of images with one channel.
inline Tensor AsImages(const Tensor& x) {
  const Shape& shape = x.shape();
  return shape.rank() == 3 ? Reshape(x, {shape[0], 1, shape[1], shape[2]}) : x;
}

/// Returns the height and the width of a field that a job may give for both at once.
inline std::array<int64_t, 2> SidesOf(bool for_both, int64_t both, int64_t height, int64_t width) {
  return {for_both ? both : height, for_both ? both : width};
}

template <typename Conf>
std::array<int64_t, 2> KernelOf(const Conf& conf) {
  return SidesOf(conf.has_kernel(), conf.kernel(), conf.kernel_y(), conf.kernel_x());
}

template <typename Options, typename Conf>
Options StrideAndPaddingOf(const Conf& conf) {
  return {.stride = SidesOf(conf.has_stride(), conf.stride(), conf.stride_y(), conf.stride_x()),
          .padding = SidesOf(conf.has_pad(), conf.pad(), conf.pad_y(), conf.pad_x())};
}

}  // namespace singa
