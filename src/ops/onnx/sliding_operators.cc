#include <algorithm>
#include <cmath>

#include "ops/image/resize.h"
#include "ops/onnx/operators.h"

namespace singa::onnx {
namespace {

/// How a window slides along one axis of the first input.
struct Slide {
  int64_t size, kernel, stride, dilation, before, after;

  int64_t span() const { return dilation * (kernel - 1) + 1; }
  /// A last, partial window must start before the padding at the end.
  int64_t Count(bool round_up) const {
    const int64_t count =
        (size + before + after - span() + (round_up ? stride - 1 : 0)) / stride + 1;
    return round_up && (count - 1) * stride >= size + before ? count - 1 : count;
  }
  void Share(int64_t padding, bool more_before) {
    before = more_before ? padding - padding / 2 : padding / 2;
    after = padding - before;
  }
};

/// Returns the value for one axis in an attribute that may be left out.
int64_t ValueFor(const Step& s, const char* attribute, size_t axis, int64_t fallback) {
  const Ints values = s.node.Get(attribute, Ints());
  const int64_t value = axis < values.size() ? values[axis] : fallback;
  Require(value >= std::min<int64_t>(fallback, 1) && value <= INT32_MAX, "its {} cannot be {}",
          attribute, value);
  return value;
}

std::vector<Slide> SlidesOf(const Step& s, const Ints& kernel) {
  Require(std::ssize(kernel) + 2 == s.rank() && Product(kernel) > 0 && s[0].size() > 0,
          "its window {} does not fit {}", Describe(kernel), s.shape());
  const std::string padding = s.node.Text("auto_pad", "");
  std::vector<Slide> slides;
  for (size_t i = 0; i < kernel.size(); ++i) {
    Slide& slide = slides.emplace_back(Slide{
        s.shape()[2 + i], kernel[i], ValueFor(s, "strides", i, 1), ValueFor(s, "dilations", i, 1),
        ValueFor(s, "pads", i, 0), ValueFor(s, "pads", i + kernel.size(), 0)});
    const int64_t missing =
        (slide.size - 1) / slide.stride * slide.stride + slide.span() - slide.size;
    if (padding.starts_with("SAME"))
      slide.Share(std::max<int64_t>(missing, 0), padding == "SAME_LOWER");
  }
  return slides;
}

/// Sequences count as images of height 1.
std::array<Slide, 2> OnImages(const std::vector<Slide>& slides) {
  Require(slides.size() == 1 || slides.size() == 2, "singa has it in one and two dimensions");
  return {slides.size() == 2 ? slides.front() : Slide{1, 1, 1, 1, 0, 0}, slides.back()};
}
Tensor AsImages(const Tensor& x) {
  return x.shape().rank() == 3 ? Reshape(x, {x.shape()[0], x.shape()[1], 1, x.shape()[2]}) : x;
}
Tensor AsGiven(const Step& s, const Tensor& y) {
  return s.rank() == 3 ? Reshape(y, {y.shape()[0], y.shape()[1], y.shape()[3]}) : y;
}
Ints KernelOfWeight(const Step& s) { return SizesOf(s.shape(1).Sample().Sample()); }

Tensor Convolve(Step& s) {
  const auto [y, x] = OnImages(SlidesOf(s, KernelOfWeight(s)));
  ConvolutionOptions options{
      {y.stride, x.stride}, {y.before, x.before}, {y.dilation, x.dilation}, s.node.Int("group", 1)};
  Tensor images = AsImages(s[0]);
  if (y.before != y.after || x.before != x.after) {
    images = Pad(images, {0, 0, y.before, x.before}, {0, 0, y.after, x.after});
    options.padding = {0, 0};
  }
  return AsGiven(s, Convolution(images, AsImages(s[1]), s.Optional(2), options));
}

/// Its padding is cut from the result. Where that is negative, the result has only the bias.
Tensor ConvolveTransposed(Step& s) {
  std::vector<Slide> slides = SlidesOf(s, KernelOfWeight(s));
  const std::string padding = s.node.Text("auto_pad", "");
  for (size_t i = 0; i < slides.size(); ++i) {
    Slide& slide = slides[i];
    const int64_t extra = ValueFor(s, "output_padding", i, 0);
    const int64_t excess = (slide.size - 1) * slide.stride + slide.span() + extra -
                           ValueFor(s, "output_shape", i, slide.size * slide.stride);
    if (s.node.Has("output_shape") || padding.starts_with("SAME"))
      slide.Share(excess, excess > 0 && padding != "SAME_UPPER");
    slide.after -= extra;
  }
  const auto [y, x] = OnImages(slides);
  ConvolutionTransposeOptions options{{y.stride, x.stride},
                                      {y.before, x.before},
                                      {y.dilation, x.dilation},
                                      s.node.Int("group", 1),
                                      {y.before - y.after, x.before - x.after}};
  const auto fits = [](const Slide& a) {
    return a.before >= std::max<int64_t>(a.after, 0) && a.before - a.after < a.stride;
  };
  if (fits(y) && fits(x))
    return AsGiven(s, ConvolutionTranspose(AsImages(s[0]), AsImages(s[1]), s.Optional(2), options));
  options.padding = options.output_padding = {0, 0};
  Tensor result = ConvolutionTranspose(AsImages(s[0]), AsImages(s[1]), {}, options);
  for (int axis = 2; const Slide& slide : {y, x}) {
    const auto added = [&](int64_t cut) {
      return ops::WithSize({0, 0, 0, 0}, axis, std::max<int64_t>(-cut, 0));
    };
    result = Pad(result, added(slide.before), added(slide.after));
    result = Slice(result, axis, std::max<int64_t>(slide.before, 0),
                   result.shape()[axis] - std::max<int64_t>(slide.after, 0));
    ++axis;
  }
  return AsGiven(s, s.Has(2) ? result + AlongAxis(s[2], 1, 4) : result);
}

/// For any window: both kinds of pooling can take one axis at a time.
Tensor PoolAlong(const Step& s, const Tensor& x, int axis, const Slide& slide, bool average) {
  const int64_t count = slide.Count(s.node.Int("ceil_mode", 0) != 0);
  const bool counts_padding = s.node.Int("count_include_pad", 0) != 0;
  Require(slide.span() <= slide.size + slide.before + slide.after, "its window is larger than {}",
          s.shape());
  Ints places = Sequence(Product(Ints{count, slide.kernel}));
  Ints divisors(count);
  for (int64_t& place : places) {
    const int64_t window = place / slide.kernel;
    const int64_t at = window * slide.stride + place % slide.kernel * slide.dilation - slide.before;
    place = at >= 0 && at < slide.size ? at : slide.size;
    divisors[window] +=
        place < slide.size || (counts_padding && at < slide.size + slide.after) ? 1 : 0;
  }
  const Tensor padded = Pad(Reshape(x, ops::AroundAxis(x.shape(), axis)), {0, 0, 0}, {0, 1, 0},
                            average ? 0 : -INFINITY);
  const Tensor windows = Take(padded, 1, Reshape(s.Make(places), {count, slide.kernel}));
  return Reshape(average ? Sum(windows, 2) / AlongAxis(s.Make(divisors), 0, 3) : Max(windows, 2),
                 ops::WithSize(x.shape(), axis, count));
}

Tensor Pool(Step& s, bool average) {
  const std::vector<Slide> slides = SlidesOf(s, s.node.Get("kernel_shape", Ints()));
  const bool counts_padding = average && s.node.Int("count_include_pad", 0) != 0;
  // More padding at the end may be the same as rounding up.
  for (const bool round_up : {false, true}) {
    const auto fits = [&](const Slide& a) {
      const Slide even{a.size, a.kernel, a.stride, 1, a.before, a.before};
      return a.dilation == 1 && 2 * a.before <= a.kernel && a.kernel <= a.size + 2 * a.before &&
             (a.before == a.after || !counts_padding) &&
             even.Count(round_up) == a.Count(s.node.Int("ceil_mode", 0) != 0);
    };
    if (slides.size() > 2 || !std::ranges::all_of(slides, fits)) continue;
    const auto [y, x] = OnImages(slides);
    return AsGiven(s, (average ? AveragePool : MaxPool)(AsImages(s[0]), {{y.kernel, x.kernel},
                                                                         {y.stride, x.stride},
                                                                         {y.before, x.before},
                                                                         round_up,
                                                                         counts_padding}));
  }
  Tensor y = s[0];
  for (int axis = 2; const Slide& slide : slides) y = PoolAlong(s, y, axis++, slide, average);
  return y;
}

/// How one axis is resized.
struct Stretch {
  int64_t from, to;
  float scale;

