// The CPU's own products and convolutions, called directly, whichever a back end would choose here.

#include <algorithm>
#include <cmath>

#include "backend/cpu/convolution/kernel.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/gemm/bf16.h"
#include "backend/cpu/gemm/few_rows.h"
#include "backend/cpu/onednn.h"
#include "layers/layer_check.h"
#include "singa/ops/ops.h"

namespace singa::test {
namespace {

using cpu::InstructionSet;
using cpu::Pass;
using ops::ConvolutionSpec;

class CpuKernelsTest : public LayerTest {
 protected:
  void SetUp() override {
    LayerTest::SetUp();
    if (!loops().wide()) GTEST_SKIP() << "this CPU has no AVX2";
  }

  cpu::CpuBackend& backend() const { return dynamic_cast<cpu::CpuBackend&>(device()->backend()); }
  const cpu::ParallelLoops& loops() const { return backend().loops(); }

  /// One for each instruction set that both this CPU and the kernels have.
  std::vector<cpu::ParallelLoops> AllLoops() const {
    std::vector<cpu::ParallelLoops> all_loops = {loops()};
    if (loops().set() == InstructionSet::kAvx512)
      all_loops.emplace_back(loops().threads(), InstructionSet::kAvx2);
    return all_loops;
  }

  /// Small whole numbers, whose sums are exact in any order.
  std::vector<float> Integers(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(Draw(-4, 4));
    return values;
  }

  /// `style` picks the factors' orders, packing and the epilogue.
  void ExpectProduct(const cpu::ProductSize& size, int64_t style) {
    const auto [m, n, k] = size;
    const auto has = [&](int bit) { return (style >> bit & 1) != 0; };
    const std::vector<float> left = Integers((m + 3) * (k + 3));
    const std::vector<float> right = Integers((k + 3) * (n + 3));
    const std::vector<float> bias = Integers(n);
    const cpu::Strided a{left.data(), has(0) ? 1 : k + 3, has(0) ? m + 3 : 1};
    const cpu::Strided b{right.data(), has(1) ? 1 : n + 3, has(1) ? k + 3 : 1};
    std::vector<float> actual = Integers((m + 1) * (n + 5));  // With a margin that must stay.
    std::vector<float> expected = actual;
    const cpu::Product c{actual.data(), n + 5, has(2), has(3) ? bias.data() : nullptr, has(4)};
    for (int64_t at = 0; at < m * n; ++at) {
      float& sum = expected[at / n * c.row + at % n];
      sum = (c.adds ? sum : 0) + (has(3) ? bias[at % n] : 0);
      const float* const row = a.From(at / n, 0).data;
      const float* const column = b.From(0, at % n).data;
      for (int64_t p = 0; p < k; ++p) sum += row[p * a.column] * column[p * b.row];
      if (c.relu) sum = std::max(sum, 0.0F);
    }
    std::vector<float> room(k * cpu::RoundUp(n, cpu::kPanel));
    std::vector<uint16_t> bits(right.size());
    std::ranges::transform(right, bits.begin(), ToBFloat16);
    const cpu::StridedHalves halves{bits.data(), b.row, b.column};
    const std::vector<float> before = actual;
    const auto expect = [&](const char* kernel, InstructionSet set) {
      EXPECT_EQ(actual, expected) << size.m << " x " << size.n << " x " << size.k << " in style "
                                  << style << " by " << kernel << " with set "
                                  << static_cast<int>(set);
      std::ranges::copy(before, actual.begin());
    };
    for (const cpu::ParallelLoops& each : AllLoops()) {
      if (has(5)) {
        Multiply(each.set(), size, a, Pack(b, k, n, room.data()), c);
      } else {
        ASSERT_TRUE(Multiply(each.set(), size, a, b, c));
      }
      expect("tiles", each.set());
      if (a.column != 1 || m > cpu::kFewRows + 1) continue;
      has(5) ? MultiplyFewRows(each.set(), size, a, halves, c)
             : MultiplyFewRows(each.set(), size, a, b, c);
      expect("rows", each.set());
    }
    if (!cpu::HasFastBFloat16()) return;
    cpu::PackingBuffers& buffers = *cpu::OwnPackingBuffers();
    has(5) ? MultiplyInBFloat16(size, a, halves, c, buffers)
           : MultiplyInBFloat16(size, a, b, c, buffers);
    expect("pairs", InstructionSet::kAvx512);
  }

  Tensor Images(const Shape& shape, const std::string& name,
                Layout layout = Layout::kChannelsLast) const {
    const Tensor images = Tensor::Empty(shape, device(), DType::kFloat32, layout);
    Assign(images, RandomValues(shape.elements(), name));
    return images;
  }

