#include "ops/reduce/top_k.h"

#include "ops/apply.h"
#include "ops/kernels/lookup.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"

namespace singa::ops {
namespace {

class TopKOp final : public NonDifferentiableOp {
 public:
  OpTraits traits() const override { return {.name = "TopK"}; }
  OpMemory Prepare(const OpContext& /*context*/) override { return {}; }
  void Forward(const OpContext& context) override {
    RankLargest(Flattened(context.input()), context.output());
  }

  /// Of equal values ONNX takes the earlier, so it gets them in reverse.
  onnx::Names Export(onnx::Writer& out) const override {
    const int64_t last = out.InputShape().Sample().elements() - 1;
    const std::string reversed = out.Add(
        "Slice",
        {out.FlatInput(), out.List({last}), out.List({-last - 2}), out.List({1}), out.List({-1})});
    const onnx::Names top =
        out.AddWithOutputs(2, "TopK", {reversed, out.List({out.OutputShape()[1]})});
    return {out.Cast(out.Add("Sub", {out.Integer(last), top[1]}), onnx::kFloatType)};
  }
};

}  // namespace

Tensor TopKPositions(const Tensor& x, int64_t count) {
  Require(x.shape().rank() > 0 && count >= 1 && count <= x.shape().Sample().elements(),
          "cannot take the {} largest values of each sample of {}", count, x.shape());
  return Apply<TopKOp>({x}, {x.shape()[0], count});
}

}  // namespace singa::ops
