// Convolution, pooling and padding, as layers. One dimension is two, with a height of 1.

#include <algorithm>
#include <array>
#include <utility>

#include "onnx/net_draft.h"
#include "ops/kernels/window.h"

namespace singa::onnx {
namespace {

/// A window's way along one axis. ONNX may pad the end otherwise than the start.
struct Axis : ops::Sweep {
  int64_t pad_after = 0;
};
using Axes = std::array<Axis, 2>;  // Height and width.

Signal ImageOf(const Step& step) {
  const Ints& shape = step.In().shape;
  Require(shape.size() == 2 || shape.size() == 3, "it is {}-D, and singa's layer is 1-D or 2-D",
          std::ssize(shape) - 1);
  return step.net.MadeAs(step.In(), AsImage(shape));
}

/// `y`, without its height if the node is 1-D.
Signal AsOutput(const Step& step, const Signal& y) {
  return Viewed(y, step.In().shape.size() == 2 ? Ints{y.made[0], y.made[2]} : y.made);
}

Axes AxesOf(const Step& step, const Ints& kernel) {
  const size_t rank = step.In().shape.size() - 1;
  const Ints strides = step.node.Get("strides", Ints(rank, 1));
  const Ints dilations = step.node.Get("dilations", Ints(rank, 1));
  const Ints pads = step.node.Get("pads", Ints(2 * rank, 0));
  Require(kernel.size() == rank && strides.size() == rank && dilations.size() == rank &&
              pads.size() == 2 * rank,
          "its kernel, strides, dilations or pads are not for {} dimensions", rank);
  const std::string mode = step.node.Get("auto_pad", std::string());
  Axes axes;
  for (size_t i = 0; i < rank; ++i) {
    Axis& axis = axes[2 - rank + i];
    axis = {{Narrow(kernel[i]), Narrow(strides[i]), Narrow(pads[i]), Narrow(dilations[i])},
            Narrow(pads[rank + i])};
    Require(axis.kernel > 0 && axis.stride > 0 && axis.dilation > 0,
            "its kernel, stride or dilation is 0");
    const int64_t size = step.In().shape[i + 1];
    if (mode.starts_with("SAME")) {
      const int64_t total =
          Narrow(std::max<int64_t>(0, (size - 1) / axis.stride * axis.stride + axis.span() - size));
      axis.pad = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      axis.pad_after = total - axis.pad;
    }
  }
  return axes;
}

/// The output's shape. Throws InputError if the window does not fit.
Ints Slide(const Signal& x, int64_t channels, const Axes& axes, bool round_up = false) {
  Ints made = {channels};
  for (const Axis& axis : axes) {
    const int64_t size = x.made[made.size()];
    Require(size + 2 * axis.pad - axis.span() >= 0,
            "its window of {} is larger than its input of {}", axis.span(), size + 2 * axis.pad);
    made.push_back(axis.Count(size, round_up));
  }
  return made;
}

template <typename Conf>
void SetWindow(const Axes& axes, Conf& conf) {
  const auto& [y, x] = axes;
  if (y.kernel == x.kernel && y.stride == x.stride && y.pad == x.pad) {
    conf.set_kernel(Narrow(y.kernel));
    conf.set_stride(Narrow(y.stride));
    if (y.pad > 0) conf.set_pad(Narrow(y.pad));
    return;
  }
  conf.set_kernel_y(Narrow(y.kernel));
  conf.set_kernel_x(Narrow(x.kernel));
  conf.set_stride_y(Narrow(y.stride));
  conf.set_stride_x(Narrow(x.stride));
  if (y.pad > 0) conf.set_pad_y(Narrow(y.pad));
  if (x.pad > 0) conf.set_pad_x(Narrow(x.pad));
}

/// `weight` has four axes.
Signal Convolve(NetDraft& net, const Signal& x, const Axes& axes, Constant weight,
                const std::string& name) {
  const Signal y = net.Add(kConvolution, {x}, Slide(x, weight.shape[0], axes), name);
  DraftLayer& layer = net.MakerOf(y);
  ConvolutionProto& conf = *layer.proto.mutable_convolution_conf();
  conf.set_num_filters(Narrow(weight.shape[0]));
  SetWindow(axes, conf);
  if (axes[0].dilation > 1) conf.set_dilation_y(Narrow(axes[0].dilation));
  if (axes[1].dilation > 1) conf.set_dilation_x(Narrow(axes[1].dilation));
  if (x.made[0] > weight.shape[1]) conf.set_groups(Narrow(x.made[0] / weight.shape[1]));
  conf.set_bias_term(false);
  layer.params["weight"] = std::move(weight);
  return y;
}

/// Takes the padding out of `axes`, and adds it to the image by a frozen convolution that copies
/// one cell of its window.
Signal PadWithZeros(NetDraft& net, const Signal& x, Axes& axes) {
  constexpr int64_t kMostUneven = 63;
  Axes copying;
  int64_t cell = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = std::exchange(axes[i].pad, 0);
    const int64_t after = std::exchange(axes[i].pad_after, 0);
    Require(std::abs(before - after) <= kMostUneven, "it pads one side by {} and the other by {}",
            before, after);
    copying[i].pad = std::max(before, after);
    copying[i].kernel = std::abs(before - after) + 1;
    cell = cell * copying[i].kernel + copying[i].pad - before;
  }
  if (copying[0].pad + copying[1].pad == 0) return x;
  const Ints window = {copying[0].kernel, copying[1].kernel};
  Constant filter = Constant::Of(window, Floats(Product(window)));
  filter.reals[cell] = 1;
  const Signal y =
      Convolve(net, x, copying, Broadcast(filter, {x.made[0], 1, window[0], window[1]}),
               fmt::format("padding{}", x.layer));
  net.MakerOf(y).proto.set_frozen(true);
  return y;
}

/// Whether `pad` at both ends gives the node's windows. Those with a cell of padding that is not
/// there, or too many, would change their number.
bool PadsEvenly(const Signal& x, const Axes& axes, bool round_up) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    const int64_t size = x.made[i + 1];
    const int64_t room = size + axis.pad + axis.pad_after - axis.span();
    if (room < 0 || size + 2 * axis.pad < axis.span() ||
        axis.Count(size, round_up) != room / axis.stride + 1)
      return false;
  }
  return true;
}

