#pragma once

#include <array>
#include <compare>
#include <functional>

#include "backend/cuda/context.h"
#include "backend/cuda/libraries/convolution_graph.h"

namespace singa::cuda {

/// Tries kernels for one problem, on tensors of its own. A call throws Error if the kernel fails.
class ConvolutionTrial {
 public:
  /// Queues one run of a kernel.
  using Run = std::function<void(const ConvolutionProblem::Addresses&)>;

  /// Less is better.
  struct Cost {
    bool unrecordable = false;  ///< That would cost the whole step its replay.
    float milliseconds = 0;
    auto operator<=>(const Cost&) const = default;
  };

  ConvolutionTrial(const Context& context, const ConvolutionProblem& problem);

  /// Whether a kernel for the input's gradient keeps what is there. cuDNN offers the same kernels
  /// whether or not it is asked to add, and one that did not would spoil gradients unnoticed.
  bool Adds(const Run& run) const;
  Cost Time(const Run& run) const;

 private:
  void Fill(size_t tensor, int byte, size_t bytes) const;

  Queue& queue_;
  ConvolutionProblem problem_;
  std::array<Block, 3> blocks_;
  ConvolutionProblem::Addresses addresses_{};
};

}  // namespace singa::cuda
