#include "ops/apply.h"
#include "ops/image/window.h"
#include "ops/kernels/affine.h"
#include "ops/onnx/writer.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// One product gives the patch that each pixel adds to the result, and the patches are then folded
/// into images. Channels-last, the weight already is the matrix of that product.
class ConvolutionTransposeOp final : public Op {
 public:
  ConvolutionTransposeOp(const Window& window, const ConvolutionTransposeOptions& options)
      : window_(window), groups_(options.groups), output_padding_(options.output_padding) {}

  OpTraits traits() const override {
    return {.name = "ConvolutionTranspose", .layout = Layout::kChannelsLast};
  }
  double flops(const OpContext& context) const override {
    return 2 * static_cast<double>(context.input_shape().elements()) *
           static_cast<double>(context.input_shape(1).Sample().elements());
  }

  OpMemory Prepare(const OpContext& context) override {
    return {.reads_inputs = InputBit(0, context.wants_grad(1)) | InputBit(1, context.wants_grad(0)),
            .reads_outputs = false,
            .scratch_bytes = PatchShapeOf(context).elements() * sizeof(float)};
  }

  void Forward(const OpContext& context) override {
    const Tensor patches = context.workspace.scratch.Carve(0, PatchShapeOf(context));
    Multiply(PixelsOf(context.input()), MatrixOf(context.input(1)), {patches});
    const Shape& y = context.output_shape();
    const PatchGeometry geometry = GeometryOf(context);
    BackendOf(patches).RunRows(
        {FoldRows{y.elements() / y[1], geometry.channels, geometry, patches.device_data(),
                  FloatsOf(context.optional_input(2)), context.output().device_data()}});
  }

  void Backward(const OpContext& context) override {
    const Tensor& dy = context.output_grad();
    const Tensor patches = context.workspace.scratch.Carve(0, PatchShapeOf(context));
    const PatchGeometry geometry = GeometryOf(context);
    BackendOf(patches).RunRows({UnfoldRows{patches.shape()[2], geometry.channels, geometry,
                                           dy.device_data(), patches.device_data()}});
    Copy(AsRows(ChannelsLast(dy)), context.input_grad(2));
    if (const Sink dw = context.input_grad(1))
      Multiply(Transposed(PixelsOf(context.input())), patches, {MatrixOf(dw.tensor), dw.write});
    if (const Sink dx = context.input_grad())
      Multiply(patches, Transposed(MatrixOf(context.input(1))), {PixelsOf(dx.tensor), dx.write});
  }

  onnx::Names Export(onnx::Writer& out) const override {
    onnx::Attributes attributes = AttributesOf(window_);
    attributes["group"] = groups_;
    attributes["dilations"] = onnx::Ints{window_.y.dilation, window_.x.dilation};
    attributes["output_padding"] = onnx::Ints{output_padding_[0], output_padding_[1]};
    return {out.Add("ConvTranspose", out.Inputs(), attributes)};
  }

 private:
  // These views have a matrix for each group, as [1, groups, rows, columns].

  Shape PatchShapeOf(const OpContext& context) const {
    const Shape& x = context.input_shape();
    return {1, groups_, x.elements() / x[1], context.input_shape(1).Sample().elements()};
  }
  Tensor PixelsOf(const Tensor& images) const {
    const int64_t channels = images.shape()[1];
    const Shape shape{1, groups_, images.size() / channels, channels / groups_};
    return TensorAccess::View(images, shape, {images.size(), shape[3], channels, 1}, 0);
  }
  Tensor MatrixOf(const Tensor& weight) const {
    const Shape& shape = weight.shape();
    return ChannelsLast(weight).Reshape(
        {1, groups_, shape[0] / groups_, shape.Sample().elements()});
  }
  static Tensor Transposed(const Tensor& matrices) { return singa::Transpose(matrices, 2, 3); }
  static Tensor ChannelsLast(const Tensor& images) {
    const Shape& shape = images.shape();
    return TensorAccess::View(images, {shape[0], shape[2], shape[3], shape[1]},
                              {shape.Sample().elements(), shape[3] * shape[1], shape[1], 1}, 0);
  }

  void Multiply(const Tensor& a, const Tensor& b, const Sink& c) const {
    const auto only = [](const Tensor& matrices) { return matrices.Select(0, 0).Select(0, 0); };
    groups_ > 1 ? BatchedMatMul(a, b, c) : MatMul(only(a), only(b), {only(c.tensor), c.write});
  }

  PatchGeometry GeometryOf(const OpContext& context) const {
    const auto size = [](const Shape& shape, size_t axis) { return static_cast<int>(shape[axis]); };
    const Shape& x = context.input_shape();
    const Shape& y = context.output_shape();
    return {window_,
            size(y, 0),
            size(y, 2),
            size(y, 3),
            static_cast<int>(groups_),
            size(context.input_shape(1), 1),
            size(x, 2),
            size(x, 3)};
  }

  Window window_;
  int64_t groups_;
  HeightAndWidth output_padding_;
};

}  // namespace
}  // namespace ops

Tensor ConvolutionTranspose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                            const ConvolutionTransposeOptions& options) {
  const Shape& images = x.shape();
  const Shape& filters = weight.shape();
  Require(images.rank() == 4 && filters.rank() == 4 && x.size() > 0 && weight.size() > 0 &&
              filters[0] == images[1] && options.groups > 0 && images[1] % options.groups == 0,
          "a transposed convolution in {} groups takes images [batch, channels, height, width] and "
          "a weight [channels, filters / groups, height, width], not {} and {}",
          options.groups, images, filters);
  const ops::Window window =
      ops::MakeWindow({filters[2], filters[3]}, options.stride, options.padding, options.dilation);
  const auto side = [&](const ops::Sweep& sweep, size_t axis) {
    const int64_t extra = options.output_padding[axis];
    Require(extra >= 0 && extra < sweep.stride,
            "the output padding is {}, and must be less than the stride {}", extra, sweep.stride);
    const int64_t size = (images[2 + axis] - 1) * sweep.stride - 2 * sweep.pad +
                         sweep.dilation * (sweep.kernel - 1) + extra + 1;
    Require(size > 0 && size <= INT32_MAX / 2,
            "a transposed convolution of {} would have a side of {}", images, size);
    return size;
  };
  const Shape result{images[0], filters[1] * options.groups, side(window.y, 0), side(window.x, 1)};
  Require(!bias.defined() || bias.shape() == Shape{result[1]},
          "the bias of the weight {} must be [{}], not {}", filters, result[1], bias.shape());
  return ops::Apply<ops::ConvolutionTransposeOp>({x, weight, bias}, result, window, options);
}

}  // namespace singa
