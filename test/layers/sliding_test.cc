#include <algorithm>
#include <cmath>

#include "layers/layer_check.h"

namespace singa::test {
namespace {

using ConvolutionTest = LayerTest;
using PoolingTest = LayerTest;
SINGA_ON_EVERY_DEVICE(ConvolutionTest);
SINGA_ON_EVERY_DEVICE(PoolingTest);

struct Axis {
  int64_t kernel = 3, stride = 1, pad = 0, dilation = 1;
};

struct Images {
  int64_t count, channels, height, width;

  explicit Images(const Shape& shape)
      : count(shape[0]),
        channels(shape.rank() == 4 ? shape[1] : 1),
        height(shape[shape.rank() - 2]),
        width(shape[shape.rank() - 1]) {}
};

std::string WindowText(Axis y, Axis x) {
  return fmt::format("kernel_y: {} kernel_x: {} stride_y: {} stride_x: {} pad_y: {} pad_x: {}",
                     y.kernel, x.kernel, y.stride, x.stride, y.pad, x.pad);
}

/// Slides the window along until it no longer fits, or with `partial` until it has reached the end.
int64_t CountWindows(int64_t size, Axis axis, bool partial = false) {
  const int64_t span = (axis.kernel - 1) * axis.dilation + 1;
  int64_t count = 0;
  int64_t start = -axis.pad;
  for (; start + span <= size + axis.pad; start += axis.stride) ++count;
  const bool cells_left = start - axis.stride + span < size + axis.pad;
  return partial && cells_left && start < size ? count + 1 : count;
}

struct Convolution {
  int64_t filters = 4, groups = 1;
  Axis y, x;
  bool bias = true;

  Array operator()(const Arguments& args) const {
    const Images in(args[0].shape);
    const int64_t rows = CountWindows(in.height, y);
    const int64_t columns = CountWindows(in.width, x);
    const int64_t depth = in.channels / groups;
    const double* const image = args[0].values.data();
    Array out{{in.count, filters, rows, columns}};
    for (int64_t i = 0; i < std::ssize(out.values); ++i) {
      const int64_t f = i / (rows * columns) % filters;
      const int64_t first_plane =
          i / (rows * columns * filters) * in.channels + f / (filters / groups) * depth;
      const double* weight = &args[1].values[f * depth * y.kernel * x.kernel];
      double sum = bias ? args[2].values[f] : 0;
      for (int64_t plane = first_plane; plane < first_plane + depth; ++plane) {
        for (int64_t k = 0; k < y.kernel * x.kernel; ++k, ++weight) {
          const int64_t h = i / columns % rows * y.stride - y.pad + k / x.kernel * y.dilation;
          const int64_t w = i % columns * x.stride - x.pad + k % x.kernel * x.dilation;
          if (h < 0 || h >= in.height || w < 0 || w >= in.width) continue;
          sum += *weight * image[(plane * in.height + h) * in.width + w];
        }
      }
      out.values[i] = sum;
    }
    return out;
  }

  LayerCase On(const Shape& input) const {
    return {fmt::format("type: kConvolution convolution_conf {{ num_filters: {} groups: {} {} "
                        "dilation_y: {} dilation_x: {} bias_term: {} }}",
                        filters, groups, WindowText(y, x), y.dilation, x.dilation, bias),
            {input},
            *this};
  }
};

struct Pooling {
  bool max = true, count_padding = true;
  Axis y, x;
  bool ceil = false;

  double Pool(const double* plane, const Images& in, int64_t top, int64_t left) const {
    double best = -HUGE_VAL;
    double sum = 0;
    double cells = 0;
    for (int64_t h = top; h < top + y.kernel && h < in.height + y.pad; ++h) {
      for (int64_t w = left; w < left + x.kernel && w < in.width + x.pad; ++w) {
        const bool inside = h >= 0 && h < in.height && w >= 0 && w < in.width;
        if (inside || count_padding) ++cells;
        if (!inside) continue;
        best = std::max(best, plane[h * in.width + w]);
        sum += plane[h * in.width + w];
      }
    }
    return max ? best : sum / cells;
  }

