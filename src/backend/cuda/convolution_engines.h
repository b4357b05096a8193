#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "backend/cuda/context.h"
#include "backend/cuda/convolution_graph.h"

namespace singa::cuda {

/// Chooses one of cuDNN's kernels for each problem, once, and runs it. Any thread may call.
class ConvolutionEngines {
 public:
  struct Engine {
    Descriptor plan;
    size_t workspace_bytes;
  };

  /// The addresses of a problem's tensors, in the order of its `dims`.
  using Addresses = std::array<void*, 3>;

  explicit ConvolutionEngines(const Context& context);

  /// The engine lasts as long as this object. Throws InputError if cuDNN has none.
  const Engine& For(const ConvolutionProblem& problem);
  void Run(const Engine& engine, const Addresses& addresses, void* workspace);

 private:
  bool IsAcceptable(const Descriptor& configuration, DType dtype) const;
  std::vector<Engine> Candidates(const ConvolutionProblem& problem, size_t most) const;
  size_t Fastest(const ConvolutionProblem& problem, const std::vector<Engine>& candidates);

  const Context& context_;
  // The queue's Turn guards what follows.
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<ConvolutionProblem, Engine> chosen_;
};

}  // namespace singa::cuda