std::vector<Signal> Convolution(const Step& step) {
  Signal x = ImageOf(step);
  Constant weight = Constant::Of(step.Fixed(1).shape, step.Fixed(1).ToFloats());
  const int64_t groups = Narrow(step.node.Int("group", 1));
  Require(weight.shape.size() == step.In().shape.size() + 1 && weight.size() > 0 && groups > 0 &&
              weight.shape[1] * groups == x.made[0] && weight.shape[0] % groups == 0,
          "its weight {} does not fit {} channels in {} groups", Describe(weight.shape), x.made[0],
          groups);
  Axes axes = AxesOf(step, {weight.shape.begin() + 2, weight.shape.end()});
  if (weight.shape.size() == 3) weight.shape.insert(weight.shape.begin() + 2, 1);
  if (!PadsEvenly(x, axes, false)) x = PadWithZeros(step.net, x, axes);
  const Signal y = Convolve(step.net, x, axes, std::move(weight), step.ModuleName(1));
  if (step.node.HasInput(2)) {
    DraftLayer& layer = step.net.MakerOf(y);
    layer.proto.mutable_convolution_conf()->clear_bias_term();
    layer.params["bias"] = step.Vector(2, y.made[0]);
  }
  return {AsOutput(step, y)};
}

Signal Pool(NetDraft& net, const Signal& x, const Axes& axes, bool average, bool round_up = false) {
  for (const Axis& axis : axes)
    Require(axis.pad < axis.kernel, "its padding is as large as its window");
  const Signal y = net.Add(kPooling, {x}, Slide(x, x.made[0], axes, round_up));
  PoolingProto& conf = *net.MakerOf(y).proto.mutable_pooling_conf();
  conf.set_pool(average ? PoolingProto::AVG : PoolingProto::MAX);
  SetWindow(axes, conf);
  if (round_up) conf.set_ceil_mode(true);
  return y;
}

/// Dilated windows that all read the same cells are plain ones over just those.
Signal Undilate(NetDraft& net, const Signal& x, Axes& axes) {
  Axes picking;
  for (size_t i = 0; i < axes.size(); ++i) {
    Axis& axis = axes[i];
    const int64_t apart = picking[i].stride = std::exchange(axis.dilation, 1);
    Require(axis.stride % apart == 0 && axis.pad % apart == 0 && axis.pad_after % apart == 0,
            "its dilation of {} does not divide its stride and padding", apart);
    axis.stride /= apart;
    axis.pad /= apart;
    axis.pad_after /= apart;
  }
  return Pool(net, x, picking, false);
}

