#include "ops/kernels/sliding.h"

#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

Shape SlideOver(const Shape& input, int64_t channels, const Window& window, bool round_up) {
  const auto& [y, x] = window;
  Require(y.span() <= input[2] + 2 * y.pad && x.span() <= input[3] + 2 * x.pad,
          "the window covers {}x{}, but the input {} is only {}x{} with its padding; use a smaller "
          "kernel or more padding",
          y.span(), x.span(), input, input[2] + 2 * y.pad, input[3] + 2 * x.pad);
  return {input[0], channels, y.Count(input[2], round_up), x.Count(input[3], round_up)};
}

void RequireImages(const Shape& input) {
  Require(input.rank() == 4,
          "the input {} is not [batch, channels, height, width]; a kReshape layer can make it so",
          input);
}

}  // namespace

Shape ConvolutionSpec::OutputShape() const {
  RequireImages(input);
  Require(input[1] % groups == 0 && filters % groups == 0,
          "{} groups must divide both the {} channels of the input {} and the {} filters", groups,
          input[1], input, filters);
  return SlideOver(input, filters, window, false);
}

Shape PoolingSpec::OutputShape() const {
  RequireImages(input);
  Require(window.y.pad < window.y.kernel && window.x.pad < window.x.kernel,
          "the padding {}x{} must be smaller than the kernel {}x{}, or a window would hold only "
          "padding",
          window.y.pad, window.x.pad, window.y.kernel, window.x.kernel);
  return SlideOver(input, input[1], window, round_up);
}

std::unique_ptr<ConvolutionPlan> ConvolutionPlan::Make(Device& device,
                                                       const ConvolutionSpec& spec) {
  return Counted(device.backend().PlanConvolution(spec));
}

std::unique_ptr<PoolingPlan> PoolingPlan::Make(Device& device, const PoolingSpec& spec) {
  return Counted(device.backend().PlanPooling(spec));
}

}  // namespace singa::ops
