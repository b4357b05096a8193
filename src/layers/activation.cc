// Layers that treat each element, or each sample, by itself and have no parameters.

#include "core/random.h"
#include "layers/activation_fields.h"
#include "layers/layers.h"
#include "net/fusable.h"
#include "net/node.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/softmax.h"

namespace singa {
namespace {

ops::UnaryFormula FormulaOf(const LayerProto& proto) {
  switch (proto.type()) {
    case kSigmoid:
      return ops::Sigmoid{};
    case kTanh:
      return ops::ScaledTanh{};
    case kSTanh:
      return ops::ScaledTanh{.outer = kSTanhOuter, .inner = kSTanhInner};
    case kGELU:
      if (proto.gelu_conf().approximate()) return ops::TanhGelu{};
      return ops::Gelu{};
    case kSiLU:
      return ops::Silu{};
    default:
      if (const float slope = NegativeSlopeOf(proto); slope != 0) return ops::LeakyRelu{slope};
      return ops::Relu{};
  }
}

/// y = f(x), element by element.
class ActivationLayer final : public Layer, public Fusable {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    formula_ = FormulaOf(proto);
    reads_output_ = ops::ReadsOutput(formula_);
    DeclareOutput(input_shape());
  }

  std::optional<Layout> layout() const override { return std::nullopt; }
  std::optional<DType> mixed_dtype() const override { return std::nullopt; }
  int partition_dimension() const override { return FeatureAxisOf(shape()); }
  Tail AsTail() const override {
    return std::holds_alternative<ops::Relu>(formula_) ? Tail::kRelu : Tail::kNone;
  }

  MemoryUse Prepare() override {
    return {.backward_inputs = reads_output_ ? 0U : 1U,
            .backward_outputs = reads_output_,
            .output = MemoryUse::Output::kInPlace,
            .grad_in_place = 0,
            .obeys_sinks = true};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Unary(formula_, input(), output());
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    ops::UnaryBackward(formula_, reads_output_ ? output() : input(), output_grad(), input_grad());
  }

 private:
  ops::UnaryFormula formula_;
  bool reads_output_ = false;
};

/// In training, zeroes a share of the elements and scales the rest up. Otherwise y = x.
class DropoutLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const NetContext& context = *node().context;
    spec_ = {.ratio = proto.dropout_conf().dropout_ratio(),
             .key = RandomKey(context.options.seed, "dropout", name()),
             .clock = node().clock()};
    DeclareOutput(input_shape());
    if (partition_type() != PartitionType::kFeatures) return;
    const Shape& whole = WholeOf(*this).shape();
    int64_t period = 1;
    for (size_t axis = FeatureAxisOf(whole); axis < whole.rank(); ++axis) period *= whole[axis];
    const Interval own = own_features(period);
    spec_.stripe = {own.size(), period, own.begin};
  }

  int partition_dimension() const override { return FeatureAxisOf(shape()); }

  std::optional<Layout> layout() const override { return std::nullopt; }
  std::optional<DType> mixed_dtype() const override { return std::nullopt; }

  MemoryUse Prepare() override {
    return {.backward_inputs = 0,
            .backward_outputs = false,
            .output = MemoryUse::Output::kInPlace,
            .grad_in_place = 0,
            .obeys_sinks = true};
  }

  void ComputeFeature(bool training, Sources /*srclayers*/) override {
    dropping_ = training && spec_.ratio > 0;
    Apply(input(), {output()});
  }

  void ComputeGradient(Sources /*srclayers*/) override { Apply(output_grad(), input_grad()); }

 private:
  void Apply(const Tensor& x, const Sink& y) const {
    if (dropping_) {
      ops::Dropout(spec_, x, y);
    } else {
      ops::Copy(x, y);
    }
  }

  ops::DropoutSpec spec_;
  bool dropping_ = false;
};

/// The softmax of each flattened sample, or at each position of a sequence.
class SoftmaxLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const bool per_position = proto.softmax_conf().per_position() && input_shape().rank() == 3;
    DeclareOutput(per_position ? input_shape() : Flattened(input_shape()));
  }

  MemoryUse Prepare() override {
    return {.backward_inputs = 0,
            .output = MemoryUse::Output::kInPlace,
            .grad_in_place = 0,
            .obeys_sinks = true};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Softmax(ops::AsRows(input().Reshape(shape())), ops::AsRows(output()));
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    ops::SoftmaxBackward(ops::AsRows(output()), ops::AsRows(output_grad()),
                         ops::AsRows(Reshaped(input_grad(), shape())));
  }
};

}  // namespace

void RegisterActivationLayers() {
  for (const LayerType type : {kReLU, kLeakyReLU, kSigmoid, kTanh, kSTanh, kGELU, kSiLU}) {
    RegisterBuiltin<ActivationLayer>(type, {.per_position = true});
  }
  RegisterBuiltin<DropoutLayer>(kDropout, {.per_position = true});
  RegisterBuiltin<SoftmaxLayer>(kSoftmax);
}

}  // namespace singa