  /// The result of a pass, on operands that depend only on their shapes. The scratch starts as NaN.
  Values Run(cpu::ConvolutionKernel& kernel, const ConvolutionSpec& spec, Pass pass) const {
    const Tensor x = Images(spec.input, "x");
    const Tensor y = Images(spec.OutputShape(), "y");
    const Tensor filter = Images(spec.FilterShape(), "filter", spec.filter_layout);
    const Tensor bias = spec.bias ? Images({spec.filters}, "bias", Layout::kRowMajor) : Tensor();
    const auto bytes = static_cast<int64_t>(kernel.scratch_bytes());
    const Tensor scratch = Full({bytes / 4 + 1}, NAN, device()).Carve(0, {bytes}, DType::kUInt8);
    const Write write = spec.adds_input_grad ? Write::kAdd : Write::kOverwrite;
    if (pass == Pass::kForward) kernel.Run({x, filter, bias, {y}, scratch});
    if (pass == Pass::kInputGradient) kernel.Run({y, filter, {}, {x, write}, scratch});
    if (pass == Pass::kFilterGradient) kernel.Run({x, y, {}, {filter, write}, scratch});
    if (pass == Pass::kForward) return Read(y);
    return Read(pass == Pass::kInputGradient ? x : filter);
  }

  template <typename Method>
  void ExpectOneDnnsResult(const ConvolutionSpec& spec, Pass pass, const Method& method) const {
    const Values expected = Run(*ByOneDnn(loops(), spec, pass), spec, pass);
    for (const cpu::ParallelLoops& each : AllLoops()) {
      EXPECT_TRUE(Near(Run(*method(each, spec, pass), spec, pass), expected))
          << "pass " << static_cast<int>(pass) << " on " << testing::PrintToString(spec.input)
          << " with " << testing::PrintToString(spec.FilterShape()) << " and set "
          << static_cast<int>(each.set());
    }
  }

  template <typename Method>
  void ExpectOneDnnsResults(const ConvolutionSpec& spec, const Method& method) const {
    for (const Pass pass : {Pass::kForward, Pass::kInputGradient, Pass::kFilterGradient})
      ExpectOneDnnsResult(spec, pass, method);
  }

