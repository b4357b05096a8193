// Holds every way in which the CPU convolves to a plain reference, over a seeded sweep of shapes.

#include <array>
#include <cmath>

#include "backend/cpu/convolution/kernel.h"
#include "backend/cpu/cpu_backend.h"
#include "layers/layer_check.h"
#include "ops/kernels/elementwise.h"
#include "singa/ops/ops.h"

namespace singa::test {
namespace {

using cpu::InstructionSet;
using cpu::Pass;
using ops::ConvolutionSpec;

constexpr std::array kPasses = {Pass::kForward, Pass::kInputGradient, Pass::kFilterGradient};

/// A convolution's operands, and the result of each pass by the definition, in double precision.
struct Reference {
  explicit Reference(const ConvolutionSpec& given) : spec(given) {
    // A gradient that is added to starts as the operand of its shape.
    results = {Values(y.size()), spec.adds_input_grad ? x : Values(x.size()),
               spec.adds_input_grad ? filter : Values(filter.size())};
    const Shape output = spec.OutputShape();
    const int64_t pixels = output[2] * output[3];
    for (int64_t plane = 0; plane < output[0] * output[1]; ++plane) {
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        AddWindow(plane / output[1], plane % output[1], pixel / output[3], pixel % output[3],
                  plane * pixels + pixel);
      }
    }
  }

  void AddWindow(int64_t image, int64_t kernel, int64_t row, int64_t column, int64_t out) {
    const auto [down, across] = spec.window;
    const int64_t channels = spec.input[1] / spec.groups;
    const int64_t height = spec.input[2];
    const int64_t width = spec.input[3];
    const int64_t first_plane =
        image * spec.input[1] + kernel / (spec.filters / spec.groups) * channels;
    const double* const xs = x.data();
    const double* const weights = filter.data();
    double* const dx = results[1].data();
    double* const dfilter = results[2].data();
    const double dy = y[out];
    double sum = spec.bias ? bias[kernel] : 0;
    for (int64_t tap = 0; tap < down.kernel * across.kernel; ++tap) {
      const int64_t i = row * down.stride - down.pad + tap / across.kernel * down.dilation;
      const int64_t j = column * across.stride - across.pad + tap % across.kernel * across.dilation;
      if (i < 0 || i >= height || j < 0 || j >= width) continue;
      for (int64_t c = 0; c < channels; ++c) {
        const int64_t in = ((first_plane + c) * height + i) * width + j;
        const int64_t w = (kernel * channels + c) * down.kernel * across.kernel + tap;
        sum += xs[in] * weights[w];
        dx[in] += dy * weights[w];
        dfilter[w] += dy * xs[in];
      }
    }
    results[0][out] = spec.relu ? std::max(sum, 0.0) : sum;
  }

  ConvolutionSpec spec;
  Values x = RandomValues(spec.input.elements(), "x");
  Values y = RandomValues(spec.OutputShape().elements(), "y");
  Values filter = RandomValues(spec.FilterShape().elements(), "filter");
  Values bias = RandomValues(spec.filters, "bias");
  std::array<Values, 3> results;
};

std::string Describe(const ConvolutionSpec& spec) {
  const auto sweep = [](const ops::Sweep& each) {
    return fmt::format("stride {} pad {} dilation {}", each.stride, each.pad, each.dilation);
  };
  return fmt::format("{} with {} in {} groups; {}; {}; layout {}", spec.input, spec.FilterShape(),
                     spec.groups, sweep(spec.window.y), sweep(spec.window.x),
                     static_cast<int>(spec.filter_layout));
}

/// A plan's pass, as a kernel.
class Planned final : public cpu::ConvolutionKernel {
 public:
  Planned(std::unique_ptr<ops::ConvolutionPlan> plan, Pass pass)
      : plan_(std::move(plan)), pass_(pass) {}