  Array operator()(const Arguments& args) const {
    const Images in(args[0].shape);
    const int64_t rows = CountWindows(in.height, y, ceil);
    const int64_t columns = CountWindows(in.width, x, ceil);
    Array out{{in.count, in.channels, rows, columns}};
    for (int64_t i = 0; i < std::ssize(out.values); ++i) {
      out.values[i] = Pool(&args[0].values[i / (rows * columns) * in.height * in.width], in,
                           i / columns % rows * y.stride - y.pad, i % columns * x.stride - x.pad);
    }
    return out;
  }

  LayerCase On(const Shape& input) const {
    return {fmt::format("type: kPooling pooling_conf {{ pool: {} count_padding: {} {} "
                        "ceil_mode: {} }}",
                        max ? "MAX" : "AVG", count_padding, WindowText(y, x), ceil),
            {input},
            *this};
  }
};

TEST_P(ConvolutionTest, RandomShapes) {
  const auto axis = [&] { return Axis{Draw(1, 3), Draw(1, 3), Draw(0, 2), Draw(1, 2)}; };
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t groups = trial % 2 == 0 ? 1 : Draw(2, 3);
    const Convolution layer{groups * Draw(1, 9), groups, axis(), axis(), trial % 3 != 0};
    ExpectCorrect(layer.On({Draw(1, 3), groups * Draw(1, 5), Draw(5, 8), Draw(5, 8)}));
  }
}

TEST_P(ConvolutionTest, ChannelCountsThatFillVectors) {
  ExpectCorrect(Convolution{.filters = 16, .y = {3, 1, 1}, .x = {3, 1, 1}}.On({2, 16, 5, 4}));
  ExpectCorrect(Convolution{.filters = 16, .groups = 2}.On({2, 16, 5, 4}));
  ExpectCorrect(Convolution{.filters = 43, .y = {1, 2}, .x = {1, 2}}.On({2, 8, 5, 6}));
  ExpectCorrect(Convolution{.filters = 8, .y = {1}, .x = {1}}.On({2, 43, 3, 3}));
}

// These take the CPU's own kernel for the filters' gradient, unless wide vectors are off.
TEST_P(ConvolutionTest, RandomShapesWithFiltersInSixteens) {
  for (int trial = 0; trial < 8; ++trial) {
    const Axis y{Draw(1, 3), Draw(1, 3), Draw(0, 2), Draw(1, 2)};
    const Axis x{Draw(1, 4), Draw(1, 3), Draw(0, 2)};
    const Convolution layer{16 * Draw(1, 2), 1, y, x, trial % 2 == 0};
    ExpectCorrect(layer.On({Draw(3, 4), Draw(1, 5), Draw(5, 7), Draw(5, 7)}));
  }
  // Several bands of pixels, on several threads.
  ExpectCorrect(Convolution{.filters = 16, .y = {3, 1, 1}, .x = {3, 1, 1}}.On({4, 2, 13, 17}));
}

TEST_P(ConvolutionTest, Depthwise) {
  for (const int64_t channels : {5, 8, 43}) {
    ExpectCorrect(Convolution{channels, channels, {3, 2, 1}, {3, 2, 1}}.On({2, channels, 6, 5}));
  }
  ExpectCorrect(Convolution{.filters = 16, .groups = 8}.On({2, 8, 5, 5}));
}

TEST_P(ConvolutionTest, ThreeAxesAreOneChannel) { ExpectCorrect(Convolution{}.On({2, 6, 5})); }

TEST_P(ConvolutionTest, LargeEnoughForThreads) {
  ExpectCorrect(Convolution{.filters = 8, .y = {3, 1, 1}, .x = {2}}.On({5, 2, 30, 30}));
}

TEST_P(ConvolutionTest, SettingsForBothAxesWin) {
  LayerCase layer = Convolution{2, 1, {2, 2, 1, 3}, {2, 2, 1, 3}}.On({2, 3, 7, 6});
  layer.conf = R"(type: kConvolution convolution_conf {
      num_filters: 2 kernel: 2 kernel_x: 5 stride: 2 pad: 1 dilation: 3 })";
  ExpectCorrect(layer);
}

