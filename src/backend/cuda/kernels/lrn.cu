// Local response normalisation, a thread to an element. With s = k + alpha / size * (the windowed
// sum of x^2):
//   y  = x s^-beta
//   dx = dy s^-beta - 2 beta alpha / size * x * (the windowed sum of dy x s^(-beta - 1))

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/elements.cuh"
#include "backend/cuda/kernels/kernel.cuh"

namespace singa::cuda {
namespace {

struct Response {
  int64_t size, channels, reach;
  float k, scale, beta;

  /// The offsets of the channels around an element.
  __device__ StridedRange Around(int64_t at) const {
    const int64_t channel = at % channels;
    return {at - std::min(reach, channel), 1, at + std::min(reach + 1, channels - channel)};
  }

  __device__ float Base(Reals x, int64_t at) const {
    float sum = 0;
    for (const int64_t i : Around(at)) sum += x[i] * x[i];
    return k + scale * sum;
  }

  __device__ float Power(float base) const { return ops::Exp(-beta * ops::Log(base)); }
};

__global__ void Normalize(Response r, Reals x, Reals y) {
  for (const int64_t i : GridRange(r.size)) y.Put(i, x[i] * r.Power(r.Base(x, i)));
}

/// A kernel of its own, because dx may be written over the dy that its neighbours need.
__global__ void FindTerms(Response r, Reals x, Reals dy, float* terms) {
  for (const int64_t i : GridRange(r.size)) {
    const float base = r.Base(x, i);
    terms[i] = dy[i] * x[i] * r.Power(base) / base;
  }
}

__global__ void FindGradient(Response r, Reals x, Reals dy, const float* terms, Reals dx) {
  for (const int64_t i : GridRange(r.size)) {
    float sum = 0;
    for (const int64_t j : r.Around(i)) sum += terms[j];
    dx.Put(i, dy[i] * r.Power(r.Base(x, i)) - 2 * r.beta * r.scale * x[i] * sum);
  }
}

class CudaLrn final : public ops::LrnPlan {
 public:
  CudaLrn(Queue& queue, const ops::LrnSpec& spec)
      : queue_(queue),
        response_{.size = spec.input.elements(),
                  .channels = spec.input[1],
                  .reach = spec.size / 2,
                  .k = spec.k,
                  .scale = spec.alpha / static_cast<float>(spec.size),
                  .beta = spec.beta},
        grid_(GridFor(queue, response_.size)) {}

  size_t scratch_bytes() const override { return response_.size * sizeof(float); }

  void Forward(const Tensor& x, const Tensor& y, const Workspace& /*workspace*/) override {
    Launch(queue_, Normalize, grid_, response_, Reals(x), Reals(y));
  }

  void Backward(const Tensor& x, const Tensor& dy, const Sink& dx,
                const Workspace& workspace) override {
    auto* const terms = static_cast<float*>(workspace.scratch.address());
    Launch(queue_, FindTerms, grid_, response_, Reals(x), Reals(dy), terms);
    Launch(queue_, FindGradient, grid_, response_, Reals(x), Reals(dy), terms, Reals(dx));
  }

 private:
  Queue& queue_;
  Response response_;
  Grid grid_;
};

}  // namespace

std::unique_ptr<ops::LrnPlan> CudaBackend::PlanLrn(const ops::LrnSpec& spec) {
  return std::make_unique<CudaLrn>(queue(), spec);
}

}  // namespace singa::cuda
