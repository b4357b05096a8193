#include "ops/linear/linear.h"

#include "ops/apply.h"
#include "ops/linear/affine_inputs.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// y = x W^T + b. Its inputs are x, W and optionally b. It saves any copies that it makes of the
/// last two, and the input of a fused GELU.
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
    if (epilogue_ != Epilogue::kNone) return false;
    if (epilogue == Epilogue::kRelu || epilogue == Epilogue::kTanhGelu) epilogue_ = epilogue;
    return epilogue_ != Epilogue::kNone;
  }
  std::optional<WeightOrder> AsLinear() const override {
    return transposed_ ? WeightOrder::kInputsFirst : WeightOrder::kOutputsFirst;
  }
  double flops(const OpContext& context) const override {
    return 2 * static_cast<double>(context.output_shape().elements()) *
           static_cast<double>(RowsOf(context)[1]);
  }

  OpMemory Prepare(const OpContext& context) override {
    WorkspaceAllocator saved;
    WorkspaceAllocator scratch;
    Divide(context, saved).inputs.affine().Reserve(context.wants_grad(0));
    Padded(context, context.output(), scratch);
    return {.reads_inputs = InputBit(0, context.wants_grad(1)) | InputBit(1, context.wants_grad(0)),
            .reads_outputs = epilogue_ == Epilogue::kRelu,
            .scratch_bytes = scratch.bytes(),
            .saved_bytes = saved.bytes()};
  }

  void Forward(const OpContext& context) override {
    WorkspaceAllocator memory(context.workspace.saved);
    const auto [inputs, before_gelu] = Divide(context, memory);
    inputs.Round();
    const Tensor x = context.input().Reshape(RowsOf(context));
    if (epilogue_ == Epilogue::kTanhGelu) {
      inputs.affine().ForwardWithGelu(x, context.output(), before_gelu);
      return;
    }
    WorkspaceAllocator scratch(context.workspace.scratch);
    const Tensor y = Padded(context, context.output(), scratch);
    inputs.affine().Forward(x, y, epilogue_ == Epilogue::kRelu);
    Copy(AsRows(y), {AsRows(context.output())});
  }

  void Backward(const OpContext& context) override {
    WorkspaceAllocator memory(context.workspace.saved);
    const auto [inputs, before_gelu] = Divide(context, memory);
    const Tensor dy = AsRows(context.output_grad());
    if (epilogue_ == Epilogue::kRelu) UnaryBackward(Relu{}, AsRows(context.output()), dy, {dy});
    if (epilogue_ == Epilogue::kTanhGelu) UnaryBackward(TanhGelu{}, before_gelu, dy, {dy});
    WorkspaceAllocator scratch(context.workspace.scratch);
    const Tensor padded = Padded(context, dy, scratch);
    Copy(dy, {padded});
    const Shape rows = RowsOf(context);
    inputs.affine().Backward(context.input().Reshape(rows), padded,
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
  struct Saved {
    AffineInputs inputs;
    Tensor before_gelu;
  };

  /// Returns the shape of x as a matrix.
  Shape RowsOf(const OpContext& context) const {
    const int64_t width = context.input_shape(1)[transposed_ ? 0 : 1];
    return {context.input_shape().elements() / width, width};
  }

  Saved Divide(const OpContext& context, WorkspaceAllocator& saved) const {
    const DType type = context.dtype();
    return {{context, 1, transposed_, {type, type}, saved},
            epilogue_ == Epilogue::kTanhGelu && context.backward
                ? saved.Take({RowsOf(context)[0], LastSize(context.output_shape())}, type)
                : Tensor()};
  }

  /// Returns the output or its gradient, or room for a copy if the products need padded rows.
  Tensor Padded(const OpContext& context, const Tensor& y, WorkspaceAllocator& scratch) const {
    const int64_t outputs = LastSize(context.output_shape());
    return Affine::NeedsPadding(outputs, context.dtype())
               ? Affine::TakeOutputs(scratch, RowsOf(context)[0], outputs, context.dtype())
               : y;
  }

  bool transposed_;
  Epilogue epilogue_ = Epilogue::kNone;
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
