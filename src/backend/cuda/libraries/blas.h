#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <compare>
#include <map>
#include <optional>

#include "backend/cuda/context.h"

namespace singa::cuda {

/// c = op(a) op(b) [+ c] in BLAS's column-major terms: op(a) is m by k, and op(b) k by n.
struct Gemm {
  struct Matrix {
    void* data;
    cudaDataType_t type;
    int pitch;
    cublasOperation_t op = CUBLAS_OP_N;
    int64_t stride = 0;        ///< From one of `count` matrices to the next.
    int64_t group_stride = 0;  ///< From one of `groups` such runs to the next.
  };

  int m, n, k;
  Matrix a, b, c;
  bool adds;
  // Only Multiply takes more than one product, and only in float32.
  int count = 1;
  int groups = 1;
};

/// What cuBLASLt does besides a product.
struct GemmEpilogue {
  cublasLtEpilogue_t kind;
  /// Elements of c's type: the m that are added to each column, or the sums that are written.
  void* bias = nullptr;
  void* before = nullptr;  ///< It is laid out as c is, and gets the input of a GELU.
};

/// Writes the address of each product's a, b and c to `addresses` [3, groups, count] on the device.
void ListMatrices(Queue& queue, const Gemm& gemm, void** addresses);

/// Matrix products, summed in float32. Any thread may call.
class Blas {
 public:
  explicit Blas(const Context& context);

  void Multiply(const Gemm& gemm);
  /// Returns false, having done nothing, if cuBLASLt has no kernel for it. A ReLU must keep a NaN.
  bool MultiplyFused(const Gemm& gemm, const GemmEpilogue& epilogue);

 private:
  /// All that the choice of a kernel depends on.
  struct Key {
    struct Matrix {
      cudaDataType_t type;
      int pitch;
      cublasOperation_t op;
      uint32_t alignment;
      auto operator<=>(const Matrix&) const = default;
    };

    int m, n, k;
    Matrix a, b, c;
    cublasLtEpilogue_t epilogue;
    auto operator<=>(const Key&) const = default;
  };

  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  struct FusedPlan {
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    Layout a, b, c;
    cublasLtMatmulHeuristicResult_t choice;
  };

  /// Multiplies all the groups in one call, unless their matrices are too many or misaligned.
  bool TryListed(const Gemm& gemm);
  /// Gives the plain handle the current stream, and the scratch from `offset` on.
  void Bind(size_t offset = 0);
  cublasComputeType_t ComputeType(cudaDataType_t factors) const;
  std::optional<FusedPlan> Plan(const Key& key, const GemmEpilogue& epilogue) const;
  /// False if the kernel declines.
  bool Run(const FusedPlan& plan, const Gemm& gemm, const GemmEpilogue& epilogue) const;
  bool KeepsNan(const FusedPlan& plan, Gemm gemm, const GemmEpilogue& epilogue) const;

  const Context& context_;
  // The queue's Turn guards what follows.
  Owned<cublasHandle_t, cublasDestroy> plain_;
  Owned<cublasLtHandle_t, cublasLtDestroy> fused_;
  std::map<Key, std::optional<FusedPlan>> plans_;
};

}  // namespace singa::cuda
