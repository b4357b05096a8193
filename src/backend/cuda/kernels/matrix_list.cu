#include "backend/cuda/kernels/kernel.cuh"
#include "backend/cuda/libraries/blas.h"

namespace singa::cuda {
namespace {

/// Batched products are in float32.
__global__ void ListAddresses(Gemm gemm, void** addresses) {
  const int64_t products = int64_t{gemm.groups} * gemm.count;
  for (const int64_t i : GridRange(products)) {
    const auto address = [&](const Gemm::Matrix& matrix) {
      return static_cast<float*>(matrix.data) + i / gemm.count * matrix.group_stride +
             i % gemm.count * matrix.stride;
    };
    addresses[i] = address(gemm.a);
    addresses[products + i] = address(gemm.b);
    addresses[2 * products + i] = address(gemm.c);
  }
}

}  // namespace

void ListMatrices(Queue& queue, const Gemm& gemm, void** addresses) {
  Launch(queue, ListAddresses, GridFor(queue, int64_t{gemm.groups} * gemm.count), gemm, addresses);
}

}  // namespace singa::cuda
