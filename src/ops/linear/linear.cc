#include "ops/linear/linear.h"

#include <utility>

#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// y = x W^T + b. Its inputs are x, W and optionally b. In bfloat16 it multiplies by copies of the
/// last two, which it saves, unless they are stored so.
class LinearOp final : public Op {
 public:
  explicit LinearOp(bool transposed) : transposed_(transposed) {}

  OpTraits traits() const override {
    return {.name = "Linear", .mixed_dtype = DType::kBFloat16, .per_position = true, .packs = true};
  }
  Format InputFormat(size_t input, Format /*offered*/, Format own) const override {
    return WithFloatWeights(input, own);
  }
  bool TakesAsStored(size_t input, DType stored, Format own, const Device& device) const override {
    return input == 1 && stored == DType::kBFloat16 &&
           (own.dtype == stored || !device.asynchronous());
  }
  bool TryFuse(Epilogue epilogue) override {
    return epilogue == Epilogue::kRelu && !std::exchange(relu_, true);
  }
  std::optional<WeightOrder> AsLinear() const override {
    return transposed_ ? WeightOrder::kInputsFirst : WeightOrder::kOutputsFirst;
  }
  double flops(const OpContext& context) const override {
    return 2 * static_cast<double>(context.output_shape().elements()) *
           static_cast<double>(RowsOf(context)[1]);
  }

  OpMemory Prepare(const OpContext& context) override {
    if (context.inputs[1].int8 != nullptr) AffineOf(context).Reserve(context.wants_grad(0));
    return {.reads_inputs = InputBit(0, context.wants_grad(1)) | InputBit(1, context.wants_grad(0)),
            .reads_outputs = relu_,
            .saved_bytes = CopyBytes(context, 1) + CopyBytes(context, 2)};
  }

  void Forward(const OpContext& context) override {
    const Affine affine = AffineOf(context);
    if (CopyBytes(context, 1) > 0) Copy(context.input(1), {affine.weight});
    if (CopyBytes(context, 2) > 0) Copy(context.input(2), {affine.bias});
    affine.Forward(context.input().Reshape(RowsOf(context)), context.output(), relu_);
  }

  void Backward(const OpContext& context) override {
    const Tensor& dy = context.output_grad();
    if (relu_) UnaryBackward(Relu{}, context.output(), dy, {dy});
    const Shape rows = RowsOf(context);
    AffineOf(context).Backward(context.input().Reshape(rows), dy,
                               {context.input_grad(1), context.input_grad(2)},
                               Reshaped(context.input_grad(), rows));
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const size_t rank = out.OutputShape().rank();
    const std::string x = rank == 2 ? out.FlatInput() : out.Input();
    const std::string weight = out.Input(1);
    return {out.Affine(x, rank, weight, out.num_inputs() > 2 ? out.Input(2) : "", transposed_)};
  }

 private:
  /// Returns the shape of x as a matrix.
  Shape RowsOf(const OpContext& context) const {
    const int64_t width = context.input_shape(1)[transposed_ ? 0 : 1];
    return {context.input_shape().elements() / width, width};
  }

  static size_t CopyBytes(const OpContext& context, size_t input) {
    if (input >= context.inputs.size() || context.dtype() == DType::kFloat32 ||
        context.inputs[input].format.dtype == context.dtype())
      return 0;
    return AlignUp(context.input_shape(input).elements() * SizeOf(context.dtype()));
  }

  Affine AffineOf(const OpContext& context) const {
    const auto factor = [&](size_t input, size_t offset) {
      if (CopyBytes(context, input) == 0) return context.optional_input(input);
      return context.workspace.saved.Carve(offset, context.input_shape(input), context.dtype());
    };
    return {factor(1, 0), factor(2, CopyBytes(context, 1)), transposed_, context.inputs[1].int8};
  }

  bool transposed_;
  bool relu_ = false;
};

}  // namespace

Tensor Linear(const Tensor& x, const Tensor& weight, const Tensor& bias, LinearOptions options) {
  const Shape& matrix = weight.shape();
  Require(x.shape().rank() > 0 && x.size() > 0, "cannot apply a linear map to {}", x.shape());
  const Shape seen = options.flattens ? Flattened(x.shape()) : x.shape();
  Require(matrix.rank() == 2 && weight.size() > 0 &&
              matrix[options.transposed ? 0 : 1] == LastSize(seen),
          "cannot apply the weight {} to {}: it must be [outputs, {}]", matrix, x.shape(),
          LastSize(seen));
  const int64_t outputs = matrix[options.transposed ? 1 : 0];
  Require(!bias.defined() || bias.shape() == Shape{outputs},
          "the bias of the weight {} must be [{}], not {}", matrix, outputs, bias.shape());
  return Apply<LinearOp>({x, weight, bias}, WithSize(seen, seen.rank() - 1, outputs),
                         options.transposed);
}

}  // namespace ops

Tensor Linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return ops::Linear(x, weight, bias, {});
}

}  // namespace singa
