#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/frozen_nodes.h"
#include "singa/net/neural_net.h"

namespace singa {

class InputLayer;

/// Keeps what a net's frozen layers make of each sample, so that they run once in all epochs.
///
/// The results are computed when they are first needed, in batches of consecutive samples. So
/// their bits depend neither on the shuffling nor on where a run was resumed.
class FrozenCache {
 public:
  /// Returns null if that would not be exact, or would save little, or take more than `most_bytes`.
  /// Otherwise the graph has changed, and its passes need a Load before them.
  static std::unique_ptr<FrozenCache> Make(const graph::OpGraph& graph,
                                           std::span<Layer* const> layers, InputLayer& input,
                                           size_t most_bytes);

  FrozenCache(InputLayer& input, graph::FrozenNodes nodes);

  /// In the place of InputLayer::Load.
  void Load(const BatchPosition& position);

 private:
  struct Result {
    graph::Value* value;
    int64_t width;
    Tensor resident;
    std::vector<float> batch;
    std::vector<std::vector<float>> chunks;  ///< An empty one is yet to be computed.
  };

  void Compute(int64_t chunk);

  InputLayer& input_;
  const int64_t rows_;
  std::vector<graph::Node*> nodes_;
  std::vector<Result> results_;
};

}  // namespace singa
