#include "ops/sequence/rope.h"

#include <algorithm>
#include <numbers>

#include "ops/apply.h"
#include "ops/layer_scope.h"
#include "ops/onnx/writer.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// Its inputs are the sequences and the frequencies.
class RopeOp final : public Op {
 public:
  /// `first` is null, or has the position at which each pass starts.
  explicit RopeOp(const int64_t* first) : first_(first) {}

  OpTraits traits() const override { return {.name = "Rope", .mixed_dtype = {}, .packs = true}; }
  Format InputFormat(size_t input, Format /*offered*/, Format own) const override {
    return WithFloatWeights(input, own);
  }
  bool PassesGradient(size_t input) const override { return input == 0; }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = InputBit(1),
            .reads_outputs = false,
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = 0};
  }
  void Forward(const OpContext& context) override {
    Turn(context, 1, context.input(), {context.output()});
  }
  void Backward(const OpContext& context) override {
    Turn(context, -1, context.output_grad(), context.input_grad());
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const Shape& whole = out.InputShape();
    const int64_t half = out.InputShape(1)[0];
    const onnx::Attributes last = {{"axis", int64_t{3}}};
    const onnx::Names x = out.AddWithOutputs(
        2, "Split", {out.Reshape(out.Input(), {whole[0], whole[1], whole[2] / half / 2, 2 * half})},
        last);
    const std::string angles = out.Add("Mul", {out.Positions({whole[1], 1, 1}), out.Input(1)});
    const std::string cosines = out.Add("Cos", {angles});
    const std::string sines = out.Add("Sin", {angles});
    const auto mix = [&](const char* type, const std::string& own, const std::string& other) {
      return out.Add(type, {out.Add("Mul", {own, cosines}), out.Add("Mul", {other, sines})});
    };
    return {out.Reshape(out.Add("Concat", {mix("Sub", x[0], x[1]), mix("Add", x[1], x[0])}, last),
                        whole)};
  }

 private:
  void Turn(const OpContext& context, float sign, const Tensor& x, const Sink& y) const {
    if (!y) return;
    const Shape& shape = x.shape();
    WithElements(context.dtype(), [&]<typename Element>(ElementsOf<Element> of) {
      BackendOf(x, y.tensor)
          .RunRows({RopeRows<Element>{.rows = shape[0] * shape[1],
                                      .width = static_cast<int>(shape[2]),
                                      .half = static_cast<int>(context.input(1).size()),
                                      .length = shape[1],
                                      .first = first_ != nullptr ? *first_ : 0,
                                      .positions = context.packing != nullptr
                                                       ? FloatsOf(context.packing->positions)
                                                       : nullptr,
                                      .sign = sign,
                                      .adds = y.adds(),
                                      .x = of(x),
                                      .frequencies = context.input(1).device_data(),
                                      .y = of(y.tensor)}});
    });
  }

  const int64_t* first_;
};

}  // namespace

std::vector<float> RopeFrequencies(const RopeSettings& settings, int64_t head_size) {
  std::vector<float> frequencies;
  for (int64_t i = 0; i < head_size; i += 2) {
    // In float32, as the published models were trained: a late position magnifies the last bit.
    const float plain = 1 / std::pow(static_cast<float>(settings.theta),
                                     static_cast<float>(i) / static_cast<float>(head_size));
    const double turns =
        static_cast<double>(settings.original_length) * plain / (2 * std::numbers::pi);
    const double kept = std::clamp(
        (turns - settings.low_turns) / (settings.high_turns - settings.low_turns), 0.0, 1.0);
    frequencies.push_back(static_cast<float>(plain * (kept + (1 - kept) / settings.factor)));
  }
  return frequencies;
}

}  // namespace ops

Tensor Rope(const Tensor& x, const Tensor& frequencies) {
  Require(x.shape().rank() == 3 && x.size() > 0 && frequencies.shape().rank() == 1 &&
              frequencies.size() > 0 && x.shape()[2] % (2 * frequencies.size()) == 0,
          "rotary positions take sequences [batch, positions, heads * size] and frequencies "
          "[size / 2], not {} and {}",
          x.shape(), frequencies.shape());
  const ops::LayerScope* const layer = ops::FindCurrentLayer();
  const DecodeState* const text = layer != nullptr ? layer->decode_state() : nullptr;
  return ops::Apply<ops::RopeOp>({x, frequencies}, x.shape(),
                                 text != nullptr && text->cached ? &text->position : nullptr);
}

}  // namespace singa
