#include "ops/sequence/gru_cell.h"

#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/cell.h"
#include "ops/onnx/writer.h"

namespace singa::ops {
namespace {

/// Its inputs are x, three weights for x, three for the state, and optionally the state before and
/// three biases.
class GruCellOp final : public Op {
 public:
  explicit GruCellOp(bool has_state) : has_state_(has_state) {}

  OpTraits traits() const override { return {.name = "GruCell"}; }
  double flops(const OpContext& context) const override {
    return 6 * static_cast<double>(context.output_shape().elements()) *
           static_cast<double>(context.input_shape()[1] + context.output_shape()[1]);
  }

  OpMemory Prepare(const OpContext& context) override {
    const size_t bytes = context.output_shape().elements() * sizeof(float);
    return {.scratch_bytes = 4 * bytes, .saved_bytes = 5 * bytes};
  }

  void Forward(const OpContext& context) override {
    const CellStep step = StepOf(context);
    if (!has_state_) Fill(step.hidden_before, 0);
    for (int i = 0; i < 3; ++i) {
      Affine{context.input(kFromInput + i), context.optional_input(BiasOf(i))}.Forward(
          context.input(), step.gates.Select(1, i));
      Affine{context.input(kFromState + i)}.Forward(step.hidden_before,
                                                    step.recurrent.Select(1, i));
    }
    step.Forward({});
  }

  void Backward(const OpContext& context) override {
    const CellStep step = StepOf(context);
    const Tensor dh =
        context.workspace.scratch.Carve(0, context.output_shape().Batch(4)).Select(0, 3);
    Copy(context.output_grad(), {dh});
    step.Backward({}, dh, {});
    Sink dx = context.input_grad();
    for (int i = 0; i < 3; ++i, dx.write = Write::kAdd) {
      Affine{context.input(kFromInput + i)}.Backward(
          context.input(), step.gates.Select(1, i),
          {context.input_grad(kFromInput + i), context.input_grad(BiasOf(i))}, dx);
      Affine{context.input(kFromState + i)}.Backward(
          step.hidden_before, step.recurrent.Select(1, i), {context.input_grad(kFromState + i)},
          {dh, Write::kAdd});
    }
    if (has_state_) Copy(dh, context.input_grad(kState));
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const auto from_input = [&](int gate) {
      const std::string weight = out.Input(kFromInput + gate);
      return out.Affine(out.Input(), 2, weight,
                        BiasOf(gate) < out.num_inputs() ? out.Input(BiasOf(gate)) : "");
    };
    if (!has_state_) {
      const std::string fresh = out.Add("Tanh", {from_input(2)});
      return {
          out.Add("Sub", {fresh, out.Add("Mul", {out.Add("Sigmoid", {from_input(1)}), fresh})})};
    }
    const std::string before = out.Input(kState);
    const auto from_state = [&](int gate) {
      return out.Affine(before, 2, out.Input(kFromState + gate), "");
    };
    const auto gate = [&](int index) {
      return out.Add("Sigmoid", {out.Add("Add", {from_input(index), from_state(index)})});
    };
    const std::string recalled = out.Add("Mul", {gate(0), from_state(2)});
    const std::string fresh = out.Add("Tanh", {out.Add("Add", {from_input(2), recalled})});
    return {out.Add("Add", {fresh, out.Add("Mul", {gate(1), out.Add("Sub", {before, fresh})})})};
  }

 private:
  static constexpr size_t kFromInput = 1, kFromState = 4, kState = 7;

  size_t BiasOf(int gate) const { return kState + (has_state_ ? 1 : 0) + gate; }

  CellStep StepOf(const OpContext& context) const {
    const Shape& state = context.output_shape();
    const Tensor saved = context.workspace.saved.Carve(0, state.Batch(5));
    return {.cell = Cell::kGru,
            .gates = saved.Slice(0, 0, 3).Transpose(0, 1),
            .recurrent = context.workspace.scratch.Carve(0, state.Batch(3)).Transpose(0, 1),
            .hidden_before = has_state_ ? context.input(kState) : saved.Select(0, 4),
            .hidden_after = context.output(),
            .memory_after = saved.Select(0, 3)};
  }

  bool has_state_;
};

}  // namespace

Tensor GruCell(const Tensor& x, const Tensor& before, const GruWeights& weights) {
  std::vector<Tensor> inputs = {x};
  inputs.insert(inputs.end(), weights.input.begin(), weights.input.end());
  inputs.insert(inputs.end(), weights.hidden.begin(), weights.hidden.end());
  if (before.defined()) inputs.push_back(before);
  if (weights.bias[0].defined())
    inputs.insert(inputs.end(), weights.bias.begin(), weights.bias.end());
  return Apply(MakeOp<GruCellOp>(before.defined()), inputs,
               {x.shape()[0], weights.hidden[0].shape()[0]});
}

}  // namespace singa::ops
