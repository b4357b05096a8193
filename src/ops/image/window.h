#pragma once

// What convolution and pooling share.

#include <array>

#include "ops/kernels/window.h"
#include "ops/onnx/graph.h"

namespace singa::ops {

using HeightAndWidth = std::array<int64_t, 2>;

/// Throws InputError unless those make a window.
inline Window MakeWindow(HeightAndWidth kernel, HeightAndWidth stride, HeightAndWidth padding,
                         HeightAndWidth dilation = {1, 1}) {
  const auto sweep = [&](size_t axis) {
    Require(kernel[axis] > 0 && stride[axis] > 0 && dilation[axis] > 0 && padding[axis] >= 0,
            "a window cannot have the kernel {}, the stride {}, the padding {} and the dilation {}",
            kernel[axis], stride[axis], padding[axis], dilation[axis]);
    return Sweep{kernel[axis], stride[axis], padding[axis], dilation[axis]};
  };
  return {sweep(0), sweep(1)};
}

/// `extra` is more padding below and to the right.
inline onnx::Attributes AttributesOf(const Window& window, HeightAndWidth extra = {}) {
  const auto& [y, x] = window;
  return {{"kernel_shape", onnx::Ints{y.kernel, x.kernel}},
          {"strides", onnx::Ints{y.stride, x.stride}},
          {"pads", onnx::Ints{y.pad, x.pad, y.pad + extra[0], x.pad + extra[1]}}};
}

}  // namespace singa::ops
