#include "layers/layers.h"

namespace singa {
namespace {

class DropoutLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    graph.AddOutput(Dropout(graph.input(), ToProto().dropout_conf().dropout_ratio()));
  }
  int partition_dimension() const override { return FeatureAxisOf(shape()); }
};

}  // namespace

void RegisterDropoutLayer() { RegisterBuiltin<DropoutLayer>(kDropout, {.per_position = true}); }

}  // namespace singa
