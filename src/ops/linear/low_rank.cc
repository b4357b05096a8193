#include "ops/linear/low_rank.h"

#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"

namespace singa::ops {
namespace {

/// Its inputs are y, x, A and B. It adds in the place of y, and saves scale * x A^T.
class LowRankOp final : public Op {
 public:
  explicit LowRankOp(float scale) : scale_(scale) {}

  OpTraits traits() const override {
    return {.name = "LowRank", .per_position = true, .packs = true};
  }
  double flops(const OpContext& context) const override {
    return 2 * static_cast<double>(InnerOf(context)[0]) *
           static_cast<double>(context.input_shape(kDown).elements() +
                               context.input_shape(kUp).elements());
  }

  OpMemory Prepare(const OpContext& context) override {
    const size_t inner_bytes = InnerOf(context).elements() * sizeof(float);
    return {.reads_inputs = ~InputBit(0),
            .reads_outputs = false,
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = 0,
            .scratch_bytes = AlignUp(inner_bytes) + sizeof(float),
            .saved_bytes = inner_bytes};
  }

  void Forward(const OpContext& context) override {
    const Tensor inner = context.workspace.saved.Carve(0, InnerOf(context));
    MatMul(context.input(kX).Reshape(RowsOf(context)), context.input(kDown).Transpose(), {inner});
    Scale(context, inner);
    Copy(context.input(), {context.output()});
    MatMul(inner, context.input(kUp).Transpose(), {AsRows(context.output()), Write::kAdd});
  }

  void Backward(const OpContext& context) override {
    const Tensor inner = context.workspace.saved.Carve(0, InnerOf(context));
    const Tensor dinner = context.workspace.scratch.Carve(0, inner.shape());
    const Shape rows = RowsOf(context);
    Affine{context.input(kUp)}.Backward(inner, context.output_grad(), {context.input_grad(kUp), {}},
                                        {dinner});
    Scale(context, dinner);
    Affine{context.input(kDown)}.Backward(context.input(kX).Reshape(rows), dinner,
                                          {context.input_grad(kDown), {}},
                                          Reshaped(context.input_grad(kX), rows));
    Copy(context.output_grad(), context.input_grad());
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const size_t rank = out.OutputShape().rank();
    const std::string inner =
        out.Affine(rank == 2 ? out.FlatInput(kX) : out.Input(kX), rank, out.Input(kDown), "");
    const std::string scaled = out.Add("Mul", {inner, out.Real(scale_)});
    return {out.Add("Add", {out.Input(), out.Affine(scaled, rank, out.Input(kUp), "")})};
  }

 private:
  static constexpr size_t kX = 1, kDown = 2, kUp = 3;

  static Shape RowsOf(const OpContext& context) {
    const int64_t width = context.input_shape(kDown)[1];
    return {context.input_shape(kX).elements() / width, width};
  }
  static Shape InnerOf(const OpContext& context) {
    return {RowsOf(context)[0], context.input_shape(kDown)[0]};
  }

  void Scale(const OpContext& context, const Tensor& inner) const {
    const Tensor factor = context.workspace.scratch.Carve(AlignUp(inner.bytes()), {});
    Fill(factor, scale_);
    Binary(Times{}, inner, factor, {inner});
  }

  float scale_;
};

}  // namespace

Tensor AddLowRank(const Tensor& y, const Tensor& x, const Tensor& down, const Tensor& up,
                  float scale) {
  return Apply<LowRankOp>({y, x, down, up}, y.shape(), scale);
}

}  // namespace singa::ops
