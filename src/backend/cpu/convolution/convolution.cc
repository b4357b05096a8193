// Chooses a kernel for each pass of a convolution, by its shape and never by timing.

#include <algorithm>

#include "backend/cpu/convolution/kernel.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/vector.h"

namespace singa::cpu {
namespace {

class CpuConvolution final : public ops::ConvolutionPlan {
 public:
  CpuConvolution(KernelPointer forward, KernelPointer input, KernelPointer filter,
                 std::string names)
      : forward_(std::move(forward)),
        input_(std::move(input)),
        filter_(std::move(filter)),
        names_(std::move(names)) {}

  std::string kernels() const override { return names_; }

  size_t scratch_bytes() const override {
    return std::max({forward_->scratch_bytes(), input_ ? input_->scratch_bytes() : 0,
                     filter_ ? filter_->scratch_bytes() : 0});
  }

  void Forward(const Tensor& x, const Tensor& filter, const Tensor& bias, const Tensor& y,
               const Workspace& workspace) override {
    forward_->Run({x, filter, bias, {y}, workspace.scratch});
  }

  void BackwardInput(const Tensor& filter, const Tensor& dy, const Sink& dx,
                     const Workspace& workspace) override {
    input_->Run({dy, filter, {}, dx, workspace.scratch});
  }

  void BackwardParams(const Tensor& x, const Tensor& dy, const Sink& dfilter, const Sink& dbias,
                      const Workspace& workspace) override {
    if (dfilter) filter_->Run({x, dy, {}, dfilter, workspace.scratch});
    if (dbias) ops::Copy(dy, {dbias.tensor.Reshape({dbias.tensor.size(), 1, 1}), dbias.write});
  }

 private:
  KernelPointer forward_, input_, filter_;
  std::string names_;
};

/// oneDNN has to bring large filters into its own order in each pass, which costs more than a copy
/// of their windows. Where that needs no copy, a product also saves a pass to add or to rectify.
bool UnfoldingPays(const ops::ConvolutionSpec& spec, Pass pass) {
  constexpr int64_t kLargeFilters = 1 << 16;
  constexpr int64_t kMostWindowFloats = 1 << 21;  // Of one image, which is unfolded whole.
  if (spec.groups > 1 || spec.filter_layout != Layout::kChannelsLast) return false;
  if (IsPointwise(spec) && pass != Pass::kFilterGradient) return true;
  const Shape filter = spec.FilterShape();
  const int64_t windows = spec.OutputShape().Sample().elements() / spec.filters;
  return filter.elements() >= kLargeFilters && spec.input[1] >= kLine && spec.filters >= 128 &&
         (IsPointwise(spec) || windows * filter.Sample().elements() <= kMostWindowFloats);
}

}  // namespace

std::unique_ptr<ops::ConvolutionPlan> CpuBackend::PlanConvolution(
    const ops::ConvolutionSpec& spec) {
  std::string names;
  const auto named = [&](const char* name, KernelPointer kernel) {
    (names += names.empty() ? "" : " ") += name;
    return kernel;
  };
  const auto choose = [&](Pass pass) {
    if (loops_.wide()) {
      if (IsDepthwise(spec)) return named("depthwise", ByChannels(loops_, spec, pass));
      if (winograd_ && WinogradPays(loops_, spec, pass))
        return named("winograd", ByWinograd(loops_, spec, pass));
      if (UnfoldingPays(spec, pass)) return named("gemm", ByUnfolding(*this, spec, pass));
      if (pass == Pass::kFilterGradient && HasSmallFilters(loops_, spec))
        return named("direct", GradientOfSmallFilters(loops_, spec));
    }
    return named("onednn", ByOneDnn(loops_, spec, pass));
  };
  KernelPointer forward = choose(Pass::kForward);
  KernelPointer input = spec.input_grad ? choose(Pass::kInputGradient) : nullptr;
  KernelPointer filter = spec.param_grads ? choose(Pass::kFilterGradient) : nullptr;
  return std::make_unique<CpuConvolution>(std::move(forward), std::move(input), std::move(filter),
                                          names);
}

}  // namespace singa::cpu