std::vector<Signal> Pooling(const Step& step) {
  Signal x = ImageOf(step);
  Axes axes = AxesOf(step, step.node.Get("kernel_shape", Ints()));
  const bool average = step.node.type == "AveragePool";
  const bool counts_padding = average && step.node.Int("count_include_pad", 0) != 0;
  bool round_up = step.node.Int("ceil_mode", 0) != 0;
  if (axes[0].dilation > 1 || axes[1].dilation > 1) {
    Require(!round_up, "it has both dilations and ceil_mode");
    x = Undilate(step.net, x, axes);
  }
  if (axes[0].pad != axes[0].pad_after || axes[1].pad != axes[1].pad_after) {
    if (counts_padding) {
      x = PadWithZeros(step.net, x, axes);
    } else {
      // More padding at the end does what rounding up does.
      Require(!round_up && (PadsEvenly(x, axes, false) || PadsEvenly(x, axes, true)),
              "it pads the sides of an image unequally");
      round_up = !PadsEvenly(x, axes, false);
    }
  }
  const Signal y = Pool(step.net, x, axes, average, round_up);
  if (average && !counts_padding && axes[0].pad + axes[1].pad > 0)
    step.net.MakerOf(y).proto.mutable_pooling_conf()->set_count_padding(false);
  return {AsOutput(step, y)};
}

/// Over the axes [first, end) of a sample, which it keeps with a size of 1.
Signal Reduce(NetDraft& net, const Signal& x, size_t first, size_t end, bool average) {
  const std::span<const int64_t> sizes = x.shape;
  Ints shape = x.shape;
  std::fill(shape.begin() + first, shape.begin() + end, 1);
  if (first == 1 && end == sizes.size()) {
    const Signal y = net.Add(kPooling, {net.MadeAs(x, AsImage(x.shape))}, {sizes[0], 1, 1});
    PoolingProto& conf = *net.MakerOf(y).proto.mutable_pooling_conf();
    conf.set_pool(average ? PoolingProto::AVG : PoolingProto::MAX);
    conf.set_global(true);
    return Viewed(y, shape);
  }
  Axes axes;
  axes[0].kernel = Product(sizes.subspan(first, end - first));
  const Ints image = {Product(sizes.first(first)), axes[0].kernel, Product(sizes.subspan(end))};
  return Viewed(Pool(net, net.MadeAs(x, image), axes, average), shape);
}

std::vector<Signal> GlobalPooling(const Step& step) {
  const Signal& x = step.In();
  Require(x.shape.size() > 1, "its input has no pixels");
  return {Reduce(step.net, x, 1, x.shape.size(), step.node.type == "GlobalAveragePool")};
}

std::vector<Signal> Reduction(const Step& step) {
  std::set<size_t> axes;
  for (const int64_t axis : ListOf(step.node, step.constants, 1, "axes").value_or(Ints()))
    axes.insert(step.SampleAxis(axis));
  if (axes.empty() && step.node.Int("noop_with_empty_axes", 0) != 0) return {step.In()};
  Require(!axes.empty(), "it works across the samples of a batch");
  const size_t first = *axes.begin();
  const size_t end = *axes.rbegin() + 1;
  Require(end - first == axes.size(), "its axes are not next to each other");
  Signal y = Reduce(step.net, step.In(), first, end, step.node.type == "ReduceMean");
  if (step.node.Int("keepdims", 1) == 0)
    y.shape.erase(y.shape.begin() + first, y.shape.begin() + end);
  return {y};
}

std::vector<Signal> Pad(const Step& step) {
  const Ints pads =
      ListOf(step.node, step.constants, 1, step.opset < 2 ? "paddings" : "pads").value_or(Ints());
  const size_t rank = step.FullShape().size();
  Require(!step.node.HasInput(3) && pads.size() == 2 * rank,
          "it does not give the pads of all axes");
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return {step.In()};
  const std::string mode = step.node.Get("mode", std::string("constant"));
  Require(mode == "constant", "its mode is \"{}\", and singa pads only with zeros", mode);
  const float value = step.node.HasInput(2) ? step.Fixed(2).Scalar() : step.node.Get("value", 0.0F);
  Require(value == 0, "its value is {}, and singa pads only with zeros", value);
  const Signal x = ImageOf(step);
  Axes axes;
  for (size_t i = 0; i < rank; ++i) {
    Require(pads[i] >= 0 && pads[rank + i] >= 0, "it crops");
    Require(i >= 2 || (pads[i] == 0 && pads[rank + i] == 0), "it pads the batch or the channels");
    if (i < 2) continue;
    axes[2 + i - rank].pad = Narrow(pads[i]);
    axes[2 + i - rank].pad_after = Narrow(pads[rank + i]);
  }
  return {AsOutput(step, PadWithZeros(step.net, x, axes))};
}

}  // namespace

void AddSlidingConverters(Converters& converters) {
  converters.insert({{"Conv", Convolution},
                     {"MaxPool", Pooling},
                     {"AveragePool", Pooling},
                     {"GlobalAveragePool", GlobalPooling},
                     {"GlobalMaxPool", GlobalPooling},
                     {"ReduceMean", Reduction},
                     {"ReduceMax", Reduction},
                     {"Pad", Pad}});
}

}  // namespace singa::onnx
