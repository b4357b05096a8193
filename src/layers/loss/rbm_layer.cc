// The two layers of a restricted Boltzmann machine, as PairRbms leaves them.

#include <algorithm>

#include "layers/layers.h"
#include "net/input/value_range.h"
#include "net/passes/passes.h"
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
    RequireUnitRange();
    graph.AddOutput(Flatten(graph.input()));
    graph.AddParam(RbmWeightOf(ToProto(), shape()[1]));
    if (conf.bias_term()) graph.AddParam({.role = "bias", .shape = {shape()[1]}});
  }

 private:
  /// Its reconstructions are sigmoids, and so can never come near other values.
  void RequireUnitRange() const {
    constexpr float kSlack = 0.01F;
    if (state().source_outputs.front() != 0) return;
    const auto range = RangeOfTrainingSamples(*srclayers().front());
    if (!range || (range->first >= -kSlack && range->second <= 1 + kSlack)) return;
    Fail(
        "an RBM needs values from 0 to 1, and \"{}\" puts out {:.4g} to {:.4g}; scale them in its "
        "store_conf, as std_value: 255 does for bytes",
        srclayers().front()->name(), range->first, range->second);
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

bool IsRbm(const LayerSpec& spec) {
  return spec.proto.type() == kRBMVis || spec.proto.type() == kRBMHid;
}

void Pair(LayerSpec& visible, LayerSpec& hidden) {
  const RBMProto first = visible.proto.rbm_conf();
  const RBMProto second = hidden.proto.rbm_conf();
  RequireField(first.has_hdim() || second.has_hdim(), "rbm_conf",
               "it needs rbm_conf {{ hdim: N }}");
  const int32_t size = second.has_hdim() ? second.hdim() : first.hdim();
  RequireField(!first.has_hdim() || first.hdim() == size, "rbm_conf.hdim",
               "its hdim is {}, but that of \"{}\" is {}", size, visible.proto.name(),
               first.hdim());
  visible.proto.mutable_rbm_conf()->set_hdim(size);
  hidden.proto.mutable_rbm_conf()->set_hdim(size);
  // SINGA 0.3 has the visible layer name the hidden one too.
  std::erase_if(visible.sources,
                [&](const SourceName& source) { return source.layer == hidden.proto.name(); });

  // The hidden layer's parameters are the weight, its own bias and the visible one's.
  LayerProto& layer = hidden.proto;
  const int own = second.bias_term() ? 2 : 1;
  RequireField(layer.param_size() <= own, "param", "it has {} parameters, but {} param blocks", own,
               layer.param_size());
  while (layer.param_size() < own) layer.add_param();
  RequireField(!layer.param(0).has_init() || layer.param(0).has_share_from(), "param[0].init",
               "its weight is that of \"{}\"; write the init there", visible.proto.name());
  layer.mutable_param(0)->set_share_from(ParamNameOf(visible.proto, 0, "weight"));
  if (first.bias_term()) layer.add_param()->set_share_from(ParamNameOf(visible.proto, 1, "bias"));
}

/// Leaves each RBM as a visible layer that declares the parameters, and a hidden one that reads it
/// and trains them. All other layers of a net with RBMs are frozen.
void PairRbms(LayerSpecs& specs) {
  for (LayerSpec& spec : specs) {
    if (!IsRbm(spec)) spec.proto.set_frozen(true);
    if (spec.proto.type() != kRBMHid) continue;
    WithinLayer(spec.place.origin, spec.proto.name(), [&] {
      const auto visible = std::ranges::find_if(specs, [&](const LayerSpec& other) {
        return other.proto.type() == kRBMVis && spec.sources.size() == 1 &&
               other.proto.name() == spec.sources.front().layer;
      });
      RequireField(visible != specs.end(), "srclayers", "its one source must be a kRBMVis");
      Pair(*visible, spec);
    });
  }
}

}  // namespace

void RegisterRbmLayer() {
  RegisterBuiltin<VisibleLayer>(kRBMVis).rewrite_net = PairRbms;
  LayerKind& hidden = RegisterBuiltin<HiddenLayer>(kRBMHid, {.role = LayerRole::kLoss});
  hidden.rewrite_net = PairRbms;
  hidden.puts_out_features = true;
}

}  // namespace singa