TEST_P(ConvolutionTest, MisfitsAreNamed) {
  const auto build = [&](const Convolution& layer, const Shape& input) {
    Build(Source("x", input) + "layer { name: 'c' " + layer.On(input).conf + "}");
  };
  EXPECT_TRUE(Refuses([&] { build({}, {1, 1, 2, 9}); }, "layer \"c\": the window covers 3x3"));
  EXPECT_TRUE(Refuses([&] { build({.groups = 2}, {1, 3, 5, 5}); }, "2 groups must divide"));
  EXPECT_TRUE(Refuses([&] { build({}, {4, 9}); }, "the input [4, 9] is not"));
}

TEST_P(PoolingTest, RandomShapes) {
  const auto axis = [&] {
    const int64_t kernel = Draw(1, 4);
    return Axis{kernel, Draw(1, 3), Draw(0, kernel - 1)};
  };
  for (const int64_t channels : {1, 5, 8, 43}) {
    for (int trial = 0; trial < 12; ++trial) {
      const Pooling layer{trial % 3 == 0, trial % 3 != 2, axis(), axis(), trial % 2 == 1};
      ExpectCorrect(layer.On({Draw(1, 2), channels, Draw(4, 7), Draw(4, 7)}));
    }
  }
}

TEST_P(PoolingTest, GlobalWindowsOnEitherSideOf256Cells) {
  for (const bool max : {true, false}) {
    for (const int64_t height : {16, 23}) {
      LayerCase layer = Pooling{.max = max, .y = {height}, .x = {16}}.On({2, 9, height, 16});
      layer.conf = fmt::format("type: kPooling pooling_conf {{ pool: {} global: true }}",
                               max ? "MAX" : "AVG");
      ExpectCorrect(layer);
    }
  }
}

TEST_P(PoolingTest, ThreeAxesAreOneChannel) { ExpectCorrect(Pooling{}.On({2, 6, 5})); }

TEST_P(PoolingTest, LargeEnoughForThreads) {
  for (const bool max : {true, false}) {
    ExpectCorrect(Pooling{max, true, {3, 2, 1}, {3, 2, 1}}.On({4, 43, 14, 14}));
  }
}

TEST_P(PoolingTest, RoundedUpAveragesMatchPyTorch) {
  const Array x = Fixture("pooling.x");
  for (const bool count_padding : {true, false}) {
    const Pooling layer{false, count_padding, {3, 2, 1}, {3, 2, 1}, true};
    const auto net = Build(Source("x", x.shape) + "layer {" + layer.On(x.shape).conf +
                           "} layer { name: 'dot' user_type: 'Dot' }");
    Assign(ParamOf(*net, "x.value").data(), x.values);
    net->Forward(false);
    EXPECT_TRUE(
        Near(SeenBy(*net, "dot").values, Fixture(fmt::format("pooling.{}", count_padding)).values));
  }
}

TEST_P(PoolingTest, TheFirstOfTiedMaximaGetsTheGradient) {
  const auto net = Build(Source("x", {1, 1, 2, 2}) + R"(
      layer { type: kPooling pooling_conf { kernel: 2 } } layer { name: "dot" user_type: "Dot" })");
  Assign(ParamOf(*net, "x.value").data(), {-3, -1, -1, -1});
  Propagate(*net);
  EXPECT_EQ(GradientsOf(*net).at("x.value"), (Values{0, DotWeights("dot", 1)[0], 0, 0}));
}

TEST_P(PoolingTest, AWindowOfPaddingAloneIsRefused) {
  const std::string pool = "layer { type: kPooling pooling_conf { kernel: 2 pad: 2 } }";
  EXPECT_TRUE(Refuses([&] { Build(Source("x", {1, 1, 4, 4}) + pool); }, "must be smaller"));
}

}  // namespace
}  // namespace singa::test
