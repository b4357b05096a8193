#include "layers/layers.h"

namespace singa {
namespace {

/// The softmax of each flattened sample, or at each position of a sequence.
class SoftmaxLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const bool per_position = ToProto().softmax_conf().per_position() && input_shape().rank() == 3;
    graph.AddOutput(Softmax(per_position ? graph.input() : Flatten(graph.input())));
  }
};

}  // namespace

void RegisterSoftmaxLayer() {
  RegisterBuiltin<SoftmaxLayer>(kSoftmax).probabilities = Probabilities::kSoftmax;
}

}  // namespace singa
