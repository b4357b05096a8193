#include <utility>

#include "core/check.h"
#include "layers/layers.h"
#include "net/fusable.h"
#include "net/input_layer.h"
#include "net/node.h"
#include "ops/kernels/affine.h"

namespace singa {
namespace {

/// y = x W^T + b, for W [out, in] and b [out]. A kInnerProduct takes each sample flattened, and a
/// kDense its last axis.
class InnerProductLayer final : public Layer, public Fusable {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    node().prepares_dry = true;
    const InnerProductProto& conf = proto.innerproduct_conf();
    const bool dense = proto.type() == kDense;
    const int64_t out =
        own_features(conf.has_num_output() || !dense ? conf.num_output() : VocabularySizeOf(*this))
            .size();
    RequireField(out > 0, "innerproduct_conf", "it needs innerproduct_conf {{ num_output: N }}");
    seen_ = dense && input_shape().rank() > 1 ? input_shape() : Flattened(input_shape());
    Shape result = seen_;
    const int64_t in = std::exchange(result[result.rank() - 1], out);
    transposed_ = conf.transpose();
    weight_ = DeclareParam({.role = "weight",
                            .shape = transposed_ ? Shape{in, out} : Shape{out, in},
                            .fan_in = in,
                            .fan_out = out,
                            .feature_axis = transposed_ ? 1 : 0});
    if (conf.bias_term()) bias_ = DeclareParam({.role = "bias", .shape = {out}, .feature_axis = 0});
    DeclareOutput(result);
  }

  std::optional<DType> mixed_dtype() const override { return DType::kBFloat16; }
  double flops() const override {
    return 2 * static_cast<double>(shape().elements()) *
           static_cast<double>(weight_->spec().fan_in);
  }

  int partition_dimension() const override { return static_cast<int>(shape().rank()) - 1; }
  ConnectionType connection_type(size_t /*input*/) const override {
    return ConnectionType::kOneToAll;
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
    affine().Forward(input().Reshape(seen_), output(), relu_);
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    const Tensor& dy = output_grad();
    if (relu_) ops::UnaryBackward(ops::Relu{}, output(), dy, {dy});
    affine().Backward(input().Reshape(seen_), dy, {param_grad(weight_), param_grad(bias_)},
                      Reshaped(input_grad(), seen_));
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

  ops::Affine affine() const { return {Operand(weight_), Operand(bias_), transposed_}; }

  Shape seen_;  // The input, as it takes it.
  Param* weight_ = nullptr;
  Param* bias_ = nullptr;
  bool transposed_ = false;
  bool relu_ = false;
};

}  // namespace

void RegisterInnerProductLayer() {
  RegisterBuiltin<InnerProductLayer>(kInnerProduct);
  RegisterBuiltin<InnerProductLayer>(kDense, {.per_position = true});
}

}  // namespace singa