  size_t scratch_bytes() const override { return plan_->scratch_bytes(); }
  void Run(const Operands& operands) override {
    const auto& [first, second, bias, result, scratch] = operands;
    if (pass_ == Pass::kForward) plan_->Forward(first, second, bias, result.tensor, {scratch});
    if (pass_ == Pass::kInputGradient) plan_->BackwardInput(second, first, result, {scratch});
    if (pass_ == Pass::kFilterGradient) plan_->BackwardParams(first, second, result, {}, {scratch});
  }

 private:
  std::unique_ptr<ops::ConvolutionPlan> plan_;
  Pass pass_;
};

class ConvolutionSweep : public LayerTest {
 protected:
  /// Runs the kernel with scratch that starts as NaN, and has a guard after it that must stay.
  void ExpectPass(cpu::ConvolutionKernel& kernel, const Reference& reference, Pass pass) const {
    const ConvolutionSpec& spec = reference.spec;
    const auto tensor = [&](const Shape& shape, const Values& values, Layout layout) {
      const Tensor made = Tensor::Empty(shape, device(), DType::kFloat32, layout);
      Assign(made, values);
      return made;
    };
    const Tensor x = tensor(spec.input, reference.x, Layout::kChannelsLast);
    const Tensor y = tensor(spec.OutputShape(), reference.y, Layout::kChannelsLast);
    const Tensor filter = tensor(spec.FilterShape(), reference.filter, spec.filter_layout);
    const Tensor bias =
        spec.bias ? tensor({spec.filters}, reference.bias, Layout::kRowMajor) : Tensor();

    constexpr int64_t kGuardFloats = 1 << 14;
    const auto floats = static_cast<int64_t>(AlignUp(kernel.scratch_bytes()) / sizeof(float));
    const Tensor room = Full({floats + kGuardFloats}, NAN, device());
    const Tensor guard = room.Slice(0, floats, room.size());
    ops::Fill(guard, 1);
    const Tensor scratch = room.Carve(0, {floats * 4}, DType::kUInt8);
    const Write write = spec.adds_input_grad ? Write::kAdd : Write::kOverwrite;
    if (pass == Pass::kForward) kernel.Run({x, filter, bias, {y}, scratch});
    if (pass == Pass::kInputGradient) kernel.Run({y, filter, {}, {x, write}, scratch});
    if (pass == Pass::kFilterGradient) kernel.Run({x, y, {}, {filter, write}, scratch});
    const auto index = static_cast<size_t>(pass);
    EXPECT_TRUE(Near(Read(std::array{y, x, filter}[index]), reference.results[index]));
    EXPECT_EQ(Sum(guard).ToVector()[0], kGuardFloats) << "it has overrun its scratch";
  }

  /// The back end's own choice, and then each kernel that could do the pass.
  void ExpectEveryPath(ConvolutionSpec spec, int threads) {
    spec.bias = Draw(0, 1) == 1;
    spec.relu = Draw(0, 1) == 1;
    spec.adds_input_grad = Draw(0, 1) == 1;
    spec.input_grad = spec.param_grads = true;
    const Reference reference(spec);
    cpu::CpuBackend backend({.threads = threads, .wide_vectors = Draw(0, 3) > 0});
    const InstructionSet set = backend.loops().set();
    const cpu::ParallelLoops loops(threads,
                                   Draw(0, 1) == 0 ? set : std::min(set, InstructionSet::kAvx2));
    for (const Pass pass : kPasses) {
      const auto expect = [&](const char* path, const cpu::KernelPointer& kernel) {
        SCOPED_TRACE(fmt::format("{}, pass {}, {} threads, set {}: {}", path,
                                 static_cast<int>(pass), threads, static_cast<int>(loops.set()),
                                 Describe(spec)));
        ExpectPass(*kernel, reference, pass);
        ++runs[path];
      };
      expect("chosen", std::make_unique<Planned>(backend.PlanConvolution(spec), pass));
      expect("oneDNN", ByOneDnn(loops, spec, pass));
      if (spec.groups == 1 && spec.filter_layout == Layout::kChannelsLast)
        expect("unfolding", ByUnfolding(backend, spec, pass));
      if (!loops.wide()) continue;
      if (cpu::IsDepthwise(spec)) expect("depthwise", ByChannels(loops, spec, pass));
      if (cpu::FitsWinograd(spec)) expect("Winograd", ByWinograd(loops, spec, pass));
      if (pass == Pass::kFilterGradient && HasSmallFilters(loops, spec))
        expect("small filters", GradientOfSmallFilters(loops, spec));
    }
  }

