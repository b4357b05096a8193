#include "layers/layers.h"
#include "net/adapters.h"
#include "net/input/input_layer.h"
#include "ops/linear/linear.h"

namespace singa {
namespace {

/// y = x W^T + b, for W [out, in] and b [out]. A kInnerProduct takes each sample flattened, and a
/// kDense its last axis.
class InnerProductLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const InnerProductProto& conf = ToProto().innerproduct_conf();
    const bool dense = ToProto().type() == kDense;
    const int64_t out =
        own_features(conf.has_num_output() || !dense ? conf.num_output() : VocabularySizeOf(*this))
            .size();
    RequireField(out > 0, "innerproduct_conf", "it needs innerproduct_conf {{ num_output: N }}");
    const ops::LinearOptions options{.transposed = conf.transpose(),
                                     .flattens = !dense || input_shape().rank() == 1};
    const int64_t in =
        ops::LastSize(options.flattens ? ops::Flattened(input_shape()) : input_shape());
    const Tensor weight =
        graph.AddParam({.role = "weight",
                        .shape = conf.transpose() ? Shape{in, out} : Shape{out, in},
                        .fan_in = in,
                        .fan_out = out,
                        .feature_axis = conf.transpose() ? 1 : 0});
    const Tensor bias = conf.bias_term()
                            ? graph.AddParam({.role = "bias", .shape = {out}, .feature_axis = 0})
                            : Tensor();
    const Tensor x = graph.input();
    graph.AddOutput(
        Adapted(graph, *this, 0, conf.transpose(), x, ops::Linear(x, weight, bias, options)));
  }

  int partition_dimension() const override { return static_cast<int>(shape().rank()) - 1; }
  ConnectionType connection_type(size_t /*input*/) const override {
    return ConnectionType::kOneToAll;
  }
};

}  // namespace

void RegisterInnerProductLayer() {
  LayerKind& kind = RegisterBuiltin<InnerProductLayer>(kInnerProduct);
  kind.multiplies = true;
  kind.add_bias = [](LayerProto& layer) {
    const bool had = layer.innerproduct_conf().bias_term();
    layer.mutable_innerproduct_conf()->set_bias_term(true);
    return had;
  };
  RegisterBuiltin<InnerProductLayer>(kDense, {.per_position = true}).multiplies = true;
}

}  // namespace singa
