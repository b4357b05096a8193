#include "layers/layers.h"

namespace singa {
namespace {

class SwiGluLayer final : public Layer {
 public:
  void Define(Graph& graph) override { graph.AddOutput(SwiGlu(graph.input(0), graph.input(1))); }
  int partition_dimension() const override { return FeatureAxisOf(shape()); }
};

}  // namespace

void RegisterSwigluLayer() {
  RegisterBuiltin<SwiGluLayer>(kSwiGLU, {.min_sources = 2, .max_sources = 2, .per_position = true});
}

}  // namespace singa
