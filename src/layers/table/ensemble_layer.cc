// Several nets that share their hidden weights, and differ in how they scale their input and in
// their heads: the TabM-mini of Gorishniy, Kotelnikov and Babenko (2025). Each member has a loss of
// its own, so they train as separate nets would.

#include "layers/layers.h"

namespace singa {
namespace {

/// From [batch, features] to [batch, members, features].
class EnsembleLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const int64_t features = input_shape().Sample().elements();
    const Tensor scales = graph.AddParam(
        {.role = "weight", .shape = {ToProto().ensemble_conf().members(), features}, .fan_in = 1});
    graph.AddOutput(Reshape(graph.input(), {input_shape()[0], 1, features}) * scales);
  }
};

/// From [batch, members, features] to [batch, members, outputs] in a net that trains, and in any
/// other to the mean over the members.
class EnsembleHeadLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const InnerProductProto& conf = ToProto().innerproduct_conf();
    const Shape& shape = input_shape();
    Require(shape.rank() == 3,
            "it takes [members, features], as the kDense layers after a kEnsemble give, and its "
            "source is {}",
            shape.Sample());
    const int64_t out = conf.num_output();
    RequireField(out > 0, "innerproduct_conf", "it needs innerproduct_conf {{ num_output: N }}");
    const int64_t members = shape[1];
    const Tensor weight = graph.AddParam(
        {.role = "weight", .shape = {members, shape[2], out}, .fan_in = shape[2], .fan_out = out});
    const Tensor bias =
        conf.bias_term() ? graph.AddParam({.role = "bias", .shape = {members * out}}) : Tensor();
    if (state().context->options.phase == NetPhase::kTrain) {
      const Tensor y = Transpose(MatMul(Transpose(graph.input(), 0, 1), weight), 0, 1);
      graph.AddOutput(bias.defined() ? y + Reshape(bias, {members, out}) : y);
      return;
    }
    Tensor sum = MatMul(Flatten(graph.input()), Reshape(weight, {members * shape[2], out}));
    if (bias.defined()) sum = sum + Sum(Reshape(bias, {members, out}), 0);
    graph.AddOutput(sum / static_cast<double>(members));
  }

  /// The batch is on the second axis only within the layer.
  int partition_dimension() const override { return 0; }
};

}  // namespace

void RegisterEnsembleLayer() {
  RegisterBuiltin<EnsembleLayer>(kEnsemble);
  LayerKind& head = RegisterBuiltin<EnsembleHeadLayer>(kEnsembleHead);
  head.multiplies = true;
  head.has_members = true;
}

}  // namespace singa
