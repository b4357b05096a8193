// Convolutions by cuDNN, which wants channels-last filters of the images' type. Filters that are
// otherwise are copied in the forward pass, and the copy is saved for the backward pass.

#include <algorithm>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/libraries/convolution_engines.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

class CudnnConvolution final : public ops::ConvolutionPlan {
 public:
  CudnnConvolution(CudaBackend& backend, ConvolutionEngines& engines,
                   const ops::ConvolutionSpec& spec)
      : backend_(backend),
        engines_(engines),
        spec_(spec),
        converts_(spec.dtype != DType::kFloat32 || spec.filter_layout != Layout::kChannelsLast),
        filter_bytes_(AlignUp(spec.FilterShape().elements() * SizeOf(spec.dtype))),
        forward_(EngineFor(ConvolutionPass::kForward, true)),
        input_(EngineFor(ConvolutionPass::kInputGradient, spec.input_grad)),
        filter_(EngineFor(ConvolutionPass::kFilterGradient, spec.param_grads)) {}

  size_t saved_bytes() const override { return converts_ ? filter_bytes_ : 0; }
  /// The filters' gradient comes after room for that gradient.
  size_t scratch_bytes() const override {
    return std::max({forward_->workspace_bytes, input_ != nullptr ? input_->workspace_bytes : 0,
                     filter_ != nullptr ? filter_bytes_ + filter_->workspace_bytes : 0});
  }

  void Forward(const Tensor& x, const Tensor& filter, const Tensor& bias, const Tensor& y,
               const Workspace& workspace) override {
    const Tensor usable = converts_ ? FilterIn(workspace.saved) : filter;
    ops::Copy(filter, {usable});
    Run(forward_, x, usable, y, workspace.scratch.address());
    backend_.ApplyEpilogue(y, bias, spec_.relu);
  }

  void BackwardInput(const Tensor& filter, const Tensor& dy, const Sink& dx,
                     const Workspace& workspace) override {
    Require(dx.adds() == spec_.adds_input_grad, "the convolution was planned for another sink");
    Run(input_, dx.tensor, converts_ ? FilterIn(workspace.saved) : filter, dy,
        workspace.scratch.address());
  }

  void BackwardParams(const Tensor& x, const Tensor& dy, const Sink& dfilter, const Sink& dbias,
                      const Workspace& workspace) override {
    if (dfilter) {
      const bool staged = converts_ || dfilter.adds();
      const Tensor result = staged ? FilterIn(workspace.scratch) : dfilter.tensor;
      Run(filter_, x, result, dy, workspace.scratch.device_data<uint8_t>() + filter_bytes_);
      ops::Copy(result, dfilter);
    }
    if (dbias) ops::Copy(dy, {AlongChannels(dbias.tensor, 4), dbias.write});
  }

 private:
  using Engine = ConvolutionEngines::Engine;

  const Engine* EngineFor(ConvolutionPass pass, bool wanted) const {
    return wanted ? &engines_.For({pass, spec_}) : nullptr;
  }

  Tensor FilterIn(const Tensor& memory) const {
    return memory.Carve(0, spec_.FilterShape(), spec_.dtype, Layout::kChannelsLast);
  }

  void Run(const Engine* engine, const Tensor& x, const Tensor& filter, const Tensor& y,
           void* workspace) const {
    const auto address = [&](const Tensor& tensor) {
      const auto bits = reinterpret_cast<uintptr_t>(tensor.address());
      Require(tensor.dtype() == spec_.dtype && bits % ConvolutionProblem::kAlignment == 0,
              "the convolution was planned for tensors of another type or alignment");
      return tensor.address();
    };
    Require(engine != nullptr, "the convolution was planned without that gradient");
    engines_.Run(*engine, {address(x), address(filter), address(y)}, workspace);
  }

  CudaBackend& backend_;
  ConvolutionEngines& engines_;
  ops::ConvolutionSpec spec_;
  bool converts_;
  size_t filter_bytes_;
  const Engine *forward_, *input_, *filter_;
};

}  // namespace

std::unique_ptr<ops::ConvolutionPlan> CudaBackend::PlanConvolution(
    const ops::ConvolutionSpec& spec) {
  return std::make_unique<CudnnConvolution>(*this, *engines_, spec);
}

}  // namespace singa::cuda
