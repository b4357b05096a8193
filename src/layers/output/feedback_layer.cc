#include "layers/layers.h"
#include "net/input/input_layer.h"
#include "ops/callbacks.h"

namespace singa {
namespace {

/// In evaluation, makes its second source the next batch of its first.
class FeedbackLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    auto* const input = dynamic_cast<InputLayer*>(srclayers()[0]);
    Require(
        input != nullptr && ops::Flattened(input_shape(0)) == ops::Flattened(input_shape(1)),
        "its first source must be an input with as many values as its second; they are {} and {}",
        input_shape(0), input_shape(1));
    if (state().context->options.phase == NetPhase::kTrain) return;
    ops::Observe(Reshape(graph.input(1), input_shape(0)),
                 [input](const Tensor& values) { input->FeedBack(values); });
  }
};

}  // namespace

void RegisterFeedbackLayer() {
  RegisterBuiltin<FeedbackLayer>(kFeedback, {LayerRole::kMetric, 2, 2}).feeds_back = true;
}

}  // namespace singa
