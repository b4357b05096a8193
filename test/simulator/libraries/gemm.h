#pragma once

// The matrix product that cuBLAS and cuBLASLt share, with the rules that both enforce.

#include <cublas_v2.h>

#include <cstddef>
#include <cstdint>

#include "simulator/api.h"

namespace singa::simulator {

/// A column-major matrix, as it is stored.
struct Matrix {
  const void* data;
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;
};

/// d = relu? or gelu?(alpha op(a) op(b) + beta c + bias?).
struct Gemm {
  Matrix a, b, c, d;
  cublasOperation_t op_a, op_b;
  cublasComputeType_t compute;
  float alpha = 1;
  float beta = 0;
  const void* bias = nullptr;  ///< One element of d's type for each row of d.
  bool relu = false;
  bool gelu = false;
  void* before_gelu = nullptr;  ///< Laid out as d is.
  /// Each gets the sums over k of its factor, in d's type.
  void *sums_of_a = nullptr, *sums_of_b = nullptr;
};

/// Alpha or beta, which must be a float on the host.
float ReadScalar(const char* name, const void* scalar);

/// Refuses shapes, leading dimensions and types that cuBLAS does not take. Ignores the pointers.
void CheckProblem(const Gemm& gemm);

/// Checks the pointers and submits the product, which spoils the workspace. Returns whether it was
/// queued rather than captured.
bool SubmitGemm(const Gemm& gemm, void* workspace, size_t workspace_bytes, cudaStream_t stream);

/// The same for `count` products, for which the data of a, b and d are arrays of addresses on the
/// device. The product reads those when it runs.
bool SubmitListedGemms(const Gemm& gemm, int count, void* workspace, size_t workspace_bytes,
                       cudaStream_t stream);

template <typename Body>
cublasStatus_t ServeCublas(const char* call, const Body& body) {
  return ServeLibrary(call, CUBLAS_STATUS_EXECUTION_FAILED, body);
}

}  // namespace singa::simulator
