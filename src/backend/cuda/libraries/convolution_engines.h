#pragma once

#include <functional>
#include <map>
#include <string>

#include "backend/cuda/context.h"
#include "backend/cuda/libraries/convolution_graph.h"

namespace singa::cuda {

/// Chooses one of cuDNN's kernels for each problem, once, and runs it. Any thread may call.
class ConvolutionEngines {
 public:
  struct Engine {
    Descriptor plan;
    size_t workspace_bytes;
  };

  explicit ConvolutionEngines(const Context& context);

  /// The engine lasts as long as this object. Throws Error, with cuDNN's reason, if there is none.
  const Engine& For(const ConvolutionProblem& problem);
  void Run(const Engine& engine, const ConvolutionProblem::Addresses& addresses, void* workspace);

 private:
  bool IsAcceptable(const Descriptor& configuration, DType dtype) const;
  /// Offers cuDNN's acceptable engines, its favourite first, until `visit` returns false. It leaves
  /// in `refusal` why the last of the others was not offered.
  void ForEachEngine(const ConvolutionProblem& problem, cudnnBackendHeurMode_t mode,
                     std::string& refusal, const std::function<bool(const Engine&)>& visit) const;
  Engine Choose(const ConvolutionProblem& problem);

  const Context& context_;
  // The queue's Turn guards what follows.
  CudnnHandle handle_;
  std::map<ConvolutionProblem, Engine> chosen_;
};

}  // namespace singa::cuda
