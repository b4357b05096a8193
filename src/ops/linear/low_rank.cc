#include "ops/linear/low_rank.h"

#include "core/ceil_divide.h"
#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/onnx/writer.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"
#include "ops/runtime/workspace_allocator.h"
#include "ops/shapes.h"

namespace singa::ops {
namespace {

/// Its inputs are y, x, A and B. It adds in the place of y, and saves scale * x A^T.
/// In bfloat16 it multiplies by rounded copies of A and B, which it saves too.
class LowRankOp final : public Op {
 public:
  explicit LowRankOp(float scale) : scale_(scale) {}

  OpTraits traits() const override {
    return {
        .name = "LowRank", .mixed_dtype = DType::kBFloat16, .per_position = true, .packs = true};
  }
  Format InputFormat(size_t input, Format /*offered*/, Format own) const override {
    return input <= kX ? own : Format();
  }
  double flops(const OpContext& context) const override {
    return 2 * static_cast<double>(InnerOf(context)[0]) *
           static_cast<double>(context.input_shape(kDown).elements() +
                               context.input_shape(kUp).elements());
  }

  OpMemory Prepare(const OpContext& context) override {
    WorkspaceAllocator saved;
    Divide(context, saved);
    return {.reads_inputs = ~InputBit(0),
            .reads_outputs = false,
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = 0,
            .scratch_bytes = AlignUp(InnerOf(context).elements() * sizeof(float)) + sizeof(float),
            .saved_bytes = saved.bytes()};
  }

  void Forward(const OpContext& context) override {
    WorkspaceAllocator memory(context.workspace.saved);
    const Saved saved = Divide(context, memory);
    if (Rounds(context)) RoundFactors(context, saved);
    MatMul(context.input(kX).Reshape(RowsOf(context)), saved.first_down.Transpose(), {saved.inner});
    Scale(context, saved.inner);
    Copy(context.input(), {context.output()});
    MatMul(saved.inner, saved.up.Transpose(), {AsRows(context.output()), Write::kAdd});
  }

  void Backward(const OpContext& context) override {
    WorkspaceAllocator memory(context.workspace.saved);
    const Saved saved = Divide(context, memory);
    const Tensor dinner = context.workspace.scratch.Carve(0, InnerOf(context), context.dtype());
    const Shape rows = RowsOf(context);
    Affine{saved.first_up}.Backward(saved.inner, context.output_grad(),
                                    {context.input_grad(kUp), {}}, {dinner});
    Scale(context, dinner);
    Affine{saved.down}.Backward(context.input(kX).Reshape(rows), dinner,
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

  struct Saved {
    Tensor down, up;
    /// The same for the first product of a pass. Rounded copies have the scale in them.
    Tensor first_down, first_up;
    Tensor inner;
  };

  static bool Rounds(const OpContext& context) { return context.dtype() == DType::kBFloat16; }

  static Saved Divide(const OpContext& context, WorkspaceAllocator& saved) {
    const auto factor = [&](size_t input) {
      return Rounds(context) ? saved.Take(context.input_shape(input), context.dtype())
                             : context.input(input);
    };
    return {factor(kDown), factor(kUp), factor(kDown), factor(kUp),
            saved.Take(InnerOf(context), context.dtype())};
  }

  void RoundFactors(const OpContext& context, const Saved& saved) const {
    const auto factor = [&](size_t input, const Tensor& plain, const Tensor& scaled) {
      return RoundFactorsRows::Factor{plain.size(), context.input(input).device_data(),
                                      static_cast<BFloat16Element*>(plain.address()),
                                      static_cast<BFloat16Element*>(scaled.address())};
    };
    constexpr int kWidth = 256;
    BackendOf(saved.down)
        .RunRows({RoundFactorsRows{CeilDivide(saved.down.size() + saved.up.size(), kWidth), kWidth,
                                   factor(kDown, saved.down, saved.first_down),
                                   factor(kUp, saved.up, saved.first_up), scale_}});
  }

  static Shape RowsOf(const OpContext& context) {
    const int64_t width = context.input_shape(kDown)[1];
    return {context.input_shape(kX).elements() / width, width};
  }
  static Shape InnerOf(const OpContext& context) {
    return {RowsOf(context)[0], context.input_shape(kDown)[0]};
  }

  void Scale(const OpContext& context, const Tensor& inner) const {
    if (Rounds(context)) return;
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
