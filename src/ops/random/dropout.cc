#include "ops/apply.h"
#include "ops/layer_scope.h"
#include "ops/onnx/writer.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// In training it zeroes a share of the elements, and scales the rest up. Otherwise y = x.
class DropoutOp final : public Op {
 public:
  explicit DropoutOp(DropoutSpec spec) : spec_(std::move(spec)) {}

  OpTraits traits() const override {
    return {.name = "Dropout",
            .layout = {},
            .mixed_dtype = {},
            .effect = spec_.ratio > 0 ? OpTraits::Effect::kVaries : OpTraits::Effect::kNone,
            .packs = true};
  }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0,
            .reads_outputs = false,
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = 0};
  }
  void Forward(const OpContext& context) override {
    Drop(context, context.input(), {context.output()});
  }
  void Backward(const OpContext& context) override {
    Drop(context, context.output_grad(), context.input_grad());
  }
  onnx::Names Export(onnx::Writer& out) const override { return {out.Input()}; }

 private:
  void Drop(const OpContext& context, const Tensor& x, const Sink& y) const {
    if (!context.training || spec_.ratio == 0) {
      Copy(x, y);
    } else if (context.packing == nullptr) {
      Dropout(spec_, x, y);
    } else if (y) {
      DropPacked(*context.packing, x, y);
    }
  }

  void DropPacked(const Packing& packing, const Tensor& x, const Sink& y) const {
    WithElements(x.dtype(), [&]<typename Element>(ElementsOf<Element> of) {
      BackendOf(x, y.tensor)
          .RunRows(
              {DropPackedRows<Element>{.rows = x.shape()[1],
                                       .width = static_cast<int>(x.size() / x.shape()[1]),
                                       .length = packing.length,
                                       .samples = packing.rows.device_data(),
                                       .positions = packing.positions.device_data(),
                                       .noise = {spec_.key, spec_.clock.device_data<int64_t>()},
                                       .threshold = spec_.threshold(),
                                       .scale = spec_.scale(),
                                       .adds = y.adds(),
                                       .x = of(x),
                                       .y = of(y.tensor)}});
    });
  }

  DropoutSpec spec_;
};

Stripe StripeOf(const RandomStream& stream, const Shape& own) {
  const size_t axis = stream.cut_axis;
  if (axis == 0) return {};
  const int64_t inner = AroundAxis(own, axis)[2];
  return {own[axis] * inner, stream.whole[axis] * inner, stream.first_feature * inner};
}

}  // namespace
}  // namespace ops

Tensor Dropout(const Tensor& x, float ratio) {
  Require(ratio >= 0 && ratio < 1, "the dropout ratio {} is not in [0, 1)", ratio);
  const ops::RandomStream stream = ops::CurrentLayer("Dropout").NextStream("dropout", x.shape());
  return ops::Apply<ops::DropoutOp>(
      {x}, x.shape(),
      ops::DropoutSpec{ratio, stream.key, stream.clock, ops::StripeOf(stream, x.shape())});
}

}  // namespace singa