  /// Draws what every method must be able to do.
  ConvolutionSpec Varied(ConvolutionSpec spec) {
    spec.bias = Draw(0, 1) == 1;
    spec.relu = Draw(0, 1) == 1;
    spec.adds_input_grad = Draw(0, 1) == 1;
    return spec;
  }
  ops::Sweep AnySweep() { return {Draw(1, 3), Draw(1, 3), Draw(0, 2), Draw(1, 2)}; }
};

INSTANTIATE_TEST_SUITE_P(On, CpuKernelsTest,
                         testing::Values(DeviceOptions{.name = "cpu", .threads = 1},
                                         DeviceOptions{.name = "cpu", .threads = 3}),
                         testing::PrintToStringParamName());

TEST_P(CpuKernelsTest, ProductsOfEverySmallSizeAreExact) {
  for (int64_t m = 1; m <= 37; ++m) {
    for (int64_t n = 1; n <= 33; ++n) ExpectProduct({m, n, Draw(1, 19)}, Draw(0, 63));
    for (int64_t n = 47; n <= 129; n += Draw(1, 16))
      ExpectProduct({m, n, Draw(1, 19)}, Draw(0, 63));
  }
}

TEST_P(CpuKernelsTest, ProductsOfSeveralBlocksAreExact) {
  for (int64_t style = 0; style < 64; ++style) {
    ExpectProduct({Draw(46, 53), Draw(7, 18), Draw(257, 530)}, style);
    ExpectProduct({style % 3 == 0 ? 25 : 2, Draw(257, 550), style % 3 == 1 ? 260 : 9}, style);
  }
  ExpectProduct({3, 1100, 5}, 8);
}

TEST_P(CpuKernelsTest, ProductsOfFewRowsAndALargeFactorAreExact) {
  for (int64_t style = 0; style < 32; ++style) {
    for (const int64_t most : {8, 33, 90})
      ExpectProduct({Draw(most / 2, most), Draw(96, 150), Draw(192, 530)}, style);
  }
}

TEST_P(CpuKernelsTest, ARowsProductHasTheSameBitsInAnyBatch) {
  constexpr int64_t kRows = 300, kOutputs = 100, kTerms = 600;
  const auto random = [](int64_t count, const char* name) {
    const Values values = RandomValues(count, name);
    return std::vector<float>(values.begin(), values.end());
  };
  const std::vector<float> a = random(kRows * kTerms, "a");
  const std::vector<float> b = random(kOutputs * kTerms, "b");
  for (const cpu::ParallelLoops& each : AllLoops()) {
    const auto first_row = [&](int64_t rows) {
      std::vector<float> c(rows * kOutputs);
      EXPECT_TRUE(Multiply(each.set(), {rows, kOutputs, kTerms}, {a.data(), kTerms, 1},
                           cpu::Strided{b.data(), 1, kTerms}, {c.data(), kOutputs}));
      c.resize(kOutputs);
      return c;
    };
    for (const int64_t rows : {2, 17, 64}) EXPECT_EQ(first_row(rows), first_row(kRows)) << rows;
  }
}

TEST_P(CpuKernelsTest, ThreadsShareAProductOfAnyShapeWithoutGaps) {
  const auto plain = Device::Open({.name = "cpu", .threads = 1, .wide_vectors = false});
  for (const auto [m, n, k] :
       {cpu::ProductSize{2, 700, 300}, {700, 3, 300}, {90, 100, 200}, {2, 9, 30000}}) {
    const std::vector<float> a = Integers(m * k);
    const std::vector<float> b = Integers(k * n);
    const auto product = [&](const std::shared_ptr<Device>& on, bool packed) {
      const Tensor right = Tensor::FromValues({k, n}, b, on);
      const Tensor c = Full({m, n}, 1, on);
      ops::MatMul(
          Tensor::FromValues({m, k}, a, on),
          packed ? ops::Factor(right, Full({ops::Factor::RoomFor({k, n})}, NAN, on)) : right,
          {c, Write::kAdd});
      return c.ToVector();
    };
    for (const bool packed : {false, true})
      EXPECT_EQ(product(device(), packed), product(plain, false));
  }
}

TEST_P(CpuKernelsTest, WinogradGivesTheDirectResults) {
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t taps = trial % 3 == 0 ? 5 : 3;
    const ConvolutionSpec spec =
        Varied({.input = {Draw(1, 3), Draw(8, 35), Draw(taps, 13), Draw(taps, 13)},
                .filters = Draw(8, 35),
                .window = {{taps, 1, Draw(0, taps)}, {taps, 1, Draw(0, taps)}},
                .filter_layout = trial % 4 == 0 ? Layout::kRowMajor : Layout::kChannelsLast});
    ASSERT_TRUE(cpu::FitsWinograd(spec));
    ExpectOneDnnsResults(spec, cpu::ByWinograd);
  }
}

TEST_P(CpuKernelsTest, WinogradTakesManyBlocksAndManyChannels) {
  for (const ConvolutionSpec& spec :
       {ConvolutionSpec{.input = {5, 16, 30, 33}, .filters = 24, .window = {{3, 1, 1}, {3, 1, 1}}},
        ConvolutionSpec{.input = {2, 270, 5, 6}, .filters = 260, .window = {{3}, {3}}}}) {
    ExpectOneDnnsResults(spec, cpu::ByWinograd);
  }
}

/// The three passes in double precision, for a stride of 1 and no padding.
std::array<Values, 3> ExactPasses(const ConvolutionSpec& spec) {
  const Shape output = spec.OutputShape();
  const Shape shape = spec.FilterShape();
  const Values x = RandomValues(spec.input.elements(), "x");
  const Values dy = RandomValues(output.elements(), "y");
  const Values filter = RandomValues(shape.elements(), "filter");
  std::array<Values, 3> results = {Values(dy.size()), Values(x.size()), Values(filter.size())};
  const int64_t side = output[3];
  const int64_t taps = shape[3];
  const int64_t width = spec.input[3];
  for (int64_t w = 0; w < std::ssize(filter); ++w) {
    const int64_t plane = w / (taps * taps);
    const int64_t first_in = (plane % shape[1] * width + w / taps % taps) * width + w % taps;
    for (int64_t pixel = 0; pixel < side * side; ++pixel) {
      const int64_t in = first_in + pixel / side * width + pixel % side;
      const int64_t out = plane / shape[1] * side * side + pixel;
      results[0][out] += x[in] * filter[w];
      results[1][in] += dy[out] * filter[w];
      results[2][w] += x[in] * dy[out];
    }
  }
  return results;
}

// docs/performance.md has the figures, which --gtest_output=json gives.
TEST_P(CpuKernelsTest, WinogradsErrorIsAFewTimesTheDirectOne) {
  const auto error = [](const Values& actual, const Values& exact) {
    double squares = 0;
    double scale = 0;
    for (size_t i = 0; i < exact.size(); ++i) {
      squares += std::pow(actual[i] - exact[i], 2);
      scale += std::pow(exact[i], 2);
    }
    return std::sqrt(squares / scale);
  };
  for (const int64_t taps : {3, 5}) {
    const ConvolutionSpec spec{
        .input = {1, 64, 11 + taps, 11 + taps}, .filters = 16, .window = {{taps}, {taps}}};
    const std::array<Values, 3> exact = ExactPasses(spec);
    for (int i = 0; i < 3; ++i) {
      const auto pass = static_cast<Pass>(i);
      const double fast = error(Run(*ByWinograd(loops(), spec, pass), spec, pass), exact[i]);
      const double direct = error(Run(*ByOneDnn(loops(), spec, pass), spec, pass), exact[i]);
      RecordProperty(fmt::format("taps{}_pass{}", taps, i),
                     fmt::format("{:.1e} for {:.1e}", fast, direct));
      EXPECT_LT(fast, 2e-6);
    }
  }
}

TEST_P(CpuKernelsTest, WinogradCanBeTurnedOff) {
  const auto gradients = [&](bool winograd) {
    DeviceOptions options = GetParam();
    options.winograd = winograd;
    const auto net = Build(Source("x", {8, 32, 16, 16}) + R"(
        layer { type: kConvolution convolution_conf { num_filters: 32 pad: 1 } }
        layer { user_type: "Dot" })",
                           {.device = Device::Open(options)});
    Propagate(*net);
    return GradientsOf(*net);
  };
  EXPECT_TRUE(Near(gradients(true), gradients(false)));
  EXPECT_NE(gradients(true), gradients(false));
}

