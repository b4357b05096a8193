#include "ops/image/resize.h"

#include <algorithm>

#include "ops/apply.h"
#include "ops/onnx/writer.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

onnx::Ints NearestPixels(int64_t from, int64_t to) {
  const ResizeAxis axis{static_cast<int>(from), static_cast<int>(to), true, false};
  onnx::Ints pixels(to);
  for (int pixel = 0; pixel < to; ++pixel) pixels[pixel] = axis.BlendOf(pixel).low;
  return pixels;
}

class ResizeOp final : public Op {
 public:
  explicit ResizeOp(const ResizeOptions& options) : options_(options) {}

  OpTraits traits() const override {
    return {.name = "Resize", .layout = Layout::kChannelsLast, .cheap = true};
  }
  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0, .reads_outputs = false};
  }

  void Forward(const OpContext& context) override {
    const Shape& y = context.output_shape();
    BackendOf(context.output())
        .RunRows({ResizeRows{y.elements() / y[1], static_cast<int>(y[1]), Along(context, 2),
                             Along(context, 3), context.input().device_data(),
                             context.output().device_data()}});
  }

  void Backward(const OpContext& context) override {
    const Shape& x = context.input_shape();
    const Sink dx = context.input_grad();
    BackendOf(dx.tensor).RunRows({ResizeBackwardRows{
        x.elements() / x[1], static_cast<int>(x[1]), Along(context, 2), Along(context, 3),
        dx.write == Write::kAdd, context.output_grad().device_data(), dx.tensor.device_data()}});
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const Shape& y = out.OutputShape();
    const Shape& x = out.InputShape();
    if (options_.nearest && !(PicksAsOnnx(x[2], y[2]) && PicksAsOnnx(x[3], y[3]))) {
      const auto pick = [&](const std::string& images, int64_t axis) {
        return out.Add("Gather", {images, out.List(NearestPixels(x[axis], y[axis]))},
                       {{"axis", axis}});
      };
      return {pick(pick(out.Input(), 2), 3)};
    }
    const std::string batch = out.Add("Shape", {out.Input()}, {{"end", int64_t{1}}});
    const std::string sizes =
        out.Add("Concat", {batch, out.List({y[1], y[2], y[3]})}, {{"axis", int64_t{0}}});
    const char* const corners = options_.align_corners ? "align_corners" : "half_pixel";
    return {out.Add("Resize", {out.Input(), "", "", sizes},
                    {{"mode", std::string(options_.nearest ? "nearest" : "linear")},
                     {"nearest_mode", std::string("floor")},
                     {"coordinate_transformation_mode",
                      std::string(options_.nearest ? "asymmetric" : corners)}})};
  }

 private:
  ResizeAxis Along(const OpContext& context, size_t axis) const {
    return {static_cast<int>(context.input_shape()[axis]),
            static_cast<int>(context.output_shape()[axis]), options_.nearest,
            options_.align_corners};
  }

  ResizeOptions options_;
};

}  // namespace

bool PicksAsOnnx(int64_t from, int64_t to) {
  const float scale = static_cast<float>(to) / static_cast<float>(from);
  return std::ranges::all_of(NearestPixels(from, to), [scale, pixel = 0.0F](int64_t old) mutable {
    return old == static_cast<int64_t>(pixel++ / scale);
  });
}

}  // namespace ops

Tensor Resize(const Tensor& x, std::array<int64_t, 2> size, const ResizeOptions& options) {
  constexpr int64_t kLongestSide = int64_t{1} << 22;  // Floats still tell the pixels apart.
  const Shape& shape = x.shape();
  Require(shape.rank() == 4 && x.size() > 0 && std::min(size[0], size[1]) > 0 &&
              std::max({size[0], size[1], shape[2], shape[3]}) <= kLongestSide,
          "cannot resize {} to {} by {}: it takes images [batch, channels, height, width]", shape,
          size[0], size[1]);
  Require(!options.nearest || !options.align_corners,
          "align_corners is only for bilinear resizing");
  return ops::Apply<ops::ResizeOp>({x}, {shape[0], shape[1], size[0], size[1]}, options);
}

}  // namespace singa
