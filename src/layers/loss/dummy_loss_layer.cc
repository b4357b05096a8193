#include "layers/layers.h"
#include "ops/loss/tallies.h"

namespace singa {
namespace {

/// The sum of its source times random factors, which are then its gradient.
class DummyLossLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const Tensor x = graph.input();
    const int64_t step_rows = RowsOverGroup(*this) * state().context->options.micro_batches;
    ops::TallySum(UniformLike(x) * x,
                  static_cast<float>(x.shape()[0]) / static_cast<float>(step_rows), loss_weight(),
                  AddTally(*this, "loss"));
  }
};

}  // namespace

void RegisterDummyLossLayer() { RegisterBuiltin<DummyLossLayer>(kDummy, {LayerRole::kLoss}); }

}  // namespace singa