TEST_P(CpuKernelsTest, UnfoldingGivesTheDirectResults) {
  std::vector<ConvolutionSpec> specs = {
      {.input = {3, 5, 4, 6}, .filters = 7},
      {.input = {7, 130, 14, 14}, .filters = 3, .window = {{3, 1, 1}, {3, 1, 1}}}};  // Three bands.
  for (int trial = 0; trial < 30; ++trial) {
    specs.push_back({.input = {Draw(1, 3), Draw(1, 20), Draw(5, 9), Draw(5, 9)},
                     .filters = Draw(1, 20),
                     .window = {AnySweep(), AnySweep()}});
  }
  for (ConvolutionSpec& spec : specs) {
    spec = Varied(spec);
    ExpectOneDnnsResults(spec, [&](const cpu::ParallelLoops&, const ConvolutionSpec&, Pass pass) {
      return ByUnfolding(backend(), spec, pass);
    });
  }
}

TEST_P(CpuKernelsTest, ALargeImageIsNotUnfolded) {
  const ConvolutionSpec spec{
      .input = {1, 16, 256, 256}, .filters = 128, .window = {{7, 1, 3}, {7, 1, 3}}};
  EXPECT_LT(backend().PlanConvolution(spec)->scratch_bytes(),
            spec.input.elements() * sizeof(float));
}

TEST_P(CpuKernelsTest, DepthwiseGivesTheDirectResults) {
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t channels = Draw(2, 70);
    const ConvolutionSpec spec = Varied({.input = {Draw(1, 4), channels, Draw(5, 16), Draw(5, 16)},
                                         .filters = channels,
                                         .groups = channels,
                                         .window = {AnySweep(), AnySweep()}});
    ExpectOneDnnsResults(spec, cpu::ByChannels);
  }
  for (const int64_t taps : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      const ops::Sweep sweep{taps, stride, Draw(0, taps / 2)};
      ExpectOneDnnsResults(Varied({.input = {2, 27, Draw(7, 9), Draw(15, 33)},
                                   .filters = 27,
                                   .groups = 27,
                                   .window = {sweep, sweep}}),
                           cpu::ByChannels);
    }
  }
}

TEST_P(CpuKernelsTest, SmallFiltersGetTheDirectGradient) {
  for (int trial = 0; trial < 20; ++trial) {
    const ConvolutionSpec spec =
        Varied({.input = {Draw(3, 5), Draw(1, 5), Draw(5, 16), Draw(5, 16)},
                .filters = Draw(1, 4) * cpu::kPanel,
                .window = {AnySweep(), {Draw(1, 5), Draw(1, 3), Draw(0, 2)}}});
    ASSERT_TRUE(HasSmallFilters(loops(), spec));
    ExpectOneDnnsResult(spec, Pass::kFilterGradient,
                        [&](const cpu::ParallelLoops& each, const ConvolutionSpec&, Pass) {
                          return GradientOfSmallFilters(each, spec);
                        });
  }
}

TEST_P(CpuKernelsTest, WinogradKeepsANanThroughItsRelu) {
  const ConvolutionSpec spec{
      .input = {1, 16, 6, 6}, .filters = 16, .window = {{3}, {3}}, .relu = true};
  const auto kernel = ByWinograd(loops(), spec, Pass::kForward);
  const Tensor x = Images(spec.input, "x");
  const Tensor y = Images(spec.OutputShape(), "y");
  *x.data() = NAN;
  const auto bytes = static_cast<int64_t>(kernel->scratch_bytes());
  kernel->Run({x,
               Images(spec.FilterShape(), "filter"),
               {},
               {y},
               Tensor::Empty({bytes}, device(), DType::kUInt8)});
  EXPECT_TRUE(std::isnan(*y.data()));
}

}  // namespace
}  // namespace singa::test
