#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/map.cuh"

namespace singa::cuda {
namespace {

struct Constant {
  float value;
  __device__ float operator()(float /*a*/, float /*b*/) const { return value; }
};

struct First {
  __device__ float operator()(float a, float /*b*/) const { return a; }
};

struct RectifiedSum {
  __device__ float operator()(float a, float b) const { return ops::Relu{}(a + b); }
};

template <typename Formula>
struct ForwardOf {
  Formula formula;
  __device__ float operator()(float x, float /*b*/) const { return formula(x); }
};

__global__ void AddSlices(SumPlan plan, const double* partials, Reals y) {
  for (const int64_t output : GridRange(plan.outputs)) {
    double sum = 0;
    for (unsigned slice = 0; slice < plan.slices; ++slice) {
      sum += partials[slice * plan.outputs + output];
    }
    y.Put(Locate(plan.kept, output).y, static_cast<float>(sum));
  }
}

}  // namespace

void FinishSum(Queue& queue, const SumPlan& plan, const double* partials, Reals y) {
  Launch(queue, AddSlices, GridFor(queue, plan.outputs), plan, partials, y);
}

void CudaBackend::Fill(const Tensor& y, float value) { Map(queue(), Constant{value}, y, y, {y}); }

void CudaBackend::Copy(const Tensor& x, const Sink& y) {
  MapOrSum(queue(), partials(), First{}, x, x, y);
}

void CudaBackend::Unary(const ops::UnaryFormula& formula, const Tensor& x, const Tensor& y) {
  std::visit([&](auto f) { Map(queue(), ForwardOf<decltype(f)>{f}, x, x, {y}); }, formula);
}

void CudaBackend::UnaryBackward(const ops::UnaryFormula& formula, const Tensor& value,
                                const Tensor& dy, const Sink& dx) {
  std::visit([&](auto f) { Map(queue(), ops::BackwardOf<decltype(f)>{f}, value, dy, dx); },
             formula);
}

void CudaBackend::Binary(const ops::BinaryFormula& formula, const Tensor& a, const Tensor& b,
                         const Sink& y) {
  std::visit([&](auto f) { MapOrSum(queue(), partials(), f, a, b, y); }, formula);
}

void CudaBackend::ApplyEpilogue(const Tensor& y, const Tensor& bias, bool relu) {
  if (!bias.defined()) {
    if (relu) Unary(ops::Relu{}, y, y);
    return;
  }
  const Tensor addend = AlongChannels(bias, y.shape().rank()).Broadcast(y.shape());
  if (relu) {
    Map(queue(), RectifiedSum{}, y, addend, {y});
  } else {
    Map(queue(), ops::Plus{}, y, addend, {y});
  }
}

}  // namespace singa::cuda
