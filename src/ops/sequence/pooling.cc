#include "ops/sequence/pooling.h"

#include <limits>

#include "ops/apply.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"
#include "ops/sequence/padding.h"

namespace singa::ops {
namespace {

/// Its inputs are the sequences, and optionally marks of padding.
class SequencePoolingOp final : public Op {
 public:
  SequencePoolingOp(SequencePooling method, int64_t skip, bool padded)
      : method_(method), skip_(skip), padded_(padded) {}

  OpTraits traits() const override {
    return {.name = "SequencePooling", .packs = padded_, .ends_packing = true};
  }
  bool PassesGradient(size_t input) const override { return input == 0; }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = InputBit(0, method_ == SequencePooling::kMax) | InputBit(1, padded_),
            .reads_outputs = false,
            .only_adds = true};
  }
  void Forward(const OpContext& context) override {
    SequencePoolingRows kernel = KernelOf(context);
    kernel.y = context.output().device_data();
    BackendOf(context.output()).RunRows({kernel});
  }
  void Backward(const OpContext& context) override {
    SequencePoolingRows kernel = KernelOf(context);
    kernel.dy = context.output_grad().device_data();
    kernel.dx = context.input_grad().tensor.device_data();
    BackendOf(context.output_grad()).RunRows({kernel});
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const int64_t length = out.InputShape()[1];
    const int64_t end = method_ == SequencePooling::kFirst ? skip_ + 1 : length;
    std::string real = out.Add("Less", {out.Real(-1), out.Positions({1, length})});
    if (padded_) real = ExportRealPositions(out, 1, length);
    const auto cut = [&](const std::string& all) {
      return out.Add("Slice", {all, out.List({skip_}), out.List({end}), out.List({1})});
    };
    real = cut(out.Add("Unsqueeze", {real, out.List({2})}));
    const auto sum = [&](const std::string& terms) {
      return out.Add("ReduceSum", {terms, out.List({1})}, {{"keepdims", int64_t{0}}});
    };
    const std::string count = sum(out.Cast(real, onnx::kFloatType));
    const bool max = method_ == SequencePooling::kMax;
    const std::string x =
        out.Add("Where",
                {real, cut(out.Input()), out.Real(max ? std::numeric_limits<float>::lowest() : 0)});
    const std::string divisor =
        method_ == SequencePooling::kSumOverRoot ? out.Add("Sqrt", {count}) : count;
    const std::string y =
        max ? out.Add("ReduceMax", {x}, {{"axes", onnx::Ints{1}}, {"keepdims", int64_t{0}}})
            : out.Add("Div", {sum(x), divisor});
    return {out.Add("Where", {out.Add("Less", {out.Real(0), count}), y, out.Real(0)})};
  }

 private:
  SequencePoolingRows KernelOf(const OpContext& context) const {
    const Shape& x = context.input_shape();
    const bool packed = context.packing != nullptr;
    return {.rows = context.output_shape()[0],
            .width = static_cast<int>(x[2]),
            .length = static_cast<int>(x[1]),
            .skip = static_cast<int>(skip_),
            .method = method_,
            .padding = padded_ && !packed ? Padding(context.input(1)) : Padding(),
            .starts = packed ? FloatsOf(context.packing->starts) : nullptr,
            .x = context.input().device_data(),
            .dy = nullptr,
            .y = nullptr,
            .dx = nullptr};
  }

  SequencePooling method_;
  int64_t skip_;
  bool padded_;
};

}  // namespace

Tensor PoolSequences(const Tensor& x, const Tensor& padding, SequencePooling method, int64_t skip) {
  const Shape& shape = x.shape();
  Require(shape.rank() == 3 && skip < shape[1], "cannot pool the positions of {} from {} on", shape,
          skip);
  return Apply<SequencePoolingOp>({x, padding}, {shape[0], shape[2]}, method, skip,
                                  padding.defined());
}

}  // namespace singa::ops