  /// Returns the place in the input that a position of the output looks at.
  double Source(int64_t position, const std::string& coordinates) const {
    const auto at = static_cast<double>(position);
    if (coordinates == "asymmetric") return static_cast<float>(at) / scale;
    if (coordinates == "tf_half_pixel_for_nn") return (at + 0.5) / scale;
    if (to == 1 && coordinates != "half_pixel") return 0;
    if (coordinates == "half_pixel" || coordinates == "pytorch_half_pixel")
      return static_cast<float>(at + 0.5) / scale - 0.5;
    // Runtimes disagree about the corners if the size has been rounded.
    Require(coordinates == "align_corners" && is_exact(),
            "singa lacks the coordinates {} at that scale", coordinates);
    return at * static_cast<double>(from - 1) / static_cast<double>(to - 1);
  }
  bool is_exact() const {
    return std::fabs(static_cast<float>(from) * scale - static_cast<float>(to)) < 1e-3F;
  }
};

double NearestTo(double place, const std::string& rounding) {
  if (rounding == "floor" || rounding == "ceil")
    return rounding == "floor" ? std::floor(place) : std::ceil(place);
  return rounding == "round_prefer_ceil" ? std::floor(place + 0.5) : std::ceil(place - 0.5);
}

double WeightAt(double distance, int64_t taps, double a) {
  if (taps < 4) return 1 - distance;
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : a * (((distance - 5) * distance + 8) * distance - 4);
}

struct Interpolation {
  std::string mode, coordinates, rounding;

