#include <utility>

#include "layers/layers.h"
#include "net/fusable.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace singa {
namespace {

/// y = x W^T + b, for each sample flattened to x [batch, in], W [out, in] and b [out].
class InnerProductLayer final : public Layer, public Fusable {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const InnerProductProto& conf = proto.innerproduct_conf();
    RequireField(conf.has_num_output(), "innerproduct_conf",
                 "it needs innerproduct_conf {{ num_output: N }}");
    const int64_t in = Flattened(input_shape())[1];
    const int64_t out = conf.num_output();
    transposed_ = conf.transpose();
    weight_ = DeclareParam({.role = "weight",
                            .shape = transposed_ ? Shape{in, out} : Shape{out, in},
                            .fan_in = in,
                            .fan_out = out});
    if (conf.bias_term()) bias_ = DeclareParam({.role = "bias", .shape = {out}});
    DeclareOutput({input_shape()[0], out});
  }

  std::optional<DType> mixed_dtype() const override { return DType::kBFloat16; }
  double flops() const override {
    return 2 * static_cast<double>(shape()[0]) * static_cast<double>(weight_->shape().elements());
  }

  bool Absorb(Tail tail) override { return tail == Tail::kRelu && !std::exchange(relu_, true); }

  MemoryUse Prepare() override {
    return {.backward_inputs = weight_->trainable() ? 1U : 0U,
            .backward_outputs = relu_,
            .obeys_sinks = true,
            .saved_bytes = CopyBytes(weight_) + CopyBytes(bias_)};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    for (const Param* param : GetParams()) ops::Copy(param->data(), {Operand(param)});
    ops::MatMul(Flattened(input()), Weight().Transpose(), {output()},
                {.bias = Operand(bias_), .relu = relu_});
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    const Tensor x = Flattened(input());
    const Tensor& dy = output_grad();
    if (relu_) ops::UnaryBackward(ops::Relu{}, output(), dy, {dy});
    if (transposed_) {
      ops::MatMul(x.Transpose(), dy, param_grad(weight_));
    } else {
      ops::MatMul(dy.Transpose(), x, param_grad(weight_));
    }
    ops::Copy(dy, param_grad(bias_));
    ops::MatMul(dy, Weight(), Reshaped(input_grad(), x.shape()));
  }

 private:
  /// A layer that works in bfloat16 multiplies by copies of its parameters, which it saves.
  size_t CopyBytes(const Param* param) const {
    if (param == nullptr || dtype() == DType::kFloat32) return 0;
    return AlignUp(param->shape().elements() * SizeOf(dtype()));
  }

  /// The parameter's copy, or the parameter itself if it needs none.
  Tensor Operand(const Param* param) const {
    if (CopyBytes(param) == 0) return DataOf(param);
    return workspace().saved.Carve(param == weight_ ? 0 : CopyBytes(weight_), param->shape(),
                                   dtype());
  }

  /// As [out, in], however it is stored.
  Tensor Weight() const { return transposed_ ? Operand(weight_).Transpose() : Operand(weight_); }

  Param* weight_ = nullptr;
  Param* bias_ = nullptr;
  bool transposed_ = false;
  bool relu_ = false;
};

}  // namespace

void RegisterInnerProductLayer() { RegisterBuiltin<InnerProductLayer>(kInnerProduct); }

}  // namespace singa
