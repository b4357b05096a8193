#include "backend/cuda/cuda_device.h"

#include <string>

#include "backend/cuda/blas.h"
#include "backend/cuda/convolution_engines.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/uploader.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

const char* NameOf(Precision precision) {
  if (precision == Precision::kFloat32) return "float32";
  return precision == Precision::kTF32 ? "TF32" : "bf16";
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(Context context)
      : Device(context.pool),
        context_(std::move(context)),
        uploader_(context_),
        backend_(context_) {}

  std::string name() const override { return fmt::format("cuda:{}", queue().index()); }
  std::string description() const override {
    return fmt::format("{} ({}, {}{})", name(), queue().model(), NameOf(context_.precision),
                       context_.deterministic ? ", deterministic" : "");
  }
  Precision precision() const override { return context_.precision; }
  bool asynchronous() const override { return true; }

  void Upload(void* memory, const void* host, size_t bytes) override {
    uploader_.Upload(memory, host, bytes);
  }

  void Download(void* host, const void* memory, size_t bytes) override {
    const Queue::Turn turn(queue());
    cudaStream_t stream = turn.LiveStream("a copy to the host");
    if (bytes > 0) {
      Check(cudaMemcpyAsync(host, memory, bytes, cudaMemcpyDeviceToHost, stream),
            "copying to the host");
    }
    queue().Synchronize();
  }

  void Synchronize() override { queue().Synchronize(); }
  void BindThread() override { Check(cudaSetDevice(queue().index()), "binding a thread"); }
  Backend& backend() override { return backend_; }

 private:
  Queue& queue() const { return *context_.queue; }

  const Context context_;
  Uploader uploader_;
  CudaBackend backend_;
};

}  // namespace

CudaBackend::CudaBackend(const Context& context)
    : context_(context),
      blas_(std::make_unique<Blas>(context)),
      engines_(std::make_unique<ConvolutionEngines>(context)) {}

CudaBackend::~CudaBackend() {
  const DeviceScope scope(queue().index());
  queue().Drain();
  engines_.reset();
  blas_.reset();
}

std::shared_ptr<Device> OpenDevice(int index, const DeviceOptions& options) {
  return std::make_shared<CudaDevice>(Context(index, options));
}

}  // namespace singa::cuda
