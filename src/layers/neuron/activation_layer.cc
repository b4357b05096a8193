#include "layers/layers.h"
#include "ops/elementwise/unary.h"

namespace singa {
namespace {

ops::UnaryFormula FormulaOf(const LayerProto& proto) {
  switch (proto.type()) {
    case kSigmoid:
      return ops::Sigmoid{};
    case kTanh:
      return ops::ScaledTanh{};
    case kSTanh:
      return ops::ScaledTanh{.outer = 1.7159047F, .inner = 0.66666667F};
    case kGELU:
      if (proto.gelu_conf().approximate()) return ops::TanhGelu{};
      return ops::Gelu{};
    case kSiLU:
      return ops::Silu{};
    case kHardSwish:
      return ops::HardSwish{};
    case kHardSigmoid:
      return ops::HardSigmoid{};
    case kReLU6:
      return ops::Clipped{0, 6};
    default:
      const ReLUProto& conf = proto.relu_conf();
      const float slope =
          proto.type() == kLeakyReLU && !conf.has_negative_slope() ? 0.01F : conf.negative_slope();
      if (slope != 0) return ops::LeakyRelu{slope};
      return ops::Relu{};
  }
}

/// y = f(x), element by element.
class ActivationLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    graph.AddOutput(ops::Map(FormulaOf(ToProto()), graph.input()));
  }
  int partition_dimension() const override { return FeatureAxisOf(shape()); }
};

}  // namespace

void RegisterActivationLayer() {
  for (const LayerType type :
       {kReLU, kReLU6, kLeakyReLU, kSigmoid, kTanh, kSTanh, kGELU, kSiLU, kHardSwish, kHardSigmoid})
    RegisterBuiltin<ActivationLayer>(type, {.per_position = true});
}

}  // namespace singa
