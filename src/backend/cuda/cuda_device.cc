#include "backend/cuda/cuda_device.h"

#include <string>
#include <tuple>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/interconnect.h"
#include "backend/cuda/libraries/attention.h"
#include "backend/cuda/libraries/blas.h"
#include "backend/cuda/libraries/convolution_engines.h"
#include "backend/cuda/uploader.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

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
  // CUDA cannot object to a block from the cache, which may be somebody else's at a replay.
  void BeforeAllocation() override { Queue::Turn(queue()).LiveStream("making a tensor"); }
  Queue& queue() const { return *context_.queue; }

  const Context context_;
  Uploader uploader_;
  CudaBackend backend_;
};

}  // namespace

CudaBackend::CudaBackend(const Context& context)
    : context_(context),
      blas_(std::make_unique<Blas>(context)),
      engines_(std::make_unique<ConvolutionEngines>(context)),
      attention_(std::make_unique<AttentionEngines>(context)),
      interconnect_(MakeInterconnect(context.queue)) {}

CudaBackend::~CudaBackend() {
  const DeviceScope scope(queue().index());
  if (queue().Drain() == cudaErrorCudartUnloading) {
    // A global object has outlived NVIDIA's libraries, which must not be called any more.
    std::ignore = attention_.release();
    std::ignore = engines_.release();
    std::ignore = blas_.release();
  }
  attention_.reset();
  engines_.reset();
  blas_.reset();
}

std::shared_ptr<Device> OpenDevice(int index, const DeviceOptions& options) {
  try {
    Context context(index, options);
    if (options.precision && options.on_notice && context.precision != GpuPrecisionFor(options)) {
      options.on_notice(fmt::format("cuda:{} computes in float32, as a {} has no {}", index,
                                    context.queue->model(), NameOf(GpuPrecisionFor(options))));
    }
    return std::make_shared<CudaDevice>(std::move(context));
  } catch (const OutOfMemoryError& error) {
    Fail<OutOfMemoryError>("cannot start cuda:{}; choose another device: {}", index, error.what());
  }
}

}  // namespace singa::cuda
