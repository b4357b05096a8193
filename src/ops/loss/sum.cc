#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/loss/tallies.h"

namespace singa::ops {
namespace {

class TallySumOp final : public TallyOp {
 public:
  TallySumOp(float count, float weight) : count_(count), weight_(weight) {}

  OpTraits traits() const override { return TraitsOf("TallySum", weight_); }
  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0, .scratch_bytes = sizeof(float)};
  }
  void Forward(const OpContext& context) override {
    Copy(context.input(), {context.input(1).Slice(0, 0, 1)});
    Fill(context.input(1).Slice(0, 1, 2), count_);
  }
  void Backward(const OpContext& context) override {
    const Tensor slope = context.workspace.scratch.Carve(0, {});
    Fill(slope, weight_);
    Copy(slope, context.input_grad());
  }

 private:
  float count_, weight_;
};

}  // namespace

void TallySum(const Tensor& values, float count, float weight, const Tensor& tally) {
  Emit(MakeOp<TallySumOp>(count, weight), std::array{values, tally});
}

}  // namespace singa::ops
