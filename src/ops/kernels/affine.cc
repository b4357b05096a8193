#include "ops/kernels/affine.h"

#include <array>

#include "core/ceil_divide.h"
#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

/// Sizes and pitches that are multiples of this keep every row and bias aligned to 256 bytes.
constexpr int64_t kAlignedOutputs = 128;

/// Some consecutive outputs of a map.
struct OutputRange {
  int64_t begin, end;

  Tensor Of(const Tensor& x, size_t axis) const {
    return x.defined() ? x.Slice(axis, begin, end) : x;
  }
  Sink Of(const Sink& x, size_t axis) const { return {Of(x.tensor, axis), x.write}; }
  Affine Of(Affine affine) const {
    affine.weight = Of(affine.weight, affine.transposed ? 1 : 0);
    affine.bias = Of(affine.bias, 0);
    return affine;
  }
};

bool IsPadded(const Tensor& y) {
  return Affine::NeedsPadding(y.shape()[1], y.dtype()) && !y.IsDense();
}

/// The weight has no padding, so its aligned rows and the few others are multiplied apart.
std::array<OutputRange, 2> CutAligned(int64_t outputs) {
  const int64_t aligned = outputs / kAlignedOutputs * kAlignedOutputs;
  return {{{0, aligned}, {aligned, outputs}}};
}

}  // namespace

bool Affine::NeedsPadding(int64_t outputs, DType dtype) {
  constexpr int64_t kFewestOutputs = 1024;  // Fewer would not make up for the second product.
  return dtype == DType::kBFloat16 && outputs > kFewestOutputs && outputs % 8 != 0;
}

Tensor Affine::TakeOutputs(WorkspaceAllocator& memory, int64_t rows, int64_t outputs, DType dtype) {
  if (!NeedsPadding(outputs, dtype)) return memory.Take({rows, outputs}, dtype);
  const int64_t pitch = CeilDivide(outputs, kAlignedOutputs) * kAlignedOutputs;
  return OutputRange{0, outputs}.Of(memory.Take({rows, pitch}, dtype), 1);
}

void Affine::Reserve(bool input_gradient) const {
  if (int8 == nullptr) return;
  int8->Reserve(transposed ? 0 : 1);
  if (input_gradient) int8->Reserve(transposed ? 1 : 0);
}

void Affine::Forward(const Tensor& x, const Tensor& y, bool relu) const {
  const Tensor rows = AsRows(y);
  if (IsPadded(rows)) {
    for (const OutputRange& part : CutAligned(rows.shape()[1]))
      part.Of(*this).Forward(x, part.Of(rows, 1), relu);
    return;
  }
  const Factor factor =
      int8 != nullptr ? int8->FactorAlong(transposed ? 0 : 1) : matrix().Transpose();
  MatMul(AsRows(x), factor, {rows}, {.bias = bias, .relu = relu});
}

void Affine::ForwardWithGelu(const Tensor& x, const Tensor& y, const Tensor& before) const {
  const Tensor rows = AsRows(y);
  if (BackendOf(x, weight, y)
          .TryMatMulWithGelu(AsRows(x), matrix().Transpose(), bias, rows, before))
    return;
  const Tensor& linear = before.defined() ? before : rows;
  Forward(x, linear);
  Unary(TanhGelu{}, linear, rows);
}

void Affine::Backward(const Tensor& x, const Tensor& dy, const Gradients& params,
                      const Sink& dx) const {
  const Tensor rows = AsRows(dy);
  if (IsPadded(rows)) {
    for (const OutputRange& part : CutAligned(rows.shape()[1])) {
      part.Of(*this).Backward(x, part.Of(rows, 1),
                              {part.Of(params.weight, transposed ? 1 : 0), part.Of(params.bias, 0)},
                              {dx.tensor, part.begin == 0 ? dx.write : Write::kAdd});
    }
    return;
  }
  const Tensor a = (transposed ? AsRows(x) : rows).Transpose();
  const Tensor b = transposed ? rows : AsRows(x);
  const bool together = may_fuse && params.weight && params.bias && !params.bias.adds() &&
                        BackendOf(a, b).TryMatMulWithSums(a, b, params.weight, transposed ? 1 : 0,
                                                          params.bias.tensor);
  if (!together) {
    MatMul(a, b, params.weight);
    Copy(rows, params.bias);
  }
  if (dx)
    MatMul(rows, int8 != nullptr ? int8->FactorAlong(transposed ? 1 : 0) : matrix(), AsRows(dx));
}

}  // namespace singa::ops
