#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/loss/tallies.h"
#include "ops/shapes.h"

namespace singa::ops {
namespace {

/// It flattens the prediction and the target, so their values are always compared pair by pair.
class TallyPairsOp final : public TallyOp {
 public:
  TallyPairsOp(const PairError& error, float count) : error_(error), count_(count) {}

  OpTraits traits() const override { return TraitsOf("TallyPairs", error_.weight); }
  OpMemory Prepare(const OpContext& context) override {
    return {.scratch_bytes = context.wants_grad(1) && !error_.target_slope ? sizeof(float) : 0};
  }

  void Forward(const OpContext& context) override {
    const Tensor& tally = context.input(2);
    Binary(error_.error, Flattened(context.input(0)), Flattened(context.input(1)),
           {tally.Slice(0, 0, 1)});
    Fill(tally.Slice(0, 1, 2), count_);
  }

  void Backward(const OpContext& context) override {
    const Tensor predicted = Flattened(context.input(0));
    const Tensor target = Flattened(context.input(1));
    const Sink dtarget = Reshaped(context.input_grad(1), target.shape());
    if (error_.slope)
      Binary(*error_.slope, predicted, target, Reshaped(context.input_grad(), target.shape()));
    if (error_.target_slope) {
      Binary(*error_.target_slope, predicted, target, dtarget);
    } else if (dtarget) {
      const Tensor zero = context.workspace.scratch.Carve(0, {});
      Fill(zero, 0);
      Binary(ScaledDifference{error_.weight}, zero, predicted, dtarget);
    }
  }

 private:
  PairError error_;
  float count_;
};

}  // namespace

void TallyPairs(const PairError& error, const Tensor& predicted, const Tensor& target, float count,
                const Tensor& tally) {
  Require(Flattened(predicted.shape()) == Flattened(target.shape()),
          "the prediction {} and the target {} must have as many values per sample",
          predicted.shape(), target.shape());
  Emit(MakeOp<TallyPairsOp>(error, count), std::array{predicted, target, tally});
}

}  // namespace singa::ops
