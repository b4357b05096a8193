#include "ops/elementwise/widen.h"

#include "ops/apply.h"
#include "ops/kernels/lookup.h"
#include "ops/onnx/writer.h"

namespace singa::ops {
namespace {

class WidenOp final : public NonDifferentiableOp {
 public:
  OpTraits traits() const override { return {.name = "Widen", .layout = {}}; }
  OpMemory Prepare(const OpContext& /*context*/) override { return {}; }
  void Forward(const OpContext& context) override { Widen(context.input(), context.output()); }
  onnx::Names Export(onnx::Writer& out) const override {
    return {out.Cast(out.Input(), onnx::kFloatType)};
  }
};

}  // namespace

std::shared_ptr<Op> MakeWidenOp() { return MakeOp<WidenOp>(); }

}  // namespace singa::ops