  int64_t OneOf(const std::vector<int64_t>& choices) {
    return choices[Draw(0, std::ssize(choices) - 1)];
  }
  int AnyThreads() { return static_cast<int>(OneOf({1, 2, 3, 5, 16})); }

  ConvolutionSpec AnySpec() {
    const auto any_sweep = [&] {
      const int64_t kernel = OneOf({1, 1, 2, 3, 3, 3, 5});
      return ops::Sweep{kernel, OneOf({1, 1, 2, 3}), OneOf({0, 0, kernel / 2, kernel}),
                        OneOf({1, 1, 1, 2})};
    };
    ConvolutionSpec spec{.groups = OneOf({1, 1, 1, 1, 1, 2, 3})};
    spec.window.y = any_sweep();
    spec.window.x = Draw(0, 2) > 0 ? spec.window.y : any_sweep();
    const std::vector<int64_t> widths = {1, 2, 3, 5, 7, 8, 9, 16, 17, 24, 32};
    int64_t channels = spec.groups * OneOf(widths);
    spec.filters = spec.groups * OneOf(widths);
    if (Draw(0, 7) == 0) spec.groups = spec.filters = channels = Draw(2, 40);
    spec.input = {OneOf({1, 1, 2, 3, 5}), channels, spec.window.y.span() + Draw(0, 14),
                  spec.window.x.span() + Draw(0, 9)};
    if (Draw(0, 4) == 0) spec.filter_layout = Layout::kRowMajor;
    return spec;
  }

  std::map<std::string, int> runs;
};

INSTANTIATE_TEST_SUITE_P(On, ConvolutionSweep,
                         testing::Values(DeviceOptions{.name = "cpu", .threads = 1}),
                         testing::PrintToStringParamName());

TEST_P(ConvolutionSweep, EveryPathGivesThePlainResult) {
  for (int trial = 0; trial < 200 && !HasFailure(); ++trial) {
    const ConvolutionSpec spec = AnySpec();
    ExpectEveryPath(spec, AnyThreads());
  }
  if (cpu::BestInstructionSet() == InstructionSet::kBaseline) return;
  for (const char* path : {"oneDNN", "unfolding", "depthwise", "Winograd", "small filters"})
    EXPECT_GE(runs[path], 5) << path;
}

TEST_P(ConvolutionSweep, StridedPointwiseFiltersOnFewChannelsAreRight) {
  for (const int64_t channels : {1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17}) {
    for (const int64_t filters : {4, 24, 32}) {
      const int64_t stride = Draw(2, 3);
      const ops::Sweep sweep{1, stride, 0, Draw(1, 2)};
      const ConvolutionSpec spec{.input = {OneOf({1, 4}), channels, 12 * stride, 8 * stride},
                                 .filters = filters,
                                 .window = {sweep, sweep}};
      ExpectEveryPath(spec, AnyThreads());
    }
  }
}

// Only images this large are worth several threads each.
TEST_P(ConvolutionSweep, ThreadsShareTheRowsOfFewImages) {
  for (int trial = 0; trial < 16 && !HasFailure(); ++trial) {
    const int64_t kernel = OneOf({1, 3, 3, 7});
    const ops::Sweep down{kernel, Draw(1, 3), Draw(0, kernel - 1), Draw(1, 2)};
    const int64_t channels = OneOf({3, 16});
    const ConvolutionSpec spec{
        .input = {Draw(1, 3), channels, down.span() + 20 * down.stride + Draw(0, 3),
                  2400 / (channels * kernel)},
        .filters = OneOf({16, 20}),
        .window = {down, {1}}};
    ExpectEveryPath(spec, static_cast<int>(OneOf({2, 4, 7})));
  }
}

}  // namespace
}  // namespace singa::test
