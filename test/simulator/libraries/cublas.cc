// cuBLAS's handle and its plain products.

#include <cublas_v2.h>

#include "simulator/device.h"
#include "simulator/libraries/gemm.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

struct Context {
  int device;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  bool tf32 = false;
};

using Contexts = Handles<cublasHandle_t, Context, CUBLAS_STATUS_NOT_INITIALIZED>;

Context& FindContext(cublasHandle_t handle) { return Global<Contexts>().Get(handle, "handle"); }

Matrix Stored(const void* data, cudaDataType type, cublasOperation_t op, int rows, int columns,
              int leading) {
  if (op == CUBLAS_OP_N) return {data, type, rows, columns, leading};
  return {data, type, columns, rows, leading};
}

/// With a number of `listed` products, a, b and c are arrays of their addresses.
cublasStatus_t Multiply(const char* call, int listed, cublasHandle_t handle, cublasOperation_t op_a,
                        cublasOperation_t op_b, int m, int n, int k, const void* alpha,
                        const void* a, cudaDataType a_type, int lda, const void* b,
                        cudaDataType b_type, int ldb, const void* beta, const void* c,
                        cudaDataType c_type, int ldc, cublasComputeType_t compute,
                        cublasGemmAlgo_t algorithm) {
  return ServeCublas(call, [&] {
    const Context& context = FindContext(handle);
    RequireCurrent(context.device, "handle");
    Require(algorithm == CUBLAS_GEMM_DEFAULT, CUBLAS_STATUS_NOT_SUPPORTED,
            "the algorithm {} is not modelled", int{algorithm});
    const Matrix result{c, c_type, m, n, ldc};
    Gemm gemm{.a = Stored(a, a_type, op_a, m, k, lda),
              .b = Stored(b, b_type, op_b, k, n, ldb),
              .c = result,
              .d = result,
              .op_a = op_a,
              .op_b = op_b,
              .compute = compute,
              .alpha = ReadScalar("alpha", alpha),
              .beta = ReadScalar("beta", beta)};
    if (context.tf32 && compute == CUBLAS_COMPUTE_32F && a_type == CUDA_R_32F) {
      gemm.compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    }
    CheckProblem(gemm);
    if (context.workspace_bytes == 0) {
      ForbidIn(UsableStream(context.stream).point, cudaErrorStreamCaptureUnsupported,
               "with no workspace set after cublasSetStream, it would allocate in the capture");
    }
    const auto [device, stream, workspace, bytes, tf32] = context;
    const bool queued = listed > 0 ? SubmitListedGemms(gemm, listed, workspace, bytes, stream)
                                   : SubmitGemm(gemm, workspace, bytes, stream);
    if (queued) ++Count().plain_gemms;
  });
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return ServeLibrary(__func__, CUBLAS_STATUS_NOT_INITIALIZED,
                      [&] { *handle = Global<Contexts>().Add({DeviceToAllocateOn()}); });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return ServeCublas(__func__, [&] {
    ForbidWhileCapturing();
    Global<Contexts>().Remove(handle, "handle");
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return ServeCublas(__func__, [&] {
    Context& context = FindContext(handle);
    context = {.device = context.device, .stream = stream, .tf32 = context.tf32};
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  return ServeCublas(__func__, [&] {
    Context& context = FindContext(handle);
    Require(IsAligned(workspace, 256), CUBLAS_STATUS_INVALID_VALUE,
            "the workspace is not aligned to 256 bytes");
    context.workspace = workspace;
    context.workspace_bytes = bytes;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return ServeCublas(__func__, [&] {
    const int kind = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    const bool tf32 = kind == CUBLAS_TF32_TENSOR_OP_MATH;
    Require(tf32 || kind == CUBLAS_DEFAULT_MATH || kind == CUBLAS_PEDANTIC_MATH,
            CUBLAS_STATUS_INVALID_VALUE, "the mode {} is not modelled", kind);
    FindContext(handle).tf32 = tf32;
  });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                            int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return Multiply(__func__, 0, handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb,
                  beta, c, c_type, ldc, compute, algorithm);
}

cublasStatus_t cublasGemmBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                   cublasOperation_t op_b, int m, int n, int k, const void* alpha,
                                   const void* const* a, cudaDataType a_type, int lda,
                                   const void* const* b, cudaDataType b_type, int ldb,
                                   const void* beta, void* const* c, cudaDataType c_type, int ldc,
                                   int count, cublasComputeType_t compute,
                                   cublasGemmAlgo_t algorithm) {
  return Multiply(__func__, count, handle, op_a, op_b, m, n, k, alpha, static_cast<const void*>(a),
                  a_type, lda, static_cast<const void*>(b), b_type, ldb, beta,
                  static_cast<const void*>(c), c_type, ldc, compute, algorithm);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType a_type,
                                          int lda, long long a_stride, const void* b,
                                          cudaDataType b_type, int ldb, long long b_stride,
                                          const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int count,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  if (a_type != CUDA_R_32F || c_type != CUDA_R_32F)
    return CUBLAS_STATUS_NOT_SUPPORTED;  // Not modelled.
  cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
  for (int i = 0; i < count && status == CUBLAS_STATUS_SUCCESS; ++i) {
    status = cublasGemmEx(handle, op_a, op_b, m, n, k, alpha,
                          static_cast<const float*>(a) + i * a_stride, a_type, lda,
                          static_cast<const float*>(b) + i * b_stride, b_type, ldb, beta,
                          static_cast<float*>(c) + i * c_stride, c_type, ldc, compute, algorithm);
  }
  return status;
}

}  // extern "C"
}  // namespace singa::simulator
