#pragma once

// The CPU's ways to convolve, each of which has a file. convolution.cc chooses one for each pass.

#include <memory>

#include "backend/cpu/parallel_loops.h"
#include "ops/kernels/sliding.h"

namespace singa::cpu {

class CpuBackend;

enum class Pass : uint8_t {
  kForward,         ///< y from x and the filter, with the bias and the ReLU.
  kInputGradient,   ///< dx from dy and the filter.
  kFilterGradient,  ///< The filter's gradient from x and dy.
};

/// One pass, done in one way.
class ConvolutionKernel {
 public:
  struct Operands {
    const Tensor& first;  ///< These two are in the order in which Pass names them.
    const Tensor& second;
    const Tensor& bias;  ///< Optional.
    const Sink& result;
    const Tensor& scratch;
  };

  virtual ~ConvolutionKernel() = default;

  virtual size_t scratch_bytes() const = 0;
  virtual void Run(const Operands& operands) = 0;
};

using KernelPointer = std::unique_ptr<ConvolutionKernel>;

/// For any convolution.
KernelPointer ByOneDnn(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass);

/// Whether each window is the pixel in the place of its result.
bool IsPointwise(const ops::ConvolutionSpec& spec);
/// Without groups, and for channels-last filters: copies the windows into the rows of a matrix.
KernelPointer ByUnfolding(CpuBackend& backend, const ops::ConvolutionSpec& spec, Pass pass);

/// Whether each filter reads one channel, and each channel has one filter.
bool IsDepthwise(const ops::ConvolutionSpec& spec);
KernelPointer ByChannels(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass);

/// Whether the filters are 3x3 or 5x5, slide densely, and have a vector of channels on both sides.
bool FitsWinograd(const ops::ConvolutionSpec& spec);
/// Whether that is also faster than the direct way.
bool WinogradPays(const ParallelLoops& loops, const ops::ConvolutionSpec& spec, Pass pass);
KernelPointer ByWinograd(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass);

/// Whether the filters are few and small enough for the next function.
bool HasSmallFilters(const ParallelLoops& loops, const ops::ConvolutionSpec& spec);
KernelPointer GradientOfSmallFilters(ParallelLoops loops, const ops::ConvolutionSpec& spec);

}  // namespace singa::cpu
