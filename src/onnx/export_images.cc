// The graphs of the layers that work on images.

#include <algorithm>
#include <cmath>

#include "layers/windows.h"
#include "net/node.h"
#include "onnx/graph_writer.h"

namespace singa::onnx {
namespace {

/// `extra_y` and `extra_x` are more padding below and to the right.
Attributes AttributesOf(const ops::Window& window, int64_t extra_y = 0, int64_t extra_x = 0) {
  const auto& [y, x] = window;
  return {{"kernel_shape", Ints{y.kernel, x.kernel}},
          {"strides", Ints{y.stride, x.stride}},
          {"pads", Ints{y.pad, x.pad, y.pad + extra_y, x.pad + extra_x}}};
}

std::string Convolution(GraphWriter& out) {
  const ConvolutionProto& conf = out.proto().convolution_conf();
  const ops::Window window = WindowOf(conf);
  Attributes attributes = AttributesOf(window);
  attributes["group"] = int64_t{conf.groups()};
  attributes["dilations"] = Ints{window.y.dilation, window.x.dilation};
  Names inputs = {out.InputAs(AsImages(out.InputShape())), out.Param("weight")};
  if (out.HasParam("bias")) inputs.push_back(out.Param("bias"));
  return out.Add("Conv", inputs, attributes);
}

/// Runtimes disagree about ceil_mode's last window, so it gets padding of its own instead.
std::string Pooling(GraphWriter& out) {
  const PoolingProto& conf = out.proto().pooling_conf();
  const bool average = conf.pool() == PoolingProto::AVG;
  const Shape images = AsImages(out.InputShape());
  const std::string input = out.InputAs(images);
  if (conf.global()) return out.Add(average ? "GlobalAveragePool" : "GlobalMaxPool", {input});

  const ops::Window window = WindowOf(conf);
  const Shape& result = out.layer().shape();
  const auto overhang = [&](const ops::Sweep& sweep, size_t axis) {
    return std::max<int64_t>(
        0, (result[axis] - 1) * sweep.stride + sweep.kernel - images[axis] - 2 * sweep.pad);
  };
  const int64_t extra_y = overhang(window.y, 2);
  const int64_t extra_x = overhang(window.x, 3);
  Attributes attributes = AttributesOf(window, extra_y, extra_x);
  if (!average) return out.Add("MaxPool", {input}, attributes);

  const bool counts = conf.count_padding() && window.y.pad + window.x.pad > 0;
  attributes["count_include_pad"] = int64_t{counts ? 1 : 0};
  std::string mean = out.Add("AveragePool", {input}, attributes);
  if (!counts || extra_y + extra_x == 0) return mean;
  // The layer's own padding counts in the divisor, but that of the last windows does not.
  const auto gain = [](const ops::Sweep& sweep, int64_t extra) {
    return static_cast<float>(sweep.kernel) / static_cast<float>(sweep.kernel - extra);
  };
  Floats gains(result[2] * result[3], 1);
  for (int64_t row = 0; row < result[2]; ++row)
    gains[(row + 1) * result[3] - 1] *= gain(window.x, extra_x);
  for (int64_t column = 0; column < result[3]; ++column)
    gains[(result[2] - 1) * result[3] + column] *= gain(window.y, extra_y);
  return out.Add("Mul", {mean, out.Hold(Constant::Of({result[2], result[3]}, gains))});
}

std::string BatchNorm(GraphWriter& out) {
  return out.Add("BatchNormalization",
                 {out.Input(), out.Param("weight"), out.Param("bias"), out.Param("running_mean"),
                  out.Param("running_var")},
                 {{"epsilon", out.proto().batchnorm_conf().epsilon()},
                  {"momentum", 1 - out.proto().batchnorm_conf().momentum()}});
}

std::string Lrn(GraphWriter& out) {
  const LRNProto& conf = out.proto().lrn_conf();
  // ONNX Runtime takes neither of these as 0, and only images.
  if (conf.alpha() == 0 || conf.beta() == 0)
    return out.Add("Mul", {out.Input(), out.Real(std::pow(conf.knorm(), -conf.beta()))});
  const Shape& shape = out.InputShape();
  const bool flat = shape.rank() == 2;
  const std::string y =
      out.Add("LRN", {out.InputAs(flat ? Shape{shape[0], shape[1], 1, 1} : shape)},
              {{"size", int64_t{conf.local_size()}},
               {"alpha", conf.alpha()},
               {"beta", conf.beta()},
               {"bias", conf.knorm()}});
  return flat ? out.Add("Flatten", {y}) : y;
}

std::string CentreCrop(GraphWriter& out) {
  const Shape& whole = out.InputShape();
  const Shape& part = out.layer().shape();
  std::string x = out.Input();
  if (part != whole) {
    const int64_t top = (whole[2] - part[2]) / 2;
    const int64_t left = (whole[3] - part[3]) / 2;
    x = out.Add("Slice", {x, out.List({top, left}), out.List({top + part[2], left + part[3]}),
                          out.List({2, 3})});
  }
  const float scale = out.proto().rgbimage_conf().scale();
  return scale == 1 ? x : out.Add("Mul", {x, out.Real(scale)});
}

}  // namespace

Names WriteImageLayer(GraphWriter& out) {
  switch (out.proto().type()) {
    case kConvolution:
      return {Convolution(out)};
    case kPooling:
      return {Pooling(out)};
    case kBatchNorm:
      return {BatchNorm(out)};
    case kLRN:
      return {Lrn(out)};
    case kImagePreprocess:
      return {CentreCrop(out)};
    default:
      return {};
  }
}

}  // namespace singa::onnx
