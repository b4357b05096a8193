// Kernels that follow each sample's row-major order, whichever way the batch lies in memory.

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/elements.cuh"
#include "backend/cuda/kernels/kernel.cuh"
#include "backend/operands.h"
#include "core/random.h"

namespace singa::cuda {
namespace {

/// Where the element at `offset` in memory comes in the row-major batch.
struct Place {
  int64_t sample, within;

  __device__ Place(const Planes& batch, int64_t offset) : sample(offset / batch.sample_size()) {
    const int64_t rest = offset - sample * batch.sample_size();
    within = rest % batch.planes * batch.cells + rest / batch.planes;
  }
};

template <typename Raw>
__global__ void StandardizeBatch(Planes batch, const Raw* x, const float* mean,
                                 const float* deviation, Reals y) {
  for (const int64_t offset : GridRange(batch.samples * batch.sample_size())) {
    const Place place(batch, offset);
    const auto raw = static_cast<float>(x[place.sample * batch.sample_size() + place.within]);
    y.Put(offset, (raw - mean[place.within]) / deviation[place.within]);
  }
}

struct Mask {
  uint64_t key;
  const int64_t* clock;
  uint32_t threshold;
  float scale;
  ops::Stripe stripe;
};

__global__ void DropElements(Planes batch, Mask mask, Reals x, Reals y) {
  for (const int64_t offset : GridRange(batch.samples * batch.sample_size())) {
    const Place place(batch, offset);
    const int64_t index =
        mask.stripe.Place((mask.clock[1] + place.sample) * batch.sample_size() + place.within);
    const RandomBlock block = Philox(mask.key, mask.clock[0], index / 4);
    const uint32_t even = (index & 2) == 0 ? block.a : block.c;
    const uint32_t odd = (index & 2) == 0 ? block.b : block.d;
    const uint32_t word = (index & 1) == 0 ? even : odd;
    y.Put(offset, x[offset] * (word >= mask.threshold ? mask.scale : 0));
  }
}

}  // namespace

void CudaBackend::Standardize(const Tensor& x, const Tensor& mean, const Tensor& deviation,
                              const Tensor& y) {
  const auto launch = [&]<typename Raw>(const Raw* raw) {
    Launch(queue(), StandardizeBatch<Raw>, GridFor(queue(), y.size()), Planes(y), raw,
           mean.device_data(), deviation.device_data(), Reals(y));
  };
  if (x.dtype() == DType::kUInt8) {
    launch(x.device_data<uint8_t>());
  } else {
    launch(x.device_data<float>());
  }
}

void CudaBackend::Dropout(const ops::DropoutSpec& spec, const Tensor& x, const Sink& y) {
  const Mask mask{spec.key, spec.clock.device_data<int64_t>(), spec.threshold(), spec.scale(),
                  spec.stripe};
  Launch(queue(), DropElements, GridFor(queue(), x.size()), Planes(x), mask, Reals(x), Reals(y));
}

}  // namespace singa::cuda
