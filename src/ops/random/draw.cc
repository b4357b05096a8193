#include "ops/apply.h"
#include "ops/kernels/sampling.h"
#include "ops/layer_scope.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// Random numbers in the shape of its input, whose values it does not read.
class DrawOp final : public NonDifferentiableOp {
 public:
  DrawOp(Distribution distribution, RandomStream stream)
      : distribution_(distribution), stream_(std::move(stream)) {}

  OpTraits traits() const override { return {.name = "Draw", .effect = OpTraits::Effect::kVaries}; }
  Format InputFormat(size_t /*input*/, Format offered, Format /*own*/) const override {
    return offered;
  }
  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.scratch_bytes = stream_.cut_axis > 0 ? stream_.whole.elements() * sizeof(float) : 0};
  }

  /// A worker that has some of the features draws for all, and takes its own.
  void Forward(const OpContext& context) override {
    const size_t axis = stream_.cut_axis;
    const Tensor& y = context.output();
    const Tensor whole = axis > 0 ? context.workspace.scratch.Carve(0, stream_.whole) : y;
    if (distribution_ == Distribution::kNormal) Fill(whole, 0);
    Draw(distribution_, stream_.noise(), Flattened(whole), Flattened(whole));
    if (axis > 0)
      Copy(whole.Slice(axis, stream_.first_feature, stream_.first_feature + y.shape()[axis]), {y});
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const bool normal = distribution_ == Distribution::kNormal;
    return {out.Add(normal ? "RandomNormalLike" : "RandomUniformLike", {out.Input()})};
  }

 private:
  Distribution distribution_;
  RandomStream stream_;
};

Tensor DrawLike(const char* function, Distribution distribution, const Tensor& x) {
  return Apply<DrawOp>({x}, x.shape(), distribution,
                       CurrentLayer(function).NextStream("noise", x.shape()));
}

}  // namespace
}  // namespace ops

Tensor UniformLike(const Tensor& x) {
  return ops::DrawLike("UniformLike", ops::Distribution::kUniform, x);
}

Tensor NormalLike(const Tensor& x) {
  return ops::DrawLike("NormalLike", ops::Distribution::kNormal, x);
}

}  // namespace singa
