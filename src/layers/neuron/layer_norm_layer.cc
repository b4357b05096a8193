#include "layers/layers.h"

namespace singa {
namespace {

/// Layer norm or RMS norm, along the last axis.
class LayerNormLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const NormProto& conf = ToProto().norm_conf();
    const Shape features{ops::LastSize(input_shape())};
    const Tensor weight = graph.AddParam({.role = "weight", .shape = features, .constant = 1});
    if (ToProto().type() == kRMSNorm) {
      graph.AddOutput(RmsNorm(graph.input(), weight, conf.epsilon()));
      return;
    }
    const Tensor bias =
        conf.bias_term() ? graph.AddParam({.role = "bias", .shape = features}) : Tensor();
    graph.AddOutput(LayerNorm(graph.input(), weight, bias, conf.epsilon()));
  }
};

}  // namespace

void RegisterLayerNormLayer() {
  for (const LayerType type : {kLayerNorm, kRMSNorm})
    RegisterBuiltin<LayerNormLayer>(type, {.per_position = true});
}

}  // namespace singa
