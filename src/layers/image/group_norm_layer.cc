#include "layers/layers.h"

namespace singa {
namespace {

class GroupNormLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const NormProto& conf = ToProto().norm_conf();
    Require(input_shape().rank() > 1, "its samples have no channels");
    const Shape channels{input_shape()[1]};
    const Tensor weight = graph.AddParam({.role = "weight", .shape = channels, .constant = 1});
    const Tensor bias =
        conf.bias_term() ? graph.AddParam({.role = "bias", .shape = channels}) : Tensor();
    graph.AddOutput(GroupNorm(graph.input(), conf.groups(), weight, bias, conf.epsilon()));
  }
};

}  // namespace

void RegisterGroupNormLayer() { RegisterBuiltin<GroupNormLayer>(kGroupNorm); }

}  // namespace singa
