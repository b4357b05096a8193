#include "ops/random/training_flag.h"

#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"

namespace singa::ops {
namespace {

class TrainingFlagOp final : public NonDifferentiableOp {
 public:
  OpTraits traits() const override {
    return {.name = "TrainingFlag", .effect = OpTraits::Effect::kVaries};
  }
  OpMemory Prepare(const OpContext& /*context*/) override { return {}; }
  void Forward(const OpContext& context) override {
    Fill(context.output(), context.training ? 1 : 0);
  }
  onnx::Names Export(onnx::Writer& out) const override { return {out.Real(0)}; }
};

}  // namespace

Tensor TrainingFlag() {
  const Shape scalar;
  return Emit(MakeOp<TrainingFlagOp>(), {}, {&scalar, 1}).front();
}

}  // namespace singa::ops
