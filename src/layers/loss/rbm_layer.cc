// The two layers of a restricted Boltzmann machine, as PairRbms leaves them.

#include "layers/layers.h"
#include "ops/loss/tallies.h"

namespace singa {
namespace {

ParamSpec RbmWeightOf(const LayerProto& proto, int64_t visible) {
  const int64_t hidden = proto.rbm_conf().hdim();
  return {.role = "weight", .shape = {hidden, visible}, .fan_in = visible, .fan_out = hidden};
}

/// Owns W [hidden, visible] and the visible bias, and puts out its source, flattened.
class VisibleLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const RBMProto& conf = ToProto().rbm_conf();
    RequireField(conf.has_hdim(), "rbm_conf",
                 "it needs a kRBMHid that reads it, and rbm_conf {{ hdim: N }}");
    graph.AddOutput(Flatten(graph.input()));
    graph.AddParam(RbmWeightOf(ToProto(), shape()[1]));
    if (conf.bias_term()) graph.AddParam({.role = "bias", .shape = {shape()[1]}});
  }
};

/// Puts out the hidden units' means, and trains by contrastive divergence.
class HiddenLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const RBMProto& conf = ToProto().rbm_conf();
    const int64_t visible = input_shape()[1];
    ops::BoltzmannMachine machine{.visible = graph.input(),
                                  .hidden = {},
                                  .weight = graph.AddParam(RbmWeightOf(ToProto(), visible)),
                                  .gaussian = conf.gaussian(),
                                  .rounds = conf.cd_k()};
    if (conf.bias_term()) machine.bias = graph.AddParam({.role = "bias", .shape = {conf.hdim()}});
    if (WholeOf(*this).srclayers()[0]->GetParams().size() > 1)
      machine.visible_bias = graph.AddParam({.role = "visible_bias", .shape = {visible}});
    const Tensor sums = Linear(machine.visible, machine.weight, machine.bias);
    machine.hidden = conf.gaussian() ? sums : Sigmoid(sums);
    graph.AddOutput(machine.hidden);
    ops::TallyContrastiveDivergence(machine, loss_scale(), AddTally(*this, "loss"));
  }
};

}  // namespace

void RegisterRbmLayer() {
  RegisterBuiltin<VisibleLayer>(kRBMVis);
  RegisterBuiltin<HiddenLayer>(kRBMHid, {.role = LayerRole::kLoss});
}

}  // namespace singa
