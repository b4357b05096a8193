// To column-major BLAS a row-major matrix is its transpose. So c = a b is asked for as
// c^T = b^T a^T, and nothing is copied.

#include <limits>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/libraries/blas.h"
#include "backend/operands.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

Gemm::Matrix TransposeOf(const Tensor& x) {
  const MatrixOrder order(x);
  Require(order.pitch <= std::numeric_limits<int>::max(),
          "the rows of a factor {} lie too far apart for cuBLAS; Clone it first", x.shape());
  const bool narrow = x.dtype() == DType::kBFloat16;
  return {.data = narrow ? x.address() : x.device_data(),
          .type = narrow ? CUDA_R_16BF : CUDA_R_32F,
          .pitch = static_cast<int>(order.pitch),
          .op = order.by_rows ? CUBLAS_OP_N : CUBLAS_OP_T};
}

Gemm GemmOf(const Tensor& a, const Tensor& b, const Sink& c) {
  return {.m = static_cast<int>(b.shape()[1]),
          .n = static_cast<int>(a.shape()[0]),
          .k = static_cast<int>(a.shape()[1]),
          .a = TransposeOf(b),
          .b = TransposeOf(a),
          .c = TransposeOf(c.tensor),
          .adds = c.adds()};
}

/// Returns whether both factors are bfloat16, and their rows fill whole loads. cuBLASLt's other
/// epilogues are slow or missing for any others.
bool SuitsTensorCores(const Gemm& gemm) {
  return gemm.a.type == CUDA_R_16BF && gemm.b.type == CUDA_R_16BF && gemm.k > 0 &&
         (gemm.a.pitch | gemm.b.pitch | gemm.c.pitch | gemm.m) % 8 == 0;
}

/// cuBLASLt's names for epilogues are sums of bits.
cublasLtEpilogue_t WithBias(cublasLtEpilogue_t activation, const Tensor& bias) {
  return static_cast<cublasLtEpilogue_t>(activation |
                                         (bias.defined() ? CUBLASLT_EPILOGUE_BIAS : 0));
}

}  // namespace

void CudaBackend::MatMul(const Tensor& a, const ops::Factor& factor, const Sink& c,
                         const ops::MatMulEpilogue& epilogue) {
  if (c.tensor.size() == 0) return;
  const Gemm gemm = GemmOf(a, factor.matrix(), c);
  if (gemm.k == 0) {
    if (!c.adds()) Fill(c.tensor, 0);
  } else {
    const bool has_epilogue = epilogue.bias.defined() || epilogue.relu;
    const cublasLtEpilogue_t kind =
        epilogue.relu ? WithBias(CUBLASLT_EPILOGUE_RELU, epilogue.bias) : CUBLASLT_EPILOGUE_BIAS;
    if (has_epilogue && blas_->MultiplyFused(gemm, {kind, epilogue.bias.address()})) return;
    blas_->Multiply(gemm);
  }
  ApplyEpilogue(c.tensor, epilogue.bias, epilogue.relu);
}

bool CudaBackend::TryMatMulWithGelu(const Tensor& a, const Tensor& b, const Tensor& bias,
                                    const Tensor& y, const Tensor& before) {
  const Gemm gemm = GemmOf(a, b, {y});
  const cublasLtEpilogue_t gelu =
      before.defined() ? CUBLASLT_EPILOGUE_GELU_AUX : CUBLASLT_EPILOGUE_GELU;
  return SuitsTensorCores(gemm) &&
         blas_->MultiplyFused(gemm, {WithBias(gelu, bias), bias.address(), before.address()});
}

// The factors have changed places.
bool CudaBackend::TryMatMulWithSums(const Tensor& a, const Tensor& b, const Sink& c, int factor,
                                    const Tensor& sums) {
  const Gemm gemm = GemmOf(a, b, c);
  return SuitsTensorCores(gemm) && sums.dtype() == c.tensor.dtype() &&
         blas_->MultiplyFused(
             gemm,
             {factor == 0 ? CUBLASLT_EPILOGUE_BGRADB : CUBLASLT_EPILOGUE_BGRADA, sums.address()});
}

// Where cuBLAS needs a call for each group, the groups are better the shorter axis.
void CudaBackend::BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c) {
  const size_t grouped = a.shape()[0] < a.shape()[1] ? 0 : 1;
  const auto matrices = [&](const Tensor& x) {
    Gemm::Matrix first = TransposeOf(x.Select(0, 0).Select(0, 0));
    first.stride = x.strides()[1 - grouped];
    first.group_stride = x.strides()[grouped];
    return first;
  };
  blas_->Multiply({.m = static_cast<int>(b.shape()[3]),
                   .n = static_cast<int>(a.shape()[2]),
                   .k = static_cast<int>(a.shape()[3]),
                   .a = matrices(b),
                   .b = matrices(a),
                   .c = matrices(c.tensor),
                   .adds = c.adds(),
                   .count = static_cast<int>(a.shape()[1 - grouped]),
                   .groups = static_cast<int>(a.shape()[grouped])});
}

}  // namespace singa::cuda
