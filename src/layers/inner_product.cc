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

  double flops() const override {
    return 2 * static_cast<double>(shape()[0]) * static_cast<double>(weight_->shape().elements());
  }

  bool Absorb(Tail tail) override { return tail == Tail::kRelu && !std::exchange(relu_, true); }

  MemoryUse Prepare() override {
    return {.backward_inputs = weight_->trainable() ? 1U : 0U,
            .backward_outputs = relu_,
            .obeys_sinks = true};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::MatMul(Flattened(input()), Weight().Transpose(), {output()},
                {.bias = DataOf(bias_), .relu = relu_});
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
  /// As [out, in], however it is stored.
  Tensor Weight() const { return transposed_ ? weight_->data().Transpose() : weight_->data(); }

  Param* weight_ = nullptr;
  Param* bias_ = nullptr;
  bool transposed_ = false;
  bool relu_ = false;
};

}  // namespace

void RegisterInnerProductLayer() { RegisterBuiltin<InnerProductLayer>(kInnerProduct); }

}  // namespace singa
