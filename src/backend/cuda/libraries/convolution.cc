// Convolutions by cuDNN, which wants channels-last filters of the images' type. Filters that are
// otherwise are copied in the forward pass, and the copy is saved for the backward pass.

#include <algorithm>
#include <vector>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/libraries/convolution_engines.h"
#include "core/ceil_divide.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

/// Returns how many samples to take at a time. Parts of 8 samples always stay aligned.
int64_t SamplesPerPart(const ops::ConvolutionSpec& spec) {
  const int64_t input = spec.input.Sample().elements();
  const int64_t output = spec.OutputShape().Sample().elements();
  const int64_t unit = (input | output) % 8 == 0 ? 1 : 8;
  const int64_t batch = spec.input[0];
  const int64_t fitting = spec.most_elements / std::max(input, output);
  if (fitting >= batch || fitting < unit) return batch;
  return CeilDivide(CeilDivide(batch, CeilDivide(batch, fitting / unit * unit)), unit) * unit;
}

class CudnnConvolution final : public ops::ConvolutionPlan {
 public:
  CudnnConvolution(CudaBackend& backend, ConvolutionEngines& engines,
                   const ops::ConvolutionSpec& spec)
      : backend_(backend),
        engines_(engines),
        spec_(spec),
        converts_(spec.dtype != DType::kFloat32 || spec.filter_layout != Layout::kChannelsLast),
        filter_bytes_(AlignUp(spec.FilterShape().elements() * SizeOf(spec.dtype))) {
    const int64_t samples = SamplesPerPart(spec);
    for (int64_t begin = 0; begin < spec.input[0]; begin += samples)
      AddPart(begin, std::min(begin + samples, spec.input[0]));
  }

  size_t saved_bytes() const override { return converts_ ? filter_bytes_ : 0; }
  size_t scratch_bytes() const override { return scratch_bytes_; }

  void Forward(const Tensor& x, const Tensor& filter, const Tensor& bias, const Tensor& y,
               const Workspace& workspace) override {
    const Tensor usable = converts_ ? FilterIn(workspace.saved) : filter;
    ops::Copy(filter, {usable});
    for (const Part& part : parts_)
      Run(part, part.forward, x, usable, y, workspace.scratch.address());
    backend_.ApplyEpilogue(y, bias, spec_.relu);
  }

  void BackwardInput(const Tensor& filter, const Tensor& dy, const Sink& dx,
                     const Workspace& workspace) override {
    Require(dx.adds() == spec_.adds_input_grad, "the convolution was planned for another sink");
    const Tensor usable = converts_ ? FilterIn(workspace.saved) : filter;
    for (const Part& part : parts_)
      Run(part, part.input, dx.tensor, usable, dy, workspace.scratch.address());
  }

  void BackwardParams(const Tensor& x, const Tensor& dy, const Sink& dfilter, const Sink& dbias,
                      const Workspace& workspace) override {
    if (dfilter) {
      Sink sink = dfilter;
      for (const Part& part : parts_) {
        const Tensor result = converts_ || sink.adds() ? FilterIn(workspace.scratch) : sink.tensor;
        Run(part, part.filter, x, result, dy,
            workspace.scratch.device_data<uint8_t>() + filter_bytes_);
        ops::Copy(result, sink);
        sink.write = Write::kAdd;
      }
    }
    if (dbias) ops::Copy(dy, {AlongChannels(dbias.tensor, 4), dbias.write});
  }

 private:
  using Engine = ConvolutionEngines::Engine;

  /// Some consecutive samples. The engine of a gradient that is not wanted is null.
  struct Part {
    int64_t begin, end;
    const Engine *forward, *input, *filter;
  };

  void AddPart(int64_t begin, int64_t end) {
    ops::ConvolutionSpec spec = spec_;
    spec.input[0] = end - begin;
    const auto engine_for = [&](ConvolutionPass pass, bool wanted, size_t before) -> const Engine* {
      if (!wanted) return nullptr;
      const Engine& engine = engines_.For({pass, spec});
      scratch_bytes_ = std::max(scratch_bytes_, before + engine.workspace_bytes);
      return &engine;
    };
    // The workspace of the filters' gradient comes after room for that gradient.
    parts_.push_back(
        {begin, end, engine_for(ConvolutionPass::kForward, true, 0),
         engine_for(ConvolutionPass::kInputGradient, spec.input_grad, 0),
         engine_for(ConvolutionPass::kFilterGradient, spec.param_grads, filter_bytes_)});
  }

  Tensor FilterIn(const Tensor& memory) const {
    return memory.Carve(0, spec_.FilterShape(), spec_.dtype, Layout::kChannelsLast);
  }

  void Run(const Part& part, const Engine* engine, const Tensor& x, const Tensor& filter,
           const Tensor& y, void* workspace) const {
    const auto address = [&](const Tensor& tensor) {
      const auto bits = reinterpret_cast<uintptr_t>(tensor.address());
      Require(tensor.dtype() == spec_.dtype && bits % ConvolutionProblem::kAlignment == 0,
              "the convolution was planned for tensors of another type or alignment");
      return tensor.address();
    };
    Require(engine != nullptr, "the convolution was planned without that gradient");
    engines_.Run(*engine,
                 {address(x.Slice(0, part.begin, part.end)), address(filter),
                  address(y.Slice(0, part.begin, part.end))},
                 workspace);
  }

  CudaBackend& backend_;
  ConvolutionEngines& engines_;
  ops::ConvolutionSpec spec_;
  bool converts_;
  size_t filter_bytes_;
  size_t scratch_bytes_ = 0;
  std::vector<Part> parts_;
};

}  // namespace

std::unique_ptr<ops::ConvolutionPlan> CudaBackend::PlanConvolution(
    const ops::ConvolutionSpec& spec) {
  return std::make_unique<CudnnConvolution>(*this, *engines_, spec);
}

}  // namespace singa::cuda
