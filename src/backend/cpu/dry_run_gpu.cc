#include "backend/cpu/dry_run_gpu.h"

#include <cstring>

#include "backend/cpu/cpu_backend.h"
#include "backend/gpu_precision.h"

namespace singa::cpu {
namespace {

[[noreturn]] void RefuseToRun() { Fail<Error>("a net that is only sized for a GPU cannot run"); }

/// A plan that has only its sizes.
template <typename Kind>
class Sized : public Kind {
 public:
  Sized(size_t scratch, size_t saved) : scratch_(scratch), saved_(saved) {}
  size_t scratch_bytes() const final { return scratch_; }
  size_t saved_bytes() const final { return saved_; }

 private:
  size_t scratch_, saved_;
};

class SizedConvolution final : public Sized<ops::ConvolutionPlan> {
 public:
  using Sized::Sized;
  void Forward(const Tensor& /*x*/, const Tensor& /*filter*/, const Tensor& /*bias*/,
               const Tensor& /*y*/, const Workspace& /*workspace*/) override {
    RefuseToRun();
  }
  void BackwardInput(const Tensor& /*filter*/, const Tensor& /*dy*/, const Sink& /*dx*/,
                     const Workspace& /*workspace*/) override {
    RefuseToRun();
  }
  void BackwardParams(const Tensor& /*x*/, const Tensor& /*dy*/, const Sink& /*dfilter*/,
                      const Sink& /*dbias*/, const Workspace& /*workspace*/) override {
    RefuseToRun();
  }
};

class SizedAttention final : public Sized<ops::AttentionPlan> {
 public:
  using Sized::Sized;
  void Forward(const ops::Attention::Operands& /*x*/, const Lengths& /*lengths*/,
               const Tensor& /*y*/, const Workspace& /*workspace*/) override {
    RefuseToRun();
  }
  void Backward(const ops::Attention::Operands& /*x*/, const Lengths& /*lengths*/,
                const Tensor& /*y*/, const Tensor& /*dy*/, const ops::Attention::Operands& /*dx*/,
                const Workspace& /*workspace*/) override {
    RefuseToRun();
  }
};

/// The CPU's kernels fold a net's constants. Only cuDNN's workspaces are estimates.
class DryRunGpuBackend final : public CpuBackend {
 public:
  explicit DryRunGpuBackend(const DeviceOptions& options)
      : CpuBackend({.threads = 1, .pool = options.pool}), deterministic_(options.deterministic) {}

  /// A kernel may want a copy of both images.
  std::unique_ptr<ops::ConvolutionPlan> PlanConvolution(const ops::ConvolutionSpec& spec) override {
    const size_t filter = AlignUp(spec.FilterShape().elements() * SizeOf(spec.dtype));
    const size_t images =
        (spec.input.elements() + spec.OutputShape().elements()) * SizeOf(spec.dtype);
    return std::make_unique<SizedConvolution>(
        filter +
            (spec.workspace_limit >= 0 ? std::min<size_t>(spec.workspace_limit, images) : images),
        spec.dtype == DType::kBFloat16 ? filter : 0);
  }

  /// The backward pass sums the queries' gradient in float32, and has that of the keys and values
  /// for each head of queries. To be deterministic, it may keep the gradient of all the scores.
  std::unique_ptr<ops::AttentionPlan> PlanAttention(const ops::AttentionSpec& spec) override {
    if (spec.head_size % 8 != 0 || spec.head_size > 128) return nullptr;
    const size_t sums = spec.batch * (spec.queries + spec.keys) * spec.width() * sizeof(float);
    const size_t scores = spec.batch * spec.heads * spec.queries * spec.keys * sizeof(uint16_t);
    return std::make_unique<SizedAttention>(
        spec.backward ? sums + (deterministic_ ? scores : 0) : 0, spec.statistics_bytes());
  }

 private:
  bool deterministic_;
};

class DryRunGpu final : public Device {
 public:
  explicit DryRunGpu(const DeviceOptions& options)
      : Device(options.pool), precision_(GpuPrecisionFor(options)), backend_(options) {}

  std::string name() const override { return "gpu"; }
  std::string description() const override { return fmt::format("a GPU ({})", NameOf(precision_)); }
  Precision precision() const override { return precision_; }
  bool asynchronous() const override { return true; }

  void Upload(void* memory, const void* host, size_t bytes) override {
    if (bytes > 0) std::memcpy(memory, host, bytes);
  }
  void Download(void* host, const void* memory, size_t bytes) override {
    if (bytes > 0) std::memcpy(host, memory, bytes);
  }
  void Synchronize() override {}
  Backend& backend() override { return backend_; }

 private:
  Precision precision_;
  DryRunGpuBackend backend_;
};

}  // namespace

std::shared_ptr<Device> OpenDryRunGpu(const DeviceOptions& options) {
  return std::make_shared<DryRunGpu>(options);
}

}  // namespace singa::cpu
