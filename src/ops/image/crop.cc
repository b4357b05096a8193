#include "ops/image/crop.h"

#include <algorithm>

#include "ops/apply.h"
#include "ops/kernels/sampling.h"
#include "ops/layer_scope.h"
#include "ops/onnx/writer.h"

namespace singa::ops {
namespace {

class CropOp final : public NonDifferentiableOp {
 public:
  explicit CropOp(const CropSpec& spec) : spec_(spec) {}

  OpTraits traits() const override { return {.name = "Crop", .effect = OpTraits::Effect::kVaries}; }
  OpMemory Prepare(const OpContext& /*context*/) override { return {}; }
  void Forward(const OpContext& context) override {
    spec_.random = context.training;
    Crop(spec_, context.input(), context.output());
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const Shape& whole = out.InputShape();
    const Shape& part = out.OutputShape();
    std::string x = out.Input();
    if (part != whole) {
      const int64_t top = (whole[2] - part[2]) / 2;
      const int64_t left = (whole[3] - part[3]) / 2;
      x = out.Add("Slice", {x, out.List({top, left}), out.List({top + part[2], left + part[3]}),
                            out.List({2, 3})});
    }
    return {spec_.scale == 1 ? x : out.Add("Mul", {x, out.Real(spec_.scale)})};
  }

 private:
  CropSpec spec_;
};

}  // namespace

Tensor RandomCrop(const Tensor& images, int64_t size, float scale, bool mirror) {
  Shape shape = images.shape();
  Require(shape.rank() == 4, "it takes images [batch, channels, height, width], not {}", shape);
  Require(size >= 0 && size <= std::min(shape[2], shape[3]), "cannot crop {} pixels from {}", size,
          shape);
  if (size > 0) shape[2] = shape[3] = size;
  const Noise noise = CurrentLayer("RandomCrop").NextStream("noise", shape).noise();
  return Apply<CropOp>({images}, shape, CropSpec{.scale = scale, .mirror = mirror, .noise = noise});
}

}  // namespace singa::ops