  /// Each position of the result is a weighted sum of one, two or four of the input.
  Tensor Along(const Step& s, const Tensor& x, int axis, const Stretch& stretch) const {
    const int64_t taps = mode == "nearest" ? 1 : (mode == "cubic" ? 4 : 2);
    const Shape around = ops::AroundAxis(x.shape(), axis);
    Ints places = Sequence(stretch.to * taps);
    Floats weights;
    for (int64_t& place : places) {
      const double source = stretch.Source(place / taps, coordinates);
      const int64_t at = taps == 1 ? std::llround(NearestTo(source, rounding))
                                   : std::llround(std::floor(source)) + 1 - taps / 2 + place % taps;
      place = std::clamp<int64_t>(at, 0, stretch.from - 1);
      const bool left_out = place != at && s.node.Int("exclude_outside", 0) != 0;
      weights.push_back(
          left_out ? 0
                   : static_cast<float>(WeightAt(std::fabs(source - static_cast<double>(at)), taps,
                                                 s.node.Real("cubic_coeff_a", -0.75F))));
    }
    const Tensor y = Take(Reshape(x, around), 1, Reshape(s.Make(places), {stretch.to, taps}));
    const Tensor shares = s.Make({stretch.to, taps, 1}, weights);
    return Reshape(taps == 1 ? y : Sum(y * (shares / Sum(shares, 1)), 2),
                   ops::WithSize(x.shape(), axis, stretch.to));
  }
};

std::vector<Stretch> StretchesOf(const Step& s) {
  const size_t input = s.opset < 11 ? 1 : 2;
  const bool sized = s.Has(3) && s[3].size() > 0;
  const Floats given =
      sized || s.Has(input) ? s.Reals(sized ? 3 : input) : s.node.Get("scales", Floats());
  const Ints axes = s.node.Get("axes", Sequence(s.rank()));
  Require(given.size() == axes.size() && s[0].size() > 0, "it has {} sizes for {}", given.size(),
          s.shape());
  std::vector<Stretch> stretches;
  for (const int64_t size : s.shape()) stretches.push_back({size, size, 1});
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& stretch = stretches[s.AxisAt(axes[i])];
    const float size = sized ? given[i] : std::floor(static_cast<float>(stretch.from) * given[i]);
    Require(size >= 1 && size <= 0x1p22F, "it would give an axis {} positions", size);
    stretch.to = static_cast<int64_t>(size);
    stretch.scale = sized ? size / static_cast<float>(stretch.from) : given[i];
  }
  return stretches;
}

Tensor Interpolate(Step& s) {
  s.Refuse("antialias");
  Require(s.node.Text("keep_aspect_ratio_policy", "stretch") == "stretch",
          "singa lacks its keep_aspect_ratio_policy");
  const std::vector<Stretch> all = StretchesOf(s);
  const bool shrinks = std::ranges::any_of(all, [](const Stretch& a) { return a.scale < 1; });
  const Interpolation how{
      s.node.Text("mode", "nearest"),
      s.node.Text("coordinate_transformation_mode", s.opset < 11 ? "asymmetric" : "half_pixel"),
      s.node.Text("nearest_mode", s.opset >= 11 ? "" : (shrinks ? "ceil" : "floor"))};
  const bool nearest =
      how.mode == "nearest" && how.coordinates == "asymmetric" && how.rounding == "floor" &&
      std::ranges::all_of(all, [](const Stretch& a) { return ops::PicksAsOnnx(a.from, a.to); });
  const bool corners = how.coordinates == "align_corners";
  const bool bilinear =
      how.mode == "linear" && (corners || how.coordinates.ends_with("half_pixel"));
  if ((nearest || bilinear) && all.size() == 4 && all[0].scale == 1 && all[1].scale == 1 &&
      std::ranges::all_of(all, &Stretch::is_exact) && std::min(all[2].to, all[3].to) > 1)
    return Resize(s[0], {all[2].to, all[3].to}, {nearest, corners});
  Tensor y = s[0];
  for (int axis = 0; axis < s.rank(); ++axis) {
    if (all[axis].scale != 1) y = how.Along(s, y, axis, all[axis]);
  }
  return y;
}

}  // namespace

Operators SlidingOperators() {
  return {{"Conv", Convolve},
          {"ConvTranspose", ConvolveTransposed},
          {"MaxPool", [](Step& s) { return Pool(s, false); }},
          {"AveragePool", [](Step& s) { return Pool(s, true); }},
          {"Resize", Interpolate},
          {"Upsample", Interpolate}};
}

}  // namespace singa::onnx
