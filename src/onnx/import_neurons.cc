// Activations, matrix products and norms, as layers.

#include "onnx/net_draft.h"

namespace singa::onnx {
namespace {

template <LayerType Type>
std::vector<Signal> Activation(const Step& step) {
  return {step.net.Map(Type, step.In())};
}

std::vector<Signal> LeakyRelu(const Step& step) {
  const float slope = step.node.Get("alpha", 0.01F);
  Require(slope >= 0, "its slope is negative");
  const Signal y = step.net.Map(kLeakyReLU, step.In());
  step.net.MakerOf(y).proto.mutable_relu_conf()->set_negative_slope(slope);
  return {y};
}

std::vector<Signal> Gelu(const Step& step) {
  const Signal y = step.net.Map(kGELU, step.In());
  if (step.node.Get("approximate", std::string()) == "tanh")
    step.net.MakerOf(y).proto.mutable_gelu_conf()->set_approximate(true);
  return {y};
}

std::vector<Signal> Dropout(const Step& step) {
  const float ratio = step.node.HasInput(1) ? step.Fixed(1).Scalar() : step.node.Get("ratio", 0.5F);
  if (ratio <= 0 || ratio >= 1) return {step.In()};
  const Signal y = step.net.Map(kDropout, step.In());
  step.net.MakerOf(y).proto.mutable_dropout_conf()->set_dropout_ratio(ratio);
  return {y};
}

/// A sample as rows, each of which is its axes from `axis` on.
Signal AsRows(NetDraft& net, const Signal& x, size_t axis) {
  const int64_t rows = Product(std::span(x.shape).first(axis));
  const int64_t width = Product(x.shape) / rows;
  return net.MadeAs(x, rows == 1 ? Ints{width} : Ints{rows, width});
}

/// Also stands for a LogSoftmax, which is only taken at the end, where the loss replaces it.
std::vector<Signal> Softmax(const Step& step) {
  const Signal& x = step.In();
  // Until set 13, it worked on all the axes from that one on.
  const bool one_axis = step.opset >= 13;
  const size_t axis = step.SampleAxis(step.node.Int("axis", one_axis ? -1 : 1));
  Require(!one_axis || Product(std::span(x.shape).subspan(axis + 1)) == 1,
          "it is not along the last axis");
  const Signal y = step.net.Map(kSoftmax, AsRows(step.net, x, axis));
  if (y.made.size() > 1) step.net.MakerOf(y).proto.mutable_softmax_conf()->set_per_position(true);
  return {y};
}

/// `weight` is [outputs, inputs].
Signal Linear(const Step& step, Constant weight) {
  const Signal& x = step.In();
  Require(!x.shape.empty() && x.shape.back() == weight.shape[1],
          "its weight takes {} features, but its input is {}", weight.shape[1],
          Describe(step.FullShape(), true));
  Ints shape = x.shape;
  shape.back() = weight.shape[0];
  const Signal y = shape.size() == 1 ? step.net.Add(kInnerProduct, {x}, shape, step.ModuleName(1))
                                     : step.net.Add(kDense, {step.net.MadeAs(x, x.shape)}, shape,
                                                    step.ModuleName(1));
  DraftLayer& layer = step.net.MakerOf(y);
  layer.proto.mutable_innerproduct_conf()->set_num_output(Narrow(weight.shape[0]));
  layer.proto.mutable_innerproduct_conf()->set_bias_term(false);
  layer.params["weight"] = std::move(weight);
  return y;
}

Constant MatrixOf(const Step& step, bool transpose) {
  const Constant& matrix = step.Fixed(1);
  Require(matrix.shape.size() == 2 && !matrix.integer, "its second input {} is no matrix of reals",
          Describe(matrix.shape));
  return transpose ? Transposed(matrix, {1, 0}) : matrix;
}

std::vector<Signal> MatMul(const Step& step) { return {Linear(step, MatrixOf(step, true))}; }

std::vector<Signal> Gemm(const Step& step) {
  Require(step.node.Int("transA", 0) == 0, "it transposes the batch");
  Constant weight = MatrixOf(step, step.node.Int("transB", 0) == 0);
  const float alpha = step.node.Get("alpha", 1.0F);
  for (float& value : weight.reals) value *= alpha;
  // Early exporters left the flattening to this operator.
  const Signal flat = Viewed(step.In(), {Product(step.In().shape)});
  Step flattened = step;
  flattened.signals.front() = &flat;
  const Signal y = Linear(flattened, std::move(weight));
  if (!step.node.HasInput(2)) return {y};
  Floats bias = Broadcast(step.Fixed(2), {1, y.made.front()}).ToFloats();
  const float beta = step.node.Get("beta", 1.0F);
  for (float& value : bias) value *= beta;
  DraftLayer& layer = step.net.MakerOf(y);
  layer.proto.mutable_innerproduct_conf()->clear_bias_term();
  layer.params["bias"] = Constant::Of(y.made, std::move(bias));
  return {y};
}

float EpsilonOf(const Step& step) {
  const float epsilon = step.node.Get("epsilon", 1e-5F);
  Require(epsilon > 0, "its epsilon is {}, and must be above 0", epsilon);
  return epsilon;
}

std::vector<Signal> BatchNorm(const Step& step) {
  Require(step.node.Int("training_mode", 0) == 0,
          "it is in training mode; call the module's eval() before exporting it");
  Require(step.node.Int("spatial", 1) == 1, "it has statistics for each pixel");
  step.Fixed(1);
  const Signal y = step.net.AddBatchNorm(step.In(), step.ModuleName(1));
  DraftLayer& layer = step.net.MakerOf(y);
  layer.proto.mutable_batchnorm_conf()->set_epsilon(EpsilonOf(step));
  // ONNX's is the weight of the old statistics. Outside training, some exporters write 1 for it.
  const float kept = step.node.Get("momentum", 0.9F);
  if (kept >= 0 && kept < 1 && kept != 0.9F)
    layer.proto.mutable_batchnorm_conf()->set_momentum(1 - kept);
  size_t index = 0;
  for (const char* role : {"weight", "bias", "running_mean", "running_var"})
    layer.params[role] = step.Vector(++index, y.made.front());
  return {y};
}

std::vector<Signal> LayerNorm(const Step& step) {
  const Signal x = AsRows(step.net, step.In(), step.SampleAxis(step.node.Int("axis", -1)));
  const bool centred = step.node.type == "LayerNormalization";
  const int64_t features = x.made.back();
  // One that was spelled out has its scale and bias in the nodes after it.
  const bool scales = step.node.HasInput(1);
  Constant weight =
      scales ? step.Vector(1, features) : Constant::Of({features}, Floats(features, 1));
  const Signal y =
      step.net.Add(centred ? kLayerNorm : kRMSNorm, {x}, x.made, step.ModuleName(scales ? 1 : 0));
  DraftLayer& layer = step.net.MakerOf(y);
  layer.proto.mutable_norm_conf()->set_epsilon(EpsilonOf(step));
  layer.params["weight"] = std::move(weight);
  if (centred && step.node.HasInput(2)) {
    layer.params["bias"] = step.Vector(2, features);
  } else if (centred) {
    layer.proto.mutable_norm_conf()->set_bias_term(false);
  }
  return {Viewed(y, x.shape)};
}

std::vector<Signal> Lrn(const Step& step) {
  const int64_t size = step.node.Int("size", 0);
  Require(size % 2 == 1, "its size is {}, and must be odd", size);
  const Signal y = step.net.Map(kLRN, step.net.MadeAs(step.In(), AsImage(step.In().shape)));
  LRNProto& conf = *step.net.MakerOf(y).proto.mutable_lrn_conf();
  conf.set_local_size(Narrow(size));
  conf.set_alpha(step.node.Get("alpha", 1e-4F));
  conf.set_beta(step.node.Get("beta", 0.75F));
  conf.set_knorm(step.node.Get("bias", 1.0F));
  return {y};
}

}  // namespace

void AddNeuronConverters(Converters& converters) {
  converters.insert({{"Relu", Activation<kReLU>},
                     {"Sigmoid", Activation<kSigmoid>},
                     {"Tanh", Activation<kTanh>},
                     {"LeakyRelu", LeakyRelu},
                     {"Gelu", Gelu},
                     {"Dropout", Dropout},
                     {"Softmax", Softmax},
                     {"LogSoftmax", Softmax},
                     {"MatMul", MatMul},
                     {"Gemm", Gemm},
                     {"BatchNormalization", BatchNorm},
                     {"LayerNormalization", LayerNorm},
                     {"RMSNormalization", LayerNorm},
                     {"LRN", Lrn}});
}

}  // namespace singa::onnx
