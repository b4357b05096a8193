#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/kernel.cuh"

namespace singa::cuda {
namespace {

__global__ void FindInLanes(ops::Lanes lanes, ops::Extreme extreme) {
  for (const int64_t lane : GridRange(lanes.count)) lanes.FindExtreme(lane, extreme);
}

__global__ void GatherElements(ops::Lanes lanes, float* y) {
  for (const int64_t i : GridRange(lanes.count * lanes.picks)) y[i] = lanes.Gathered(i);
}

/// A lane has one thread, so no two add to one element.
__global__ void ScatterIntoLanes(ops::Lanes lanes, const float* y) {
  for (const int64_t lane : GridRange(lanes.count)) lanes.ScatterAdd(lane, y);
}

}  // namespace

void CudaBackend::FindExtremes(ops::Extreme extreme, const Tensor& x, const Tensor& indices) {
  const ops::Lanes lanes(x, indices);
  Launch(queue(), FindInLanes, GridFor(queue(), lanes.count), lanes, extreme);
}

void CudaBackend::Gather(const Tensor& x, const Tensor& indices, const Tensor& y) {
  Launch(queue(), GatherElements, GridFor(queue(), y.size()), ops::Lanes(x, indices),
         y.device_data());
}

void CudaBackend::ScatterAdd(const Tensor& y, const Tensor& indices, const Tensor& x) {
  const ops::Lanes lanes(x, indices);
  Launch(queue(), ScatterIntoLanes, GridFor(queue(), lanes.count), lanes, y.device_data());
}

}  // namespace singa::cuda
