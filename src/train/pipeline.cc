#include "train/pipeline.h"

#include <algorithm>

#include "net/net_setup.h"
#include "net/partition/plan.h"
#include "net/tallies.h"
#include "ops/kernels/elementwise.h"

namespace singa {

Pipeline::Pipeline(NeuralNet& net)
    : net_(net),
      further_(PlanOf(net)->DepthOf(net.setup().share.worker) - 1),
      tallies_(Tensor::Empty({net.options().micro_batches, net.tallies().tensor().size()},
                             net.options().device)) {
  for (std::unique_ptr<NeuralNet>& instance : further_)
    instance = net.WithBatchSize(net.options().batch_size);
}

void Pipeline::Run(BatchPosition position, const Passes& passes) {
  const int64_t batches = net_.options().micro_batches;
  const int64_t depth = passes.forward ? 1 + std::ssize(further_) : 1;
  const auto net_of = [&](int64_t batch) -> NeuralNet& {
    return batch % depth == 0 ? net_ : *further_[batch % depth - 1];
  };
  position.micro_batch = 0;
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (; position.micro_batch < std::min(batch + depth, batches); ++position.micro_batch) {
      NeuralNet& net = net_of(position.micro_batch);
      net.LoadBatch(position);
      ops::Fill(net.tallies().tensor(), 0);
      if (passes.forward) passes.forward(net);
    }
    passes.backward(net_of(batch), batch + 1 == batches);
    ops::Copy(net_of(batch).tallies().tensor(), {tallies_.Select(0, batch)});
  }
}

}  // namespace singa
