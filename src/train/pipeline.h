#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "singa/net/neural_net.h"

namespace singa {

/// The work on one batch, for the net that holds it.
struct Passes {
  /// It may be empty, if `backward` does that work too.
  const std::function<void(NeuralNet&)>& forward;
  /// It is told whether the batch is the step's last.
  const std::function<void(NeuralNet&, bool)>& backward;
};

/// Takes one worker's part of a net through the micro-batches of a step. A stage runs some forward
/// passes ahead, to keep the later stages busy, and then takes turns: one backward, one forward.
/// Each micro-batch in flight has an instance of the net.
class Pipeline {
 public:
  /// `net` is partitioned, and must outlive this.
  explicit Pipeline(NeuralNet& net);

  /// `position` is that of the step's first batch.
  void Run(BatchPosition position, const Passes& passes);
  /// Float [micro-batches, 2 * metrics]: this worker's terms of each one's tallies.
  const Tensor& tallies() const { return tallies_; }

 private:
  NeuralNet& net_;
  std::vector<std::unique_ptr<NeuralNet>> further_;
  Tensor tallies_;
};

}  // namespace singa
