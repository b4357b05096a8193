#pragma once

// One pass of a convolution in cuDNN's terms.

#include <array>
#include <compare>

#include "backend/cuda/libraries/cudnn_descriptor.h"
#include "ops/kernels/sliding.h"

namespace singa::cuda {

enum class ConvolutionPass : uint8_t { kForward, kInputGradient, kFilterGradient };

/// All that the choice of a kernel depends on. The three tensors are channels-last, of one type,
/// and at multiples of kAlignment bytes.
struct ConvolutionProblem {
  static constexpr int64_t kAlignment = 16;
  /// The tensors' ids, in the order of `dims`.
  static constexpr std::array<int64_t, 3> kIds = {'x', 'w', 'y'};

  using Addresses = std::array<void*, 3>;  ///< Likewise.

  ConvolutionPass pass;
  DType dtype;
  bool adds;                                   ///< Whether the result is added to what is there.
  std::array<std::array<int64_t, 4>, 3> dims;  ///< Of the input, the filters and the output.
  std::array<int64_t, 2> pads, strides, dilations;
  int64_t workspace_limit;  ///< As in the spec.

  ConvolutionProblem(ConvolutionPass which, const ops::ConvolutionSpec& spec);

  Shape shape(size_t tensor) const { return Shape(dims[tensor]); }
  size_t bytes(size_t tensor) const { return shape(tensor).elements() * SizeOf(dtype); }
  auto operator<=>(const ConvolutionProblem&) const = default;
};

/// A finalised operation graph.
Descriptor DescribeGraph(cudnnHandle_t handle, const ConvolutionProblem& problem);

}  // namespace singa::cuda
