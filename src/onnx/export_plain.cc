// The graphs of activations, inner products, norms and layers that move elements about.

#include <numbers>

#include "layers/activation_fields.h"
#include "net/node.h"
#include "onnx/graph_writer.h"

namespace singa::onnx {
namespace {

std::string Relu(GraphWriter& out) {
  const float slope = NegativeSlopeOf(out.proto());
  return slope == 0 ? out.Add("Relu", {out.Input()})
                    : out.Add("LeakyRelu", {out.Input()}, {{"alpha", slope}});
}

std::string ScaledTanh(GraphWriter& out) {
  const std::string inner = out.Add("Mul", {out.Input(), out.Real(kSTanhInner)});
  return out.Add("Mul", {out.Add("Tanh", {inner}), out.Real(kSTanhOuter)});
}

std::string Gelu(GraphWriter& out) {
  const std::string& x = out.Input();
  std::string curve;
  if (out.proto().gelu_conf().approximate()) {
    constexpr float kSlope = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    const std::string cube = out.Add("Mul", {out.Add("Mul", {x, x}), x});
    const std::string sum = out.Add("Add", {x, out.Add("Mul", {cube, out.Real(0.044715F)})});
    curve = out.Add("Tanh", {out.Add("Mul", {sum, out.Real(kSlope)})});
  } else {
    curve = out.Add("Erf", {out.Add("Div", {x, out.Real(std::numbers::sqrt2_v<float>)})});
  }
  const std::string twice = out.Add("Mul", {x, out.Add("Add", {curve, out.Real(1)})});
  return out.Add("Mul", {twice, out.Real(0.5F)});
}

std::string InnerProduct(GraphWriter& out) {
  const size_t rank = out.layer().shape().rank();
  return out.Affine(rank == 2 ? out.FlatInput() : out.Input(), rank, "weight", "bias",
                    out.proto().innerproduct_conf().transpose());
}

std::string LayerNorm(GraphWriter& out) {
  Names inputs = {out.Input(), out.Param("weight")};
  if (out.HasParam("bias")) inputs.push_back(out.Param("bias"));
  return out.Add("LayerNormalization", inputs, {{"epsilon", out.proto().norm_conf().epsilon()}});
}

std::string RmsNorm(GraphWriter& out) {
  const std::string& x = out.Input();
  const std::string mean = out.Add("ReduceMean", {out.Add("Mul", {x, x})}, {{"axes", Ints{-1}}});
  const std::string root =
      out.Add("Sqrt", {out.Add("Add", {mean, out.Real(out.proto().norm_conf().epsilon())})});
  return out.Add("Mul", {out.Add("Div", {x, root}), out.Param("weight")});
}

Names Slice(GraphWriter& out) {
  const SliceProto& conf = out.proto().slice_conf();
  Names inputs = {out.Input()};
  if (!conf.size().empty()) inputs.push_back(out.List({conf.size().begin(), conf.size().end()}));
  return out.AddWithOutputs(out.layer().num_outputs(), "Split", inputs,
                            {{"axis", int64_t{conf.slice_dim()}}});
}

/// Of equal values TopK takes the earlier, and singa the later, so it gets them in reverse.
std::string ArgSort(GraphWriter& out) {
  const int64_t last = out.InputShape().Sample().elements() - 1;
  const std::string reversed = out.Add(
      "Slice",
      {out.FlatInput(), out.List({last}), out.List({-last - 2}), out.List({1}), out.List({-1})});
  const Names top = out.AddWithOutputs(2, "TopK", {reversed, out.List({out.layer().shape()[1]})});
  return out.Cast(out.Add("Sub", {out.Integer(last), top[1]}), kFloatType);
}

std::string HiddenUnits(GraphWriter& out) {
  const std::string sum = out.Affine(out.Input(), 2, "weight", "bias");
  return out.proto().rbm_conf().gaussian() ? sum : out.Add("Sigmoid", {sum});
}

}  // namespace

Names WritePlainLayer(GraphWriter& out) {
  switch (out.proto().type()) {
    case kReLU:
    case kLeakyReLU:
      return {Relu(out)};
    case kSigmoid:
      return {out.Add("Sigmoid", {out.Input()})};
    case kTanh:
      return {out.Add("Tanh", {out.Input()})};
    case kSTanh:
      return {ScaledTanh(out)};
    case kGELU:
      return {Gelu(out)};
    case kSiLU:
      return {out.Add("Mul", {out.Input(), out.Add("Sigmoid", {out.Input()})})};
    case kSoftmax:
      return {out.Add("Softmax", {out.InputAs(out.layer().shape())})};
    case kDropout:
      return {out.Input()};
    case kInnerProduct:
    case kDense:
      return {InnerProduct(out)};
    case kLayerNorm:
      return {LayerNorm(out)};
    case kRMSNorm:
      return {RmsNorm(out)};
    case kAdd:
      return {out.Add(out.Inputs().size() == 2 ? "Add" : "Sum", out.Inputs())};
    case kMultiply:
      return {out.Add("Mul", out.Inputs())};
    case kConcate:
      return {out.Add("Concat", out.Inputs(),
                      {{"axis", int64_t{out.proto().concate_conf().concate_dim()}}})};
    case kSlice:
      return Slice(out);
    case kReshape:
      return {out.InputAs(out.layer().shape())};
    case kFlatten:
    case kRBMVis:
      return {out.FlatInput()};
    case kRBMHid:
      return {HiddenUnits(out)};
    case kArgSort:
      return {ArgSort(out)};
    default:
      return {};
  }
}

}  // namespace singa::onnx
